"""Whether a job can be moved by suspending it, and which object is patched for that."""

from collections.abc import Callable
from functools import cache

from rebalance.model.conventions.job_kinds import KUEUE_WORKLOAD, job_kind
from rebalance.model.pods import Owner, Pod
from rebalance.model.suspensions import Suspendable
from rebalance.placement.placement import Placement
from rebalance.protection.readmission import reactivation_obstacle
from rebalance.protection.units import Units


def suspendable(placement: Placement, pod: Pod) -> Suspendable | str:
    """The object whose suspension stops the pod's unit and nothing else, or why there is none."""
    unit, namespace = placement.shared(Units).of(pod), pod.namespace
    if unit is None or unit.job is None:
        return "its pods are not all the pods of one job"
    job, index = unit.job, placement.index
    for node in (each.node for each in unit.members if each.node in index):
        if not placement.ready[index[node]]:
            return f"{node} is not Ready, so its old pods would never end"
    if queued := unit.queued:
        if why := placement.shared(_obstacles)(queued.key):
            return f"its Workload {why}"
        return Suspendable(KUEUE_WORKLOAD, namespace, queued.name, queued.uid, queued.job or job)
    found, kind = placement.snapshot.workload(namespace, job), job_kind(job)
    if found is None or kind is None:
        return f"its {job.kind} is not in the snapshot"
    if found.suspended or found.ended or found.terminating:
        return f"its {job.kind} is suspended already, or is ending"
    if found.owner and found.owner.kind != "CronJob":
        return f"{found.owner.kind} {found.owner.name} controls it, and might undo that"
    if not found.may_suspend:
        return "its RayJob lacks shutdownAfterJobFinishes, or has a clusterSelector"
    return Suspendable(kind, namespace, job.name, found.uid, Owner(job.kind, job.name, found.uid))


def _obstacles(placement: Placement) -> Callable[[str], str]:
    """What stands against each Workload's return. No move changes that, and it is slow to find."""
    workloads = placement.snapshot.kueue.workloads
    return cache(lambda key: reactivation_obstacle(placement, workloads[key]))
