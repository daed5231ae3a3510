"""Detaches a surge's victim from its ReplicaSet, or says why that may not be done."""

import math
from http import HTTPStatus

from rebalance.cluster import access
from rebalance.cluster.writes import detaching
from rebalance.execution.context import RunContext
from rebalance.execution.strategies.surge_standing import template_hash_of
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.nodes import name_number
from rebalance.model.pods import Pod
from rebalance.model.surge_records import SurgeRecord
from rebalance.plan.plan import Move
from rebalance.plan.strategy import Strategy
from rebalance.plan.timing import ready_timeout, settle_seconds

_MARGIN_SECONDS = 600
_OWNER_REFUSED = "cannot set an ownerRef"  # the words of OwnerReferencesPermissionEnforcement


def behind_another(context: RunContext, pod: Pod) -> Blocker | None:
    """Refuses a second surge beside a leftover, or each run would leave one more pod detached."""
    followed = {state.victim.uid for state in context.cache.tracker.followed}
    for other in context.cache.snapshot().detached:
        is_alike = template_hash_of(other) == template_hash_of(pod)
        if is_alike and other.namespace == pod.namespace and other.uid not in followed:
            message = f"{other.key}, of the same workload, is still detached"
            return blocker(Code.SURGE_REFUSED, pod.key, message, "let that surge end first")
    return None


def detach(context: RunContext, pod: Pod, move: Move, *, dry_run: bool = False) -> Blocker | None:
    api, snapshot = context.api, context.cache.checker.simulation.snapshot
    replica_set = snapshot.workload(pod.namespace, pod.owner)
    deployment = replica_set.owner if replica_set else None
    assert deployment is not None  # only such a pod can surge
    reply = detaching.detach(api, pod, deployment, _record(context, pod, move), dry_run=dry_run)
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
    context.cache.deny(Strategy.SURGE, pod.namespace, why)
    return blocker(Code.SURGE_REFUSED, pod.key, f"it needs a surge, and {why}", remedy)


def _record(context: RunContext, victim: Pod, move: Move) -> SurgeRecord:
    simulation, guards = context.cache.checker.simulation, context.policy.guards
    assert victim.owner is not None
    pods = simulation.placement.owned_by(victim.namespace, victim.owner)
    newest_at = max(pod.created for pod in (victim, *pods))
    settling = settle_seconds(guards, simulation.snapshot.min_ready_seconds(victim))
    seconds = 2 * (ready_timeout(guards, victim) + settling) + _MARGIN_SECONDS
    return SurgeRecord(
        installation=guards.installation,
        expires=math.ceil(context.clock.now() + seconds),
        goal=move.goal,
        landing_set=tuple(map(name_number, move.landing_set)),
        newest_at=int(newest_at),
        newest=tuple(pod.uid for pod in pods if pod.created == newest_at),
    )
