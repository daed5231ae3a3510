"""The steps of a run's surges: detach, and then evict or undo."""

import dataclasses
import time
from collections.abc import Callable
from http import HTTPStatus

from rebalance.cluster import access, detaching
from rebalance.cluster.eviction import Outcome
from rebalance.execution import surge_recovery
from rebalance.execution.context import RunContext
from rebalance.execution.evictions import Evictions
from rebalance.execution.move_state import MoveState
from rebalance.execution.surge_recovery import (
    Standing,
    end_surge,
    is_sound,
    standing_of,
    template_hash_of,
)
from rebalance.execution.tasks import Task
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.results.run import DETACHED, EVICTED, UNDONE

_RETRY_SECONDS = 0.5
_REFUSED_SECONDS = 30  # for which a refusal that may pass is tried again
_SETTLING_SECONDS = 10


class Surges:
    def __init__(self, context: RunContext, evictions: Evictions) -> None:
        self._context, self._evictions = context, evictions
        self._tracker = context.cache.tracker
        self._tried: dict[str, tuple[float, float]] = {}  # an eviction's first and last attempt
        self._left_detached: list[Pod] = []
        self.denied: set[str] = set()  # namespaces in which we may not patch pods

    def refusal(self, task: Task) -> Blocker | None:
        """Asks with a dry run, so that no eviction is spent on a fix whose surge is refused."""
        for move in task.moves:
            if move.surges and (pod := self._context.cache.simulation().pod(move.pod)):
                if not self._context.cache.simulation().surges(pod):
                    continue  # the proof says why
                if refused := self._behind_another(pod) or self._detach(pod, dry_run=True):
                    return refused
        return None

    def begin(self, task: Task, state: MoveState) -> MoveState | Blocker:
        self._evictions.announce("detach", task, state)
        if not self._context.waiter.may_act():
            return blocker(Code.STALE, state.victim.key, "the connection to the cluster broke")
        self._tracker.add(dataclasses.replace(state, answer=DETACHED))
        if refused := self._detach(state.victim):
            self._tracker.put(
                dataclasses.replace(self._tracker[state.victim.uid], answer="refused")
            )
            self._tracker.discard(state.victim.uid)
            return refused
        return self._tracker[state.victim.uid]

    def finish(
        self, task: Task, state: MoveState, last_check: Callable[[], None]
    ) -> Blocker | None:
        """Evicts the victim if its time has come. Returns why the surge was undone, if it was.

        `last_check` raises Halted if the victim should not go after all.
        """
        context, victim, now = self._context, state.victim, time.monotonic()
        first, last = self._tried.get(victim.uid, (now, 0))
        if state.reattached:
            self._end(victim, UNDONE)
            return blocker(Code.STALE, victim.key, "someone has given it back to its ReplicaSet")
        if why := self._misplacement(state):
            self.undo(self._tracker[victim.uid])
            return why
        if not (state.settled or state.scaled_down) or now - last < _RETRY_SECONDS:
            return None
        standing = self._standing_of(victim)
        is_kept = standing.is_pinned and standing.may_return
        if not self._is_time(state, standing, last_check if first == now and not is_kept else None):
            return None
        self._tried[victim.uid] = first, now
        why = blocker(Code.PDB_EXHAUSTED, victim.key, "it or its PDB now asks for no evictions")
        if not is_kept:
            if first == now:
                self._evictions.announce("evict", task, state)
            answer = self._evictions.send(task, state)
            if answer.evicted or answer.outcome is Outcome.POD_GONE:
                result = EVICTED if answer.evicted else answer.outcome.value
                age = now - state.began
                self._tracker.put(dataclasses.replace(state, answer=result, evicted_after=age))
                if answer.evicted:
                    self._evictions.record_event(task, state)
                return None
            if answer.outcome is Outcome.UNKNOWN:
                self._tracker.put(dataclasses.replace(state, unanswered=True))
            if answer.may_pass and now - first < context.patience(_REFUSED_SECONDS):
                return None
            why = self._evictions.refusal(state, answer)
        self.undo(state)
        return why

    def _is_time(
        self, state: MoveState, standing: Standing, check: Callable[[], None] | None
    ) -> bool:
        # In a rollout, the replacement's ReplicaSet may be on its way out.
        if not (standing.is_spare or (state.settled and not state.scaled_down)):
            return False
        if check:
            check()
            self._context.cache.catch_up()  # since that may have taken seconds
            victim = state.victim
            if (self._tracker[victim.uid], self._standing_of(victim)) != (state, standing):
                return False
        return self._context.waiter.may_act()

    def undo(self, state: MoveState) -> None:
        context, victim = self._context, state.victim
        if state.is_surging:
            standing = self._standing_of(victim)
            self._end(victim, surge_recovery.undo(context.api, context.journal, victim, standing))

    def end_own(self, halt: Blocker | None) -> None:
        """After a halt. A view that may be old is no ground for an eviction."""
        context, code = self._context, halt and halt.code
        may_evict = context.waiter.connected and code != Code.LEASE_LOST
        for state in (each for each in self._tracker.all if each.is_surging):
            standing = self._standing_of(state.victim)
            is_trusted = (state.settled or state.scaled_down) and not state.fault
            # The replacement may be what a health query has noticed.
            if not is_trusted or code in (Code.OVER_BUDGET, Code.HEALTH_UNKNOWN):
                standing = standing._replace(is_pinned=True)
            result = end_surge(
                context.api, context.journal, state.victim, standing, may_evict=may_evict
            )
            self._end(state.victim, result)

    def end_leftovers(self) -> bool:
        """Whether any ended. The Lease is ours, so each is of a run that was killed."""
        context, snapshot, ended = self._context, self._context.cache.snapshot(), set()
        for pod in snapshot.detached:
            standing = standing_of(snapshot, pod, context.policy.guards)
            may_evict = not context.store.is_stopped()
            result = end_surge(context.api, context.journal, pod, standing, may_evict=may_evict)
            if result == DETACHED:
                self._left_detached.append(pod)
            else:
                ended.add(pod.uid)
        self.await_controllers(ended)
        return bool(ended)

    def await_controllers(self, victims: set[str]) -> None:
        """Until each victim is leaving, or its ReplicaSet has it back and no pod to spare."""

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
            self._context.waiter.linger(settled, self._context.patience(_SETTLING_SECONDS))

    def _standing_of(self, victim: Pod) -> Standing:
        return standing_of(self._context.cache.snapshot(), victim, self._context.policy.guards)

    def _misplacement(self, state: MoveState) -> Blocker | None:
        """Why the replacement is no longer where the proof needs it. It may be a second one."""
        pod, victim = state.replacement, state.victim
        if not (pod and pod.node and state.landed) or state.scaled_down:
            return None
        if pod.node not in (state.landed.node, *state.move.landing_set):
            self._tracker.put(dataclasses.replace(state, landed=pod, missed=True))
            message = f"its second replacement landed on {pod.node}, not {state.move.target}"
            return blocker(Code.MISSED_LANDING, victim.key, message)
        if not is_sound(self._context.cache.nodes.get(pod.node)):
            message = f"its replacement is on {pod.node}, which is not Ready or is being removed"
            return blocker(Code.STALE, victim.key, message)
        return None

    def _end(self, victim: Pod, result: str) -> None:
        self._tracker.put(dataclasses.replace(self._tracker[victim.uid], answer=result))
        self._tracker.retire(victim.uid)
        if result == DETACHED:
            self._left_detached.append(victim)

    def _behind_another(self, pod: Pod) -> Blocker | None:
        """Or each run would leave one more pod of the workload detached."""
        for other in self._left_detached:
            if (other.namespace, template_hash_of(other)) == (pod.namespace, template_hash_of(pod)):
                message = f"{other.key}, of the same workload, is still detached"
                return blocker(Code.SURGE_REFUSED, pod.key, message, "let it be evicted")
        return None

    def _detach(self, pod: Pod, *, dry_run: bool = False) -> Blocker | None:
        api, snapshot = self._context.api, self._context.cache.checker.simulation.snapshot
        replica_set = snapshot.workload(pod.namespace, pod.owner)
        deployment = replica_set.owner if replica_set else None
        assert deployment is not None  # only such a pod can surge
        reply = detaching.detach(api, pod, deployment, dry_run=dry_run)
        if reply.ok:
            return None
        if not reply.is_denial and reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            return blocker(Code.STALE, pod.key, "the pod is gone")
        if access.missing(api, access.to_surge(pod.namespace)):
            self.denied.add(pod.namespace)
            message = f"it needs a surge, and rebalance may not patch pods in {pod.namespace}"
            return blocker(Code.SURGE_REFUSED, pod.key, message)
        message = f"its surge was refused: {reply.message}"
        return blocker(Code.SURGE_REFUSED, pod.key, message, Code.EVICTION_REFUSED.remedy)
