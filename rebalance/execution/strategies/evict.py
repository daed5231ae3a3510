"""The `evict` strategy: the victim goes first, and its controller then makes the replacement."""

from dataclasses import replace

from rebalance.cluster.client.api import pauses
from rebalance.cluster.writes.eviction import EvictionOutcome
from rebalance.execution.guards.gate import PDB_OUTCOMES
from rebalance.execution.strategies.interface import LineUp, MoveStrategy
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code

_ATTEMPTS = 5


class Evict(MoveStrategy):
    denial = Code.EVICTION_REFUSED

    def begin(self, state: MoveState, line_up: LineUp) -> MoveState | Blocker:
        """Tries a refusal that may pass again, each time on a fresh proof."""
        context, tracker, uid = self._context, self._tracker, state.victim.uid
        for attempt, pause in enumerate(pauses(0.25, 4), 1):
            simulation = context.cache.checker.simulation
            answer = self._gate.evict(simulation, state, state.victim, track=True)
            if isinstance(answer, Blocker):
                return answer
            if answer.evicted:
                return state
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
                return tracker[uid]
            if may_yet_land:
                tracker.discard(uid)
            if isinstance(again, Blocker):
                return again
            state = again
        raise AssertionError("the last attempt returns")
