"""Why a pod, a workload or a queued job has not started: one verdict each, with its remedy."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.cli.flags import Flag
from rebalance.controllers.admission import admit
from rebalance.controllers.quota import quota_refusal
from rebalance.demand.room_verdicts import VerdictCode, WaitVerdict, room_verdict
from rebalance.demand.topology_verdicts import topology_verdict
from rebalance.demand.waiters import Waiter, preempting
from rebalance.model import kueue
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Owner, Pod
from rebalance.model.workloads import Workload
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler


class Stalled(NamedTuple):
    subject: str  # namespace/name of a workload, or of a pod that has none
    pods: int
    verdict: WaitVerdict


def verdict(scheduler: Scheduler, pod: Pod) -> WaitVerdict:
    """The verdict on one pod that has not started."""
    if pod.node:
        states = f": {', '.join(pod.states)}" if pod.states else ""
        message = f"it has a node but is not starting{states}"
        remedy = "see its events, and its node's kubelet"
        return WaitVerdict(VerdictCode.NOT_STARTING, message, remedy)
    return joint_verdict(scheduler, [pod])


def joint_verdict(scheduler: Scheduler, pods: Sequence[Pod]) -> WaitVerdict:
    """The verdict on unbound pods that are of use only if all start."""
    for pod in {each.spec: each for each in pods}.values():
        if cause := _as_cause(scheduler.unmodelled(pod) or preempting(pod)):
            return cause
    return room_verdict(scheduler, pods)


def waiter_verdict(scheduler: Scheduler, waiter: Waiter) -> WaitVerdict:
    if cause := _as_cause(waiter.blocked):
        return cause
    found = room_verdict(scheduler, waiter.demand.pods)
    if waiter.workload is None:
        return found
    if waiter.demand.unplaced:
        return topology_verdict(scheduler, waiter.demand.pods, found)
    if waiter.workload.admitted:
        return replace(found, message=f"Kueue admitted it, and it waits for nodes: {found.message}")
    ours = scheduler.placement.snapshot.kueue.our_checks(waiter.workload)
    if not (pending := ", ".join(check.name for check in ours if check.state != kueue.READY)):
        return replace(found, message=f"it has quota and is about to be admitted: {found.message}")
    waits = f"it has quota, and waits for the admission check {pending}"
    if found.code != VerdictCode.FITS:
        return replace(found, message=f"{waits}, which waits for nodes: {found.message}")
    message, remedy = f"{waits}; {found.message}", f"run `rebalance admit {Flag.EXECUTE}`"
    return WaitVerdict(Code.KUEUE_CHECK, message, remedy, found.funnel)


def creation_verdict(placement: Placement, workload: Workload) -> Stalled | None:
    """Why a controller has fewer pods than it wants, if the API server is what refuses them."""
    if workload.kind in ("Deployment", "DaemonSet") or workload.template is None:
        return None
    wanted = workload.replicas
    if job := workload.job:
        left = wanted if job.completions is None else job.completions - job.succeeded
        over = job.failed > job.backoff_limit or (job.completions is None and job.succeeded)
        wanted = 0 if workload.suspended or over else min(wanted, left)
    if wanted <= 0 or workload.terminating:
        return None
    owner = Owner(workload.kind, workload.name, workload.uid)
    lacking = wanted - sum(not p.terminating for p in placement.owned_by(workload.namespace, owner))
    if lacking <= 0:
        return None
    made = admit(placement.snapshot, workload.namespace, f"{workload.name}/", workload.template)
    refused = made if isinstance(made, Blocker) else quota_refusal(placement, made, None, False)
    if refused is None and workload.failure:
        code = Code.QUOTA_EXCEEDED if "exceeded quota" in workload.failure else Code.NOT_CREATED
        refused = blocker(code, workload.key, workload.failure)
    if refused is None:
        return None
    found = WaitVerdict(refused.code, f"it was never created: {refused.message}", refused.remedy)
    name = workload.owner.name if workload.owner and not workload.job else workload.name
    return Stalled(f"{workload.namespace}/{name}", lacking, found)


def _as_cause(blocked: Blocker | None) -> WaitVerdict | None:
    """A volume that cannot be predicted rules out a proof, but is not why the pod waits."""
    if blocked is None or blocked.code == Code.VOLUME_UNPREDICTABLE:
        return None
    return WaitVerdict.of(blocked)
