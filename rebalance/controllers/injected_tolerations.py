"""The tolerations that ExtendedResourceToleration, or a webhook like it, adds to a new pod.

The API does not say which admission plugins run, so this goes by what the cluster's pods show.
"""

from functools import cache

from msgspec.structs import replace

from rebalance.model.nodes import Toleration
from rebalance.model.pods import Pod, PodSpec
from rebalance.placement.placement import Placement

_FIXED_TEMPLATES = ("ReplicaSet", "Job")  # their pods were made from the template as it is now


class InjectedTolerations:
    """Use `placement.shared(InjectedTolerations)`."""

    def __init__(self, placement: Placement) -> None:
        self._snapshot = placement.snapshot
        self._is_injected = cache(self._find_evidence)

    def added_to(self, spec: PodSpec) -> PodSpec:
        added = [_toleration(name) for name in sorted(_extended(spec)) if self._is_injected(name)]
        return replace(spec, tolerations=tuple(dict.fromkeys((*spec.tolerations, *added))))

    def _find_evidence(self, resource: str) -> bool:
        """Whether a pod was given the toleration, and none has been made without it since."""
        toleration, given, lacking = _toleration(resource), [], []
        asks = cache(lambda spec: resource in _extended(spec))
        for pod in self._snapshot.pods:
            if pod.simulated is None and asks(pod.spec):
                if toleration not in pod.spec.tolerations:
                    lacking.append(pod.created)
                elif self._was_given(pod, toleration):
                    given.append(pod.created)
        return bool(given) and max(given) > max(lacking, default=-1)

    def _was_given(self, pod: Pod, toleration: Toleration) -> bool:
        """Whether it is not from the pod's template, its RuntimeClass or a flavor of Kueue."""
        snapshot = self._snapshot
        owner = snapshot.workload(pod.namespace, pod.owner)
        if owner is None or owner.template is None or owner.kind not in _FIXED_TEMPLATES:
            return False
        runtime_class = snapshot.runtime_classes.get(pod.spec.runtime_class)
        written = owner.template.spec.tolerations + (
            runtime_class.tolerations if runtime_class else ()
        )
        if snapshot.kueue_workload(pod):
            written += tuple(
                t for each in snapshot.kueue.flavors.values() for t in each.tolerations
            )
        return toleration not in written


def _toleration(resource: str) -> Toleration:
    return Toleration(resource, "Exists", effect="NoSchedule")


def _extended(spec: PodSpec) -> set[str]:
    names = (name for each in spec.containers + spec.init_containers for name in each.requests)
    return {name for name in names if "/" in name and "kubernetes.io/" not in name}
