"""The steps of a run's surges: detach, and then evict or undo."""

import dataclasses
import time
from http import HTTPStatus

from rebalance.cluster import access, detaching
from rebalance.cluster.eviction import Outcome
from rebalance.execution import surge_recovery
from rebalance.execution.context import RunContext
from rebalance.execution.evictions import Evictions
from rebalance.execution.move_state import MoveState
from rebalance.execution.surge_recovery import end_surge, standing_of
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
        self.denied: set[str] = set()  # namespaces in which we may not patch pods

    def refusal(self, task: Task) -> Blocker | None:
        """Asks with a dry run, so that no eviction is spent on a fix whose surge is refused."""
        for move in task.moves:
            if move.surges and (pod := self._context.cache.simulation().pod(move.pod)):
                if not self._context.cache.simulation().surges(pod):
                    continue  # the proof says why
                if refused := self._detach(pod, dry_run=True):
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

    def finish(self, task: Task, state: MoveState) -> Blocker | None:
        """Evicts the victim if its time has come. Returns why the surge was undone, if it was."""
        context, victim, now = self._context, state.victim, time.monotonic()
        first, last = self._tried.get(victim.uid, (now, 0))
        if state.reattached:
            self._end(victim, UNDONE)
            return blocker(Code.STALE, victim.key, "someone has given it back to its ReplicaSet")
        if not (state.is_covered(now) or state.scaled_down) or now - last < _RETRY_SECONDS:
            return None
        standing = standing_of(context.cache.snapshot(), victim)
        # In a rollout, the replacement's ReplicaSet may be on its way out.
        covered = standing.is_spare or (state.is_covered(now) and not state.scaled_down)
        if not (covered and context.waiter.may_act()):
            return None
        self._tried[victim.uid] = first, now
        why = blocker(Code.PDB_EXHAUSTED, victim.key, "its PDB now asks for no evictions at all")
        if not (standing.is_pinned and standing.may_return):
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

    def undo(self, state: MoveState) -> None:
        context = self._context
        if state.is_surging and standing_of(context.cache.snapshot(), state.victim).may_return:
            surge_recovery.undo(context.api, context.journal, state.victim)
            self._end(state.victim, UNDONE)
        elif state.is_surging:
            self._end(state.victim, DETACHED)

    def end_own(self) -> None:
        """After a halt. A view that may be old is no ground for an eviction."""
        context = self._context
        for state in self._tracker.all:
            if state.is_surging:
                standing = standing_of(context.cache.snapshot(), state.victim)
                standing = standing._replace(
                    is_spare=standing.is_spare and context.waiter.connected
                )
                self._end(
                    state.victim, end_surge(context.api, context.journal, state.victim, standing)
                )

    def end_leftovers(self) -> bool:
        """Whether any ended. The Lease is ours, so each is of a run that was killed."""
        context, snapshot = self._context, self._context.cache.snapshot()
        ended = {
            pod.uid
            for pod in snapshot.detached
            if end_surge(context.api, context.journal, pod, standing_of(snapshot, pod)) != DETACHED
        }
        self.await_controllers(ended)
        return bool(ended)

    def await_controllers(self, victims: set[str]) -> None:
        """Until each victim is leaving, or its ReplicaSet has it back and no pod to spare."""

        def settled() -> bool:
            snapshot = self._context.cache.snapshot()
            staying = [pod for pod in snapshot.pods if not pod.terminating]
            for pod in (each for each in staying if each.uid in victims):
                replica_set = snapshot.workload(pod.namespace, pod.owner)
                pods = sum(each.owner == pod.owner for each in staying)
                if pod.detached or replica_set is None or pods > replica_set.replicas:
                    return False
            return True

        if victims:
            self._context.waiter.linger(settled, self._context.patience(_SETTLING_SECONDS))

    def _end(self, victim: Pod, result: str) -> None:
        self._tracker.put(dataclasses.replace(self._tracker[victim.uid], answer=result))
        self._tracker.retire(victim.uid)

    def _detach(self, pod: Pod, *, dry_run: bool = False) -> Blocker | None:
        api, snapshot = self._context.api, self._context.cache.checker.simulation.snapshot
        replica_set = snapshot.workload(pod.namespace, pod.owner)
        deployment = replica_set.owner if replica_set else None
        assert deployment is not None  # only such a pod can surge
        reply = detaching.detach(api, pod, deployment, dry_run=dry_run)
        if reply.ok:
            return None
        if reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            return blocker(Code.STALE, pod.key, "the pod is gone")
        if access.missing(api, access.to_surge(pod.namespace)):
            self.denied.add(pod.namespace)
            message = f"it needs a surge, and rebalance may not patch pods in {pod.namespace}"
            return blocker(Code.SURGE_REFUSED, pod.key, message)
        message = f"its surge was refused: {reply.message}"
        return blocker(Code.SURGE_REFUSED, pod.key, message, Code.EVICTION_REFUSED.remedy)
