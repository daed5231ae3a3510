"""The one ending of a surge, whichever run began it: an eviction by the gate, or an undo."""

import dataclasses
import time

from msgspec.structs import replace

from rebalance.cluster.writes.eviction import EvictionOutcome
from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.guards.health import HealthCheck
from rebalance.execution.installations import Installations
from rebalance.execution.strategies.surge_standing import Standing, is_sound, standing_of
from rebalance.execution.strategies.surge_undoing import undo
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.plan.plan import Move
from rebalance.plan.strategy import Strategy
from rebalance.plan.timing import ready_timeout, settle_seconds
from rebalance.results.run import DETACHED, EVICTED, UNDONE
from rebalance.simulation.simulation import Simulation

_RETRY_SECONDS = 0.5
_REFUSED_SECONDS = 30  # for which a refusal that may pass is tried again
_SETTLING_SECONDS = 10


class SurgeEndings:
    def __init__(self, context: RunContext, gate: Gate, health: HealthCheck) -> None:
        self._context, self._gate, self._health = context, gate, health
        self._tracker = context.cache.tracker
        self._tried: dict[str, tuple[float, float]] = {}  # an eviction's first and last attempt

    def take_over(self, installations: Installations) -> bool:
        """Follows the surges of dead runs as if they were this run's. Returns whether any are."""
        snapshot = self._context.cache.snapshot()
        left = [pod for pod in snapshot.detached if not installations.is_surging(pod, time.time())]
        for standing in map(self._standing_of, left):
            newcomer = standing.newcomer
            state = self._state_of(standing.victim, standing, "finish a surge that was cut short")
            target = newcomer.node if newcomer else ""
            move = replace(
                state.move, strategy=Strategy.SURGE, target=target, landing_set=(target,)
            )
            self._tracker.add(
                dataclasses.replace(
                    state,
                    move=move,
                    answer=DETACHED,
                    inherited=True,
                    seen_detached=True,
                    awaits_readiness=False,
                    replacement=newcomer,
                    landed=newcomer if move.target else None,
                )
            )
        return bool(left)

    def end_inherited(self) -> list[Blocker]:
        """Returns why each that was not finished was not. Raises Halted."""
        reasons: list[Blocker] = []

        def have_ended() -> bool:
            states = (self._tracker[each.victim.uid] for each in self._tracker.followed)
            reasons.extend(filter(None, (self.finish(each) for each in states if each.is_surging)))
            return not any(state.is_surging for state in self._tracker.followed)

        self._context.waiting.wait(have_ended)
        self.await_controllers()
        return reasons

    def finish(self, state: MoveState) -> Blocker | None:
        """Evicts the victim if its time has come. Returns why the surge was undone, if it was.

        Raises Halted, and the surge is then undone with `undo_all`.
        """
        victim = state.victim
        if state.reattached:
            self._end(state, UNDONE)
            return blocker(Code.STALE, victim.key, "someone has given it back to its ReplicaSet")
        if why := self._misplacement(state) or self._evict_if_due(state):
            self.undo(self._tracker[victim.uid])
        return why

    def undo(self, state: MoveState, *, may_evict: bool = True) -> None:
        context = self._context
        if state.is_surging:
            self._gate.refund(state)
            standing = self._standing_of(state.victim)

            def evict(newcomer: Pod) -> bool:
                return may_evict and self._evict_newcomer(newcomer, standing)

            result = undo(context.api, context.journal, standing, evict)
            self._end(self._tracker[state.victim.uid], result)

    def undo_all(self) -> None:
        """As the run ends, however it does. The gate is shut by then."""
        for state in self._tracker.followed:
            self.undo(state, may_evict=False)

    def await_controllers(self) -> None:
        """Until each ReplicaSet has the victim of an undone surge back, and no pod to spare."""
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
            self._context.waiting.linger(settled, self._context.patience(_SETTLING_SECONDS))

    def _evict_if_due(self, state: MoveState) -> Blocker | None:
        """Returns why the victim is not to be evicted at all."""
        context, victim, now = self._context, state.victim, time.monotonic()
        first, last = self._tried.get(victim.uid, (now, 0))
        if not (state.settled or state.scaled_down or state.inherited):
            return None
        if now - last < _RETRY_SECONDS or not context.waiting.may_act():
            return None
        is_due = self._is_due(state)
        if not (is_due or state.inherited):
            return None
        if refused := self._gate.refusal(*self._as_it_is_now(state)):
            return refused
        if not is_due:
            message = "a run was cut short in its surge, and its replacement has not settled"
            unsettled = blocker(Code.STALE, victim.key, message, "run again")
            return None if self._may_yet_settle(state) else unsettled
        self._health.queries_due |= first == now  # the replacement may be what a query would notice
        self._gate.admit(victim)
        context.cache.catch_up()  # since that may have taken seconds
        simulation, state = self._as_it_is_now(self._tracker[victim.uid])
        if state.reattached or not (state.is_surging and self._is_due(state)):
            return None
        if misplaced := self._misplacement(state):
            return misplaced
        self._tried[victim.uid] = first, now
        answer = self._gate.evict(simulation, state)
        if isinstance(answer, Blocker):
            return answer
        state = self._tracker[victim.uid]
        if answer.evicted or answer.outcome is EvictionOutcome.POD_GONE:
            result = EVICTED if answer.evicted else answer.outcome.value
            age, settled = now - state.began, state.settled or state.inherited
            self._tracker.put(
                dataclasses.replace(state, answer=result, evicted_after=age, settled=settled)
            )
            return None
        if answer.outcome is EvictionOutcome.UNKNOWN:
            self._tracker.put(dataclasses.replace(state, unanswered=True))
        if answer.may_pass and now - first < context.patience(_REFUSED_SECONDS):
            return None
        return self._gate.why_refused(victim, answer)

    def _is_due(self, state: MoveState) -> bool:
        # In a rollout, the replacement's ReplicaSet may be on its way out.
        is_watched = state.settled and not (state.scaled_down or state.inherited)
        return not state.fault and (is_watched or self._standing_of(state.victim).is_spare)

    def _may_yet_settle(self, state: MoveState) -> bool:
        """An earlier run's newcomer is given that time only if it is Ready already."""
        pod, snapshot = state.replacement, self._context.cache.snapshot()
        if pod is None or not pod.ready or pod.has_restarted:
            return False
        seconds = settle_seconds(self._context.policy.guards, snapshot.min_ready_seconds(pod))
        return time.monotonic() - state.began < seconds + 1

    def _as_it_is_now(self, state: MoveState) -> tuple[Simulation, MoveState]:
        simulation = self._context.cache.simulation([state.victim.namespace])
        return simulation, dataclasses.replace(state, victim=self._standing_of(state.victim).victim)

    def _evict_newcomer(self, newcomer: Pod, standing: Standing) -> bool:
        cache, gate = self._context.cache, self._gate
        state = self._state_of(newcomer, standing, f"undo the surge of {standing.victim.key}")
        if gate.refusal(cache.simulation([newcomer.namespace]), state):
            return False
        gate.admit(newcomer)
        answer = gate.evict(cache.simulation([newcomer.namespace]), state)
        if isinstance(answer, Blocker):
            return False
        if answer.evicted:
            self._tracker.note(state)
        return answer.evicted or answer.outcome is EvictionOutcome.POD_GONE

    def _state_of(self, pod: Pod, standing: Standing, reason: str) -> MoveState:
        goal = standing.record.goal if standing.record else ""
        move = Move(pod=pod.key, uid=pod.uid, source=pod.node, target="", goal=goal)
        move = move.of_workload(self._context.cache.snapshot().workload_id(pod))
        timeout = ready_timeout(self._context.policy.guards, pod)
        return MoveState(move, pod, standing.replica_set, timeout, reason=reason)

    def _standing_of(self, victim: Pod) -> Standing:
        return standing_of(self._context.cache.snapshot(), victim, self._context.policy.guards)

    def _misplacement(self, state: MoveState) -> Blocker | None:
        """Why the replacement is no longer where the proof needs it. It may be a second one."""
        pod, victim = state.replacement, state.victim
        if state.inherited and self._standing_of(victim).is_misplaced:
            message = "a run was cut short in its surge, and its replacement is on no proven node"
            return blocker(Code.STALE, victim.key, message, "run again")
        if not (pod and pod.node and state.landed) or state.scaled_down or state.inherited:
            return None
        if pod.node not in (state.landed.node, *state.move.landing_set):
            self._tracker.put(
                dataclasses.replace(self._tracker[victim.uid], landed=pod, missed=True)
            )
            message = f"its second replacement landed on {pod.node}, not {state.move.target}"
            return blocker(Code.MISSED_LANDING, victim.key, message)
        if not is_sound(self._context.cache.nodes.get(pod.node)):
            message = f"its replacement is on {pod.node}, which is not Ready or is being removed"
            return blocker(Code.STALE, victim.key, message)
        return None

    def _end(self, state: MoveState, result: str) -> None:
        self._gate.refund(state)
        if result == EvictionOutcome.POD_GONE and state.unanswered:  # our eviction landed after all
            self._gate.confirm(state)
            result = EVICTED
        settled = state.settled and result == EVICTED
        self._tracker.put(dataclasses.replace(state, answer=result, settled=settled))
        self._tracker.retire(state.victim.uid)
