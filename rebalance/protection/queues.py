"""Pods that may not be moved, because Kueue binds them to a place or would queue them again."""

from rebalance.model import kueue
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.durations import format_duration
from rebalance.model.workloads import Workload
from rebalance.placement.placement import Placement
from rebalance.plan.timing import seconds_to_ready
from rebalance.policy.schema import Policy
from rebalance.protection.readmission import replacement_obstacle
from rebalance.scheduler.kueue_topology import is_placed_afresh

_KUEUE_LABELS = frozenset(
    (kueue.MANAGED, kueue.QUEUE_NAME, kueue.POD_SET_NAME, kueue.CLUSTER_QUEUE_NAME)
)


def pinning_refusal(snapshot: Snapshot, pod: Pod) -> Blocker | None:
    """Why an eviction would not take the pod anywhere else."""
    workload = snapshot.kueue_workload(pod)
    if (workload and is_placed_afresh(snapshot, workload)) or not _is_pinned(pod, workload):
        return None
    message = "Kueue's topology-aware scheduling would send its replacement to the same place"
    return blocker(Code.TOPOLOGY_PINNED, pod.key, message)


def queue_refusal(placement: Placement, pod: Pod) -> Blocker | None:
    """Why Kueue might not let the replacement run as the pod does. No policy lifts this."""
    snapshot = placement.snapshot
    workload = snapshot.kueue_workload(pod)
    if workload and is_placed_afresh(snapshot, workload):
        why = "would wait in Kueue again"
        if pod.owner and pod.owner.kind == "ReplicaSet":
            why = replacement_obstacle(placement, workload)
        return blocker(Code.WOULD_REQUEUE, pod.key, f"its replacement {why}") if why else None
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


def recovery_refusal(snapshot: Snapshot, policy: Policy, pod: Pod, failures: int) -> Blocker | None:
    """Past waitForPodsReady's recovery timeout, Kueue suspends the Job and queues it again."""
    workload = snapshot.kueue_workload(pod)
    if workload is None or workload.is_owned_by_pods or not workload.waits_for_pods_ready:
        return None
    needed = seconds_to_ready(snapshot, pod, failures)
    if needed < (allowed := policy.kueue.recovery_timeout):
        return None
    message = (
        f"its replacement may take {format_duration(needed)} to be Ready, "
        f"and Kueue requeues its job after {format_duration(allowed)}"
    )
    remedy = "if Kueue's recoveryTimeout is longer, set kueue.recoveryTimeout to it"
    return blocker(Code.WOULD_REQUEUE, pod.key, message, remedy)


def _is_pinned(pod: Pod, workload: KueueWorkload | None) -> bool:
    if workload:
        return any(pod_set.domains for pod_set in workload.pod_sets)
    return bool(pod.annotations) and any(key in pod.annotations for key in kueue.TOPOLOGY_REQUESTS)


def _queues_by_itself(pod: Pod, workload: KueueWorkload | None) -> bool:
    if pod.labels.get(kueue.MANAGED) == "true":
        return True
    return workload is not None and (not workload.admitted or workload.is_owned_by_pods)


def _flavor_refusal(
    snapshot: Snapshot, pod: Pod, workload: KueueWorkload, owner: Workload | None
) -> Blocker | None:
    """Kueue writes the flavor's labels into the Job's template, which keeps replacements in it."""
    selector = (owner.template if owner and owner.template else pod).spec.node_selector
    own = [each for each in workload.pod_sets if each.name == pod.labels.get(kueue.POD_SET_NAME)]
    for name in (name for pod_set in own or workload.pod_sets for name in pod_set.flavors):
        flavor = snapshot.kueue.flavors.get(name)
        if flavor is None:
            message = f"its ResourceFlavor {name} is not in the snapshot"
            return blocker(Code.KUEUE_UNKNOWN, pod.key, message)
        if any(selector.get(key) != value for key, value in flavor.node_labels.items()):
            message = f"nothing would keep its replacement on the nodes of flavor {name}"
            return blocker(Code.LEAVES_FLAVOR, pod.key, message)
    return None
