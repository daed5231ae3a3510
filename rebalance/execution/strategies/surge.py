"""The `surge` strategy: the victim is detached, and evicted once its replacement has settled.

A surge has one ending, whichever run began it: an eviction by the gate, or an undo.
"""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from rebalance.cluster.writes.eviction import EvictionOutcome
from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.installations import Installations
from rebalance.execution.move_events import top_controller
from rebalance.execution.strategies.interface import LineUp, MoveStrategy
from rebalance.execution.strategies.surge_detaching import behind_another, detach
from rebalance.execution.strategies.surge_standing import Standing, is_healthy, standing_of
from rebalance.execution.strategies.surge_undoing import undo
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.plan.plan import Move
from rebalance.plan.strategy import Strategy
from rebalance.plan.timing import ready_timeout, settle_seconds
from rebalance.protection.surge import as_detached
from rebalance.results.run import DETACHED, EVICTED, UNDONE
from rebalance.simulation.simulation import Simulation

_RETRY_SECONDS = 0.5
_REFUSED_SECONDS = 30  # for which a refusal that may pass is tried again
_SETTLING_SECONDS = 10


class Surge(MoveStrategy):
    denial = Code.SURGE_REFUSED

    def __init__(self, context: RunContext, gate: Gate) -> None:
        super().__init__(context, gate)
        self._tried: dict[str, tuple[float, float]] = {}  # an eviction's first and last attempt

    def refusal(self, moves: Sequence[Move]) -> Blocker | None:
        (move,) = moves  # no member of a gang surges
        context, simulation = self._context, self._context.cache.simulation()
        pod = simulation.pod(move.pod)
        if pod is None or simulation.strategies.chosen_for(pod) is not move.strategy:
            return None  # the proof says why
        return behind_another(context, pod) or detach(context, pod, move, dry_run=True)

    def begin(self, states: Sequence[MoveState], line_up: LineUp) -> Blocker | None:
        (state,) = states
        victim = state.victim
        self._gate.announce("detach", state)
        if not self._context.waiting.may_act():
            return blocker(Code.STALE, victim.key, "the connection to the cluster broke")
        self._tracker.add(replace(state, answer=DETACHED))
        self._gate.charge(state)
        if refused := detach(self._context, victim, state.move):
            self._tracker.put(replace(self._tracker[victim.uid], answer="refused"))
            self._tracker.discard(victim.uid)
            self._gate.refund(state)
        return refused

    def take_over(self, installations: Installations) -> None:
        for pod in self._context.cache.snapshot().detached:
            if installations.still_moves(pod, self._context.clock.now()):
                continue
            standing = self._standing_of(pod)
            state = self._state_of(standing.victim, standing, "finish a surge that was cut short")
            target = standing.newcomer.node if standing.newcomer else ""
            move = structs.replace(state.move, target=target, landing_set=(target,))
            inherited = replace(
                state,
                move=structs.replace(move, strategy=Strategy.SURGE),
                answer=DETACHED,
                inherited=True,
                seen_detached=True,
                awaits_readiness=False,
                replacement=standing.newcomer,
                landed=standing.newcomer if target else None,
            )
            self._tracker.add(inherited)

    def finish(self, state: MoveState) -> Blocker | None:
        """Evicts the victim if its time has come, or undoes the surge if it never will."""
        victim = state.victim
        if not state.is_undoable:
            return None
        if state.reattached:
            self._end(state, UNDONE)
            return blocker(Code.STALE, victim.key, "someone has given it back to its ReplicaSet")
        may_be_due = state.settled or state.scaled_down or state.inherited
        if why := self._evict_if_due(state) if may_be_due else self._misplacement(state):
            self.undo(self._tracker[victim.uid])
        return why

    def undo(self, state: MoveState, *, may_evict: bool = True) -> None:
        if state.is_undoable:
            self._gate.refund(state)
            standing = self._standing_of(state.victim)

            def evict(newcomer: Pod) -> bool:
                return may_evict and self._evict_newcomer(newcomer, standing)

            context = self._context
            result = undo(context.api, context.clock, context.journal, standing, evict)
            self._end(self._tracker[state.victim.uid], result)

    def await_controllers(self) -> None:
        """Waits until each ReplicaSet has its victim back, and no pod to spare."""
        victims = {state.victim.uid for state in self._tracker.all if state.answer == UNDONE}

        def settled() -> bool:
            snapshot = self._context.cache.snapshot()
            staying = [pod for pod in snapshot.pods if pod.active]
            for pod in (each for each in staying if each.uid in victims):
                replica_set = snapshot.workload(pod.namespace, pod.owner)
                pods = sum(each.owner == pod.owner for each in staying)
                if pod.detached or replica_set is None or pods > replica_set.replicas:
                    return False
            return True

        if victims:
            seconds = self._context.patience(_SETTLING_SECONDS)
            self._context.waiting.wait(settled, seconds, may_halt=False)

    def unfinished(self) -> list[str]:
        return [f"{s.victim.key} stays {s.result}" for s in self._tracker.all if s.is_undoable]

    def _evict_if_due(self, state: MoveState) -> Blocker | None:
        """Returns why the victim is not to be evicted at all."""
        context, victim, now = self._context, state.victim, self._context.clock.monotonic()
        first, last = self._tried.get(victim.uid, (now, 0))
        standing = self._standing_of(victim)
        if misplaced := self._misplacement(state, standing):
            return misplaced
        if now - last < _RETRY_SECONDS or not context.waiting.may_act():
            return None
        is_due = _is_due(state, standing)
        if not (is_due or state.inherited):
            return None
        simulation = context.cache.simulation([victim.namespace])
        if refused := self._gate.refusal(simulation, replace(state, victim=standing.victim)):
            return refused
        if not is_due:
            message = "a run was cut short in its surge, and its replacement has not settled"
            unsettled = blocker(Code.STALE, victim.key, message, "run again")
            return None if self._may_yet_settle(state) else unsettled
        if first == now:
            self._gate.health.expire_answers()
        self._gate.admit(victim)
        context.cache.catch_up()  # admitting may have taken seconds, so all is judged again
        simulation = context.cache.simulation([victim.namespace])
        standing = self._standing_of(victim)
        state = replace(self._tracker[victim.uid], victim=standing.victim)
        if state.reattached or not (state.is_undoable and _is_due(state, standing)):
            return None
        if misplaced := self._misplacement(state, standing):
            return misplaced
        self._tried[victim.uid] = first, now
        return self._evict(simulation, state)

    def _evict(self, simulation: Simulation, state: MoveState) -> Blocker | None:
        victim, (first, now) = state.victim, self._tried[state.victim.uid]
        answer = self._gate.evict(simulation, state, as_detached(victim))
        if isinstance(answer, Blocker):
            return answer
        state = self._tracker[victim.uid]
        if answer.evicted or answer.outcome is EvictionOutcome.POD_GONE:
            result = EVICTED if answer.evicted else answer.outcome.value
            age, settled = now - state.began, state.settled or state.inherited
            self._tracker.put(replace(state, answer=result, evicted_after=age, settled=settled))
            return None
        if answer.outcome is EvictionOutcome.UNKNOWN:
            self._tracker.put(replace(state, unanswered=True))
        if answer.may_pass and now - first < self._context.patience(_REFUSED_SECONDS):
            return None
        return self._gate.why_refused(victim, answer)

    def _may_yet_settle(self, state: MoveState) -> bool:
        """An earlier run's newcomer is given the time to settle only if it is Ready already."""
        pod, snapshot = state.replacement, self._context.cache.snapshot()
        if pod is None or not pod.ready or pod.has_restarted:
            return False
        seconds = settle_seconds(self._context.policy.guards, snapshot.min_ready_seconds(pod))
        return self._context.clock.monotonic() - state.began < seconds + 1

    def _evict_newcomer(self, newcomer: Pod, standing: Standing) -> bool:
        cache, gate = self._context.cache, self._gate
        state = self._state_of(newcomer, standing, f"undo the surge of {standing.victim.key}")
        if gate.refusal(cache.simulation([newcomer.namespace]), state):
            return False
        gate.admit(newcomer)
        answer = gate.evict(cache.simulation([newcomer.namespace]), state, newcomer)
        if isinstance(answer, Blocker):
            return False
        if answer.evicted:
            self._tracker.note(state)
        return answer.evicted or answer.outcome is EvictionOutcome.POD_GONE

    def _state_of(self, pod: Pod, standing: Standing, reason: str) -> MoveState:
        goal = standing.record.goal if standing.record else ""
        move = Move(pod=pod.key, uid=pod.uid, source=pod.node, target="", goal=goal)
        snapshot = self._context.cache.snapshot()
        move, top = move.of_workload(snapshot.workload_id(pod)), top_controller(snapshot, pod)
        timeout = ready_timeout(self._context.policy.guards, pod)
        return MoveState(
            move, pod, standing.replica_set, timeout, reason=reason, top_controller=top
        )

    def _standing_of(self, victim: Pod) -> Standing:
        return standing_of(self._context.cache.snapshot(), victim, self._context.policy.guards)

    def _misplacement(self, state: MoveState, standing: Standing | None = None) -> Blocker | None:
        """Why the replacement is no longer where the proof needs it. It may be a second one."""
        pod, victim = state.replacement, state.victim
        if state.inherited and standing and standing.is_misplaced:
            message = "a run was cut short in its surge, and its replacement is on no proven node"
            return blocker(Code.STALE, victim.key, message, "run again")
        if not (pod and pod.node and state.landed) or state.scaled_down or state.inherited:
            return None
        if pod.node not in (state.landed.node, *state.move.landing_set):
            self._tracker.put(replace(self._tracker[victim.uid], landed=pod, missed=True))
            message = f"its second replacement landed on {pod.node}, not {state.move.target}"
            return blocker(Code.MISSED_LANDING, victim.key, message)
        if not is_healthy(self._context.cache.nodes.get(pod.node)):
            message = f"its replacement is on {pod.node}, which is not Ready or is being removed"
            return blocker(Code.STALE, victim.key, message)
        return None

    def _end(self, state: MoveState, result: str) -> None:
        self._gate.refund(state)
        if result == EvictionOutcome.POD_GONE and state.unanswered:  # our eviction landed after all
            self._gate.confirm(state)
            result = EVICTED
        settled = state.settled and result == EVICTED
        self._tracker.put(replace(state, answer=result, settled=settled))
        self._tracker.retire(state.victim.uid)


def _is_due(state: MoveState, standing: Standing) -> bool:
    # In a rollout, the replacement's ReplicaSet may be on its way out.
    is_watched = state.settled and not (state.scaled_down or state.inherited)
    return not state.fault and (is_watched or standing.is_spare)
