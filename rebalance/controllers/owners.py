"""How each kind of controller answers an eviction: whether it makes a pod, and from what."""

from collections.abc import Collection

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.conventions.gangs import RAY_WORKER
from rebalance.model.conventions.job_kinds import job_kind
from rebalance.model.pods import Owner, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Workload

REVISION = "controller-revision-hash"

# Other projects reuse these names: OpenKruise has a StatefulSet, and Volcano a Job.
_GROUPS = {"ReplicaSet": "apps", "StatefulSet": "apps", "Job": "batch", "ReplicationController": ""}
_MIRROR = "kubernetes.io/config.mirror"


def is_built_in(owner: Owner) -> bool:
    return owner.kind in _GROUPS and owner.group in ("", _GROUPS[owner.kind])


def controller_of(snapshot: Snapshot, pod: Pod) -> Workload | None:
    if pod.owner is None or not is_built_in(pod.owner):
        return None
    return snapshot.workload(pod.namespace, pod.owner)


def is_stateful(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner.kind == "StatefulSet"


def is_replaced_at_once(snapshot: Snapshot, pod: Pod) -> bool:
    """Whether its controller makes the replacement while the pod is still terminating."""
    workload = controller_of(snapshot, pod)
    waits = workload and workload.job and not workload.job.replaces_while_terminating
    return not (waits or is_stateful(pod))


def belongs_to_node(pod: Pod) -> bool:
    """Whether it is a DaemonSet's pod, or the mirror of a static one."""
    return _MIRROR in pod.annotations or bool(pod.owner and pod.owner.kind in ("DaemonSet", "Node"))


def never_recreated(snapshot: Snapshot, owners: Collection[str], pod: Pod) -> Blocker | None:
    """Why nothing would recreate the pod. `owners` are the other kinds that the policy trusts."""
    owner = pod.owner
    if belongs_to_node(pod):
        return blocker(Code.NODE_BOUND, pod.key, "it is a DaemonSet's pod or a static pod")
    if owner is None:
        return blocker(Code.NO_CONTROLLER, pod.key, "no controller would recreate it")
    if not is_built_in(owner):
        kind = f"{owner.kind}.{owner.group}".removesuffix(".")
        # These make their pods again. The protections say when such a pod may be stopped.
        is_known = job_kind(owner) or (owner.kind == "RayCluster" and RAY_WORKER[0] in pod.labels)
        if is_known or owner.kind in owners or kind in owners:
            return None
        message = f"its owner is a {kind}, which is not known to recreate its pods"
        return blocker(Code.UNKNOWN_OWNER, pod.key, message, f"add {kind} to `owners`, if it does")
    workload = snapshot.workload(pod.namespace, owner)
    if workload is None:
        if owner.kind in snapshot.missing_kinds:
            return None
        message = f"its {owner.kind} {owner.name} does not exist, so nothing would recreate it"
        return blocker(Code.NO_CONTROLLER, pod.key, message)
    if why := _winding_down(snapshot, workload, pod):
        message = f"{owner.kind} {owner.name} would not recreate it: {why}"
        return blocker(Code.NOT_RECREATED, pod.key, message)
    return None


def _winding_down(snapshot: Snapshot, workload: Workload, pod: Pod) -> str:
    above = snapshot.workload(pod.namespace, workload.owner)
    if workload.terminating or (above and above.terminating):
        return "it is being deleted"
    if job := workload.job:
        if workload.suspended:
            return "it is suspended"
        if workload.ended or job.succeeded >= (job.completions or 1):
            return "it needs no more pods"
    if workload.stateful and not 0 <= position_in_set(workload, pod) < workload.replicas:
        return "it is being scaled down"
    return "" if workload.replicas else "it is scaled to zero"


def position_in_set(workload: Workload, pod: Pod) -> int:
    """A StatefulSet's pod's ordinal, counted from the set's first."""
    ordinal = pod.name.rpartition("-")[2]
    first = workload.stateful.first_ordinal if workload.stateful else 0
    return int(ordinal) - first if ordinal.isdecimal() else 0


def next_revision(workload: Workload, pod: Pod) -> str:
    """The revision on which a StatefulSet's pod would return; empty if that is not known."""
    terms = workload.stateful
    if terms is None:
        return ""
    is_behind_partition = not terms.on_delete and position_in_set(workload, pod) < terms.partition
    return terms.current_revision if is_behind_partition else terms.update_revision


def would_upgrade(workload: Workload, pod: Pod) -> bool:
    """Whether the replacement would run something else than the pod does."""
    if revision := next_revision(workload, pod):
        return pod.labels.get(REVISION, revision) != revision
    # A Job's template cannot change, and a Deployment makes a new ReplicaSet for a new one, so
    # there a different image is a webhook's doing.
    if workload.template is None or workload.job or (workload.owner and not workload.stateful):
        return False
    running = {each.name: each.image for each in pod.spec.containers}
    return not all(
        each.name in running and _same_image(each.image, running[each.name])
        for each in workload.template.spec.containers
    )


def _same_image(written: str, running: str) -> bool:
    """Whether they are one image, of which a webhook may have changed the registry or digest."""
    written, running = written.rpartition("/")[2], running.rpartition("/")[2]
    return running == written or running.startswith(f"{written}@")
