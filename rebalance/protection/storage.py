"""The local volumes that keep a pod where it is."""

from rebalance.model.pods import Pod
from rebalance.protection.markers import is_disposable


def protected_volumes(pod: Pod, *, only_data: bool) -> list[str]:
    """The volumes whose contents an eviction loses, without those declared disposable."""
    local = [v.name for v in pod.spec.local_volumes if not (only_data and v.scratch)]
    return [name for name in (*local, *pod.spec.ephemeral_volumes) if not is_disposable(pod, name)]
