"""Begins a surge: detaches its victim, or says why that may not be done."""

import dataclasses
import math
import time
from http import HTTPStatus

from rebalance.cluster import access
from rebalance.cluster.writes import detaching
from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.strategies.surge_standing import template_hash_of
from rebalance.execution.tasks import Task
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.nodes import name_number
from rebalance.model.pods import Pod
from rebalance.model.surge_records import SurgeRecord
from rebalance.plan.plan import Move
from rebalance.plan.timing import ready_timeout, settle_seconds
from rebalance.results.run import DETACHED

_MARGIN_SECONDS = 600
_OWNER_REFUSED = "cannot set an ownerRef"  # the words of OwnerReferencesPermissionEnforcement


class SurgeStarts:
    def __init__(self, context: RunContext, gate: Gate) -> None:
        self._context, self._gate, self._tracker = context, gate, context.cache.tracker
        self.denied: dict[str, str] = {}  # by namespace, the right that we lack there

    def refusal(self, task: Task) -> Blocker | None:
        """Asks with a dry run, so that no eviction is spent on a fix whose surge is refused."""
        for move in task.moves:
            if move.strategy.replaces_first and (
                pod := self._context.cache.simulation().pod(move.pod)
            ):
                if self._context.cache.simulation().strategies.chosen_for(pod) is not move.strategy:
                    continue  # the proof says why
                refused = self._behind_another(pod) or self._detach(pod, move, dry_run=True)
                if refused:
                    return refused
        return None

    def begin(self, state: MoveState) -> MoveState | Blocker:
        victim = state.victim
        self._gate.announce("detach", state)
        if not self._context.waiting.may_act():
            return blocker(Code.STALE, victim.key, "the connection to the cluster broke")
        self._tracker.add(dataclasses.replace(state, answer=DETACHED))
        self._gate.charge(state)
        if refused := self._detach(victim, state.move):
            self._tracker.put(dataclasses.replace(self._tracker[victim.uid], answer="refused"))
            self._tracker.discard(victim.uid)
            self._gate.refund(state)
            return refused
        return self._tracker[victim.uid]

    def _behind_another(self, pod: Pod) -> Blocker | None:
        """Or each run would leave one more pod of the workload detached."""
        followed = {state.victim.uid for state in self._tracker.followed}
        for other in self._context.cache.snapshot().detached:
            is_alike = template_hash_of(other) == template_hash_of(pod)
            if is_alike and other.namespace == pod.namespace and other.uid not in followed:
                message = f"{other.key}, of the same workload, is still detached"
                return blocker(Code.SURGE_REFUSED, pod.key, message, "let that surge end first")
        return None

    def _detach(self, pod: Pod, move: Move, *, dry_run: bool = False) -> Blocker | None:
        api, snapshot = self._context.api, self._context.cache.checker.simulation.snapshot
        replica_set = snapshot.workload(pod.namespace, pod.owner)
        deployment = replica_set.owner if replica_set else None
        assert deployment is not None  # only such a pod can surge
        reply = detaching.detach(api, pod, deployment, self._record(pod, move), dry_run=dry_run)
        if reply.ok:
            return None
        if not reply.is_denial and reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            return blocker(Code.STALE, pod.key, "the pod is gone")
        if _OWNER_REFUSED in reply.message:
            why = (
                f"rebalance may not give a detached pod an owner in {pod.namespace}, "
                "so a GitOps tool could prune it"
            )
            remedy = "let rebalance delete pods, which OwnerReferencesPermissionEnforcement demands"
        elif access.missing(api, access.to_surge(pod.namespace)):
            why, remedy = f"rebalance may not patch pods in {pod.namespace}", ""
        else:
            message = f"its surge was refused: {reply.message}"
            return blocker(Code.SURGE_REFUSED, pod.key, message, Code.EVICTION_REFUSED.remedy)
        self.denied[pod.namespace] = why
        return blocker(Code.SURGE_REFUSED, pod.key, f"it needs a surge, and {why}", remedy)

    def _record(self, victim: Pod, move: Move) -> SurgeRecord:
        simulation, guards = self._context.cache.checker.simulation, self._context.policy.guards
        assert victim.owner is not None
        pods = simulation.placement.owned_by(victim.namespace, victim.owner)
        newest_at = max(pod.created for pod in (victim, *pods))
        settling = settle_seconds(guards, simulation.snapshot.min_ready_seconds(victim))
        seconds = 2 * (ready_timeout(guards, victim) + settling) + _MARGIN_SECONDS
        return SurgeRecord(
            installation=guards.installation,
            expires=math.ceil(time.time() + seconds),
            goal=move.goal,
            landing_set=tuple(map(name_number, move.landing_set)),
            newest_at=int(newest_at),
            newest=tuple(pod.uid for pod in pods if pod.created == newest_at),
        )
