"""Whether Kueue would admit a victim again at once, and in the flavors that it has now."""

from collections.abc import Iterable

from msgspec.structs import replace

from rebalance.demand.flavors import FlavorFit
from rebalance.demand.kueue_quota import KueueQuota
from rebalance.model.base import HOSTNAME
from rebalance.model.blockers import Blocker
from rebalance.model.kueue import KueueWorkload
from rebalance.placement.placement import Placement

_QUOTA_TAKEN = "would wait for the quota that it frees, which another job may take"


def replacement_obstacle(placement: Placement, workload: KueueWorkload) -> str:
    """Why a new Workload like this one might wait. It completes "the replacement ..."."""
    quota = placement.shared(KueueQuota)
    if why := _queue_obstacle(placement, workload, is_new=True):
        return why
    return _QUOTA_TAKEN if isinstance(quota.assigned(workload), Blocker) else ""


def reactivation_obstacle(
    placement: Placement, workload: KueueWorkload, given_room: Iterable[KueueWorkload] = ()
) -> str:
    """Why the Workload might wait once it is active again. It completes "the Workload ...".

    `given_room` wait only for room in a topology, and would find it while this one is inactive.
    """
    quota = placement.shared(KueueQuota)
    if workload.is_owned_by_pods:
        return "is made of pods, which Kueue would delete for good"
    if not workload.admitted or workload.elastic:
        return "is not admitted, or is elastic"
    for each in workload.pod_sets:
        if each.min_count is not None:
            return "may be admitted again with another number of pods"
        if each.domains and (each.has_subgroups or HOSTNAME not in each.domains[0].node_labels):
            return "is placed by slices, or by a topology that does not end in hosts"
    if why := _queue_obstacle(placement, workload, is_new=False):
        return why
    less = tuple(replace(each, count=-each.count) for each in workload.pod_sets)
    before = [replace(workload, pod_sets=less)]  # this gives its own quota back
    for other in placement.shared(_short_of_quota):
        rival = quota.assigned(other, before[:1])
        before += [] if isinstance(rival, Blocker) else [rival]
    before += [each for each in given_room if all(each.key != b.key for b in before)]
    return _QUOTA_TAKEN if isinstance(quota.assigned(workload, before), Blocker) else ""


def _short_of_quota(placement: Placement) -> list[KueueWorkload]:
    quota = placement.shared(KueueQuota)
    waiting = (each for each in placement.snapshot.kueue.workloads.values() if each.waits_for_quota)
    return [each for each in waiting if isinstance(quota.assigned(each), Blocker)]


def _queue_obstacle(placement: Placement, workload: KueueWorkload, *, is_new: bool) -> str:
    known = placement.snapshot.kueue
    queue = known.queue_of(workload)
    local = known.local_queues.get(f"{workload.namespace}/{workload.local_queue}")
    if queue is None or queue.inactive or local is None or local.stopped:
        return "would wait in a queue that admits nothing"
    if workload.checks:
        return f"would wait for the admission check {workload.checks[0].name}"
    head = placement.shared(KueueQuota).heads.get(queue.name) if queue.strict_order else None
    if head and (is_new or head.queue_order <= workload.queue_order):
        return f"would wait behind {head.subject}"
    for pod_set in workload.pod_sets:
        choices = placement.shared(FlavorFit).choices(workload, pod_set, queue)
        if any(len(group) != 1 for group in choices):
            return "may get another flavor"
    return ""
