"""Nodes, their taints, and the tolerations that let a pod past them."""

import math
import re
import zlib

from rebalance.model.base import NO_LABELS, NO_RESOURCES, Frozen, Labels, Resources
from rebalance.model.conventions.well_known import LEAVING_TAINTS

FENCE_KEY = "rebalance/fence"
PREFER_NO_SCHEDULE = "PreferNoSchedule"
HOLD = "hold"  # a fence that the policy asks for, and that each run chooses again
RESERVATION = "reserved"  # a fence for a manifest's pods, left alone until it expires
_NUMBER = "([0-9]{1,11})"
_FENCE_VALUE = re.compile(rf"(?:({HOLD}|{RESERVATION})-)?{_NUMBER}(?:-{_NUMBER})?(?:\.{_NUMBER})?")


class Taint(Frozen, frozen=True):
    key: str
    effect: str
    value: str = ""


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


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


class Fence(Frozen, frozen=True):
    """Our taint's value: [KIND-]EXPIRES[-SINCE] in epoch seconds, or reserved-EXPIRES-OWNER.

    Any installation but the default one adds .INSTALLATION.
    """

    expires: float
    kind: str = ""  # HOLD or RESERVATION if it stays between runs
    since: float | None = None  # when a hold began to wait for the node to empty
    owner: int | None = None  # the `name_number` of a reservation's subject
    installation: int = 0

    @classmethod
    def parse(cls, value: str) -> "Fence":
        """Reads a taint's value. A fence that does not say when it ends has ended."""
        found = _FENCE_VALUE.fullmatch(value)
        if found is None:
            return cls(0)
        expires, kind, last = int(found[2]), found[1] or "", int(found[3]) if found[3] else None
        if kind == RESERVATION:
            return cls(expires, kind, owner=last)
        return cls(expires, kind, last, installation=int(found[4] or 0))

    def __str__(self) -> str:
        numbers = (math.ceil(n) for n in (self.expires, self.since, self.owner) if n is not None)
        value = "-".join([*filter(None, [self.kind]), *map(str, numbers)])
        return f"{value}.{self.installation}" if self.installation else value

    def is_foreign(self, installation: int, now: float) -> bool:
        """Whether another installation still counts on it. A reservation belongs to none."""
        return self.kind != RESERVATION and self.installation != installation and self.expires > now

    def holds_at(self, now: float) -> bool:
        return bool(self.kind) and self.expires > now


def name_number(subject: str) -> int:
    """A number that stands for a name where there is no space for it, as in a taint."""
    return zlib.crc32(subject.encode())


class Node(Frozen, frozen=True):
    name: str
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS
    allocatable: Resources = NO_RESOURCES
    capacity: Resources = NO_RESOURCES
    taints: tuple[Taint, ...] = ()  # without our fence
    fence: Fence | None = None
    unschedulable: bool = False
    ready: bool = True
    terminating: bool = False
    closing: bool = False  # a condition says that it is being drained or is due for maintenance
    problem: str = ""  # a condition that reports one, such as "KernelDeadlock is True"
    created: float = 0
    images: Resources = NO_RESOURCES  # bytes by image name
    volume_limits: Resources = NO_RESOURCES  # attachable volumes by CSI driver, from the CSINode
    csi_drivers: frozenset[str] | None = None  # none if it has no CSINode

    @property
    def leaving(self) -> bool:
        """Whether an autoscaler or the cloud is removing it, or is likely to."""
        return self.terminating or self.closing or any(t.key in LEAVING_TAINTS for t in self.taints)


class NodeLease(Frozen, frozen=True):
    name: str  # the node's
    renewed: float
    seconds: int
