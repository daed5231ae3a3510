"""The `evict` strategy: the victim goes first, and its controller then makes the replacement."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from rebalance.cluster.client.api import pauses
from rebalance.cluster.writes.eviction import EvictionAnswer, EvictionOutcome
from rebalance.execution.guards.gate import PDB_OUTCOMES
from rebalance.execution.halts import Halted
from rebalance.execution.strategies.interface import LineUp, MoveStrategy
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.plan.plan import Move

_ATTEMPTS = 5
_GANG_ATTEMPTS = 8  # with short pauses, since the members that are left will not last


class Evict(MoveStrategy):
    denial = Code.EVICTION_REFUSED

    def refusal(self, moves: Sequence[Move]) -> Blocker | None:
        if len(moves) == 1:
            return None
        pods = map(self._context.cache.simulation().pod, (move.pod for move in moves))
        return self._gate.rehearse([pod for pod in pods if pod])

    def begin(self, states: Sequence[MoveState], line_up: LineUp) -> Blocker | None:
        return self._evict_gang(states) if len(states) > 1 else self._evict(states[0], line_up)

    def _evict_gang(self, states: Sequence[MoveState]) -> Blocker | None:
        """One member goes first, since nothing is lost yet if that one is refused.

        In a LeaderWorkerSet's group that is the leader, which must outlast the workers it owns.
        Otherwise the new group meets the old one, and is restarted again.
        """
        context, gate = self._context, self._gate
        simulation = context.cache.checker.simulation
        owners = (simulation.snapshot.top_owner(state.victim) for state in states)
        leaders = {owner.uid for owner in owners if owner and owner.kind == "Pod"}
        states = sorted(states, key=lambda state: state.victim.uid not in leaders)
        if refused := gate.open_for("evict", simulation, states):
            return refused
        (first,) = gate.evict_together(states[:1], in_foreground=states[0].victim.uid in leaders)
        answers = {states[0].victim.uid: first}
        is_begun = first.outcome in (EvictionOutcome.EVICTED, EvictionOutcome.UNKNOWN)
        for pause in islice(pauses(0.05, 1), _GANG_ATTEMPTS if is_begun else 0):
            left = [s for s in states if (a := answers.get(s.victim.uid)) is None or a.may_pass]
            if left and len(answers) == len(states):
                context.clock.sleep(pause)
            uids = (state.victim.uid for state in left)
            answers |= zip(uids, gate.evict_together(left) if left else (), strict=True)
        staying = []
        for state in states:
            answer = answers.get(state.victim.uid, first)
            if is_begun and answer.outcome is EvictionOutcome.POD_GONE:
                answer = EvictionAnswer(EvictionOutcome.EVICTED)  # its controller was quicker
            gate.note(state, answer)
            if not answer.evicted:
                staying.append((state.victim, answer))
                uid = state.victim.uid
                self._tracker.put(replace(self._tracker[uid], answer=answer.outcome.value))
                self._tracker.discard(uid)
        if not (staying and is_begun):
            return gate.why_refused(*staying[0]) if staying else None
        (victim, answer), move = staying[0], states[0].move
        message = (
            f"{len(states) - len(staying)} of the {len(states)} members of {move.unit} were "
            f"evicted, and {victim.key} was not: {answer.message}"
        )
        why = blocker(Code.GANG_SPLIT, victim.key, message)
        raise Halted(why, harmful=True, workload=move.workload_id)

    def _evict(self, state: MoveState, line_up: LineUp) -> Blocker | None:
        """Tries a refusal that may pass again, each time on a fresh proof."""
        context, tracker, uid = self._context, self._tracker, state.victim.uid
        for attempt, pause in enumerate(pauses(0.25, 4), 1):
            simulation = context.cache.checker.simulation
            answer = self._gate.evict(simulation, state, state.victim, track=True)
            if isinstance(answer, Blocker):
                return answer
            if answer.evicted:
                return None
            tracker.put(replace(tracker[uid], answer=answer.outcome.value))
            may_yet_land = answer.outcome is EvictionOutcome.UNKNOWN
            if not may_yet_land:
                tracker.discard(uid)
            # A PDB has room again when the moves under it are over, and not before.
            drawn_on = any(each.move.pdb == state.move.pdb for each in tracker.in_flight)
            is_final = not answer.may_pass or (answer.outcome in PDB_OUTCOMES and drawn_on)
            if is_final or attempt == _ATTEMPTS:
                return self._gate.why_refused(state.victim, answer)
            context.waiting.wait(lambda: False, context.patience(pause + (answer.retry_after or 0)))
            again = line_up(uid if may_yet_land else "")
            if may_yet_land and tracker[uid].victim_left:
                self._gate.confirm(tracker[uid])
                return None
            if may_yet_land:
                tracker.discard(uid)
            if isinstance(again, Blocker):
                return again
            (state,) = again
        raise AssertionError("the last attempt returns")
