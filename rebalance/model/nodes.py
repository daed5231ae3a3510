"""Nodes, their taints, and the tolerations that let a pod past them."""

from rebalance.model.base import NO_LABELS, NO_RESOURCES, Frozen, Labels, Resources

FENCE_KEY = "rebalance/fence"
PREFER_NO_SCHEDULE = "PreferNoSchedule"


class Taint(Frozen, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Frozen, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class Node(Frozen, frozen=True):
    name: str
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS
    allocatable: Resources = NO_RESOURCES
    capacity: Resources = NO_RESOURCES
    taints: tuple[Taint, ...] = ()  # without our fence
    fence_expires: float | None = None  # set while the node carries our fence
    unschedulable: bool = False
    ready: bool = True
    terminating: bool = False
    created: float = 0
    images: Resources = NO_RESOURCES  # bytes by image name
    volume_limits: Resources = NO_RESOURCES  # attachable volumes by CSI driver, from the CSINode
