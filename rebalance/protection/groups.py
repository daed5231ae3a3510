"""Pods that may not be moved alone, because a gang or Kueue binds them to others or to a place."""

from rebalance.model import kueue
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.well_known import COORDINATORS
from rebalance.model.workloads import Workload
from rebalance.scheduler.placement import Placement

_KUEUE_LABELS = frozenset(
    (kueue.MANAGED, kueue.QUEUE_NAME, kueue.POD_SET_NAME, kueue.CLUSTER_QUEUE_NAME)
)


def group_refusal(placement: Placement, pod: Pod) -> Blocker | None:
    """No policy lifts these protections."""
    snapshot = placement.snapshot
    workload = snapshot.kueue_workload(pod)
    if _is_pinned(pod, workload):
        message = "Kueue's topology-aware scheduling would send its replacement to the same place"
        return blocker(Code.TOPOLOGY_PINNED, pod.key, message)
    if gang := snapshot.gangs.of(pod):
        message = f"it is a member of the {gang.system} gang {gang.name}"
        return blocker(Code.GANG_MEMBER, pod.key, message)
    for (key, value), role in () if pod.finished else COORDINATORS.items():
        if pod.labels.get(key) == value:
            return blocker(Code.GANG_MEMBER, pod.key, f"it is {role}, which would end with it")
    if workload and workload.size > 1:
        message = f"it is one of {workload.size} pods that Kueue admitted together"
        return blocker(Code.MULTI_POD_WORKLOAD, pod.key, message)
    if _queues_by_itself(pod, workload):
        message = "its replacement would wait in Kueue again, and may not get quota or its flavor"
        return blocker(Code.WOULD_REQUEUE, pod.key, message)
    owner = snapshot.workload(pod.namespace, pod.owner)
    if workload:
        return _flavor_refusal(snapshot, pod, workload, owner)
    marked = kueue.WORKLOAD_NAME in pod.annotations or not _KUEUE_LABELS.isdisjoint(pod.labels)
    if marked or (owner and kueue.QUEUE_NAME in owner.labels):
        message = "Kueue manages it, and its Workload is not in the snapshot"
        return blocker(Code.KUEUE_UNKNOWN, pod.key, message)
    return None


def _is_pinned(pod: Pod, workload: KueueWorkload | None) -> bool:
    if workload:
        return any(pod_set.domains for pod_set in workload.pod_sets)
    return bool(pod.annotations) and any(key in pod.annotations for key in kueue.TOPOLOGY_REQUESTS)


def _queues_by_itself(pod: Pod, workload: KueueWorkload | None) -> bool:
    if pod.labels.get(kueue.MANAGED) == "true":
        return True
    if workload is None:
        return False
    return not workload.admitted or any(owner.kind == "Pod" for owner in workload.owners)


def _flavor_refusal(
    snapshot: Snapshot, pod: Pod, workload: KueueWorkload, owner: Workload | None
) -> Blocker | None:
    """Kueue writes the flavor's labels into the Job's template, which keeps replacements in it."""
    selector = (owner.template if owner and owner.template else pod).spec.node_selector
    for name in (name for pod_set in workload.pod_sets for name in pod_set.flavors):
        flavor = snapshot.kueue.flavors.get(name)
        if flavor is None:
            message = f"its ResourceFlavor {name} is not in the snapshot"
            return blocker(Code.KUEUE_UNKNOWN, pod.key, message)
        if any(selector.get(key) != value for key, value in flavor.node_labels.items()):
            message = f"nothing would keep its replacement on the nodes of flavor {name}"
            return blocker(Code.LEAVES_FLAVOR, pod.key, message)
    return None
