"""Tells data from scratch space."""

from rebalance.model.pods import LocalVolume, Pod
from rebalance.model.well_known import SIDECAR_VOLUMES
from rebalance.protection.markers import is_disposable


def protected_volumes(pod: Pod, *, only_data: bool) -> list[str]:
    """The volumes whose contents an eviction loses, without those declared disposable."""
    local = [v.name for v in pod.spec.local_volumes if not (only_data and _is_scratch(pod, v))]
    return [name for name in (*local, *pod.spec.ephemeral_volumes) if not is_disposable(pod, name)]


def _is_scratch(pod: Pod, volume: LocalVolume) -> bool:
    """Every rollout loses a ReplicaSet pod's emptyDir, so nobody keeps data there."""
    if volume.medium != "disk":
        return volume.medium == "memory"
    return volume.name in SIDECAR_VOLUMES or bool(pod.owner and pod.owner.kind == "ReplicaSet")
