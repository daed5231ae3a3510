"""What a plan is asked for. Other layers read its traits, and test its type only to word it."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rebalance.model.nodes import HOLD, Fence, name_number
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selector_syntax import parse_selector
from rebalance.plan.node_selection import selected_nodes
from rebalance.snapshot.manifests import Manifest, from_document, read_manifests


@dataclass(frozen=True)
class Request:
    """Each subclass takes the fields that it needs as arguments, and leaves the others empty."""

    # This one goal takes the place of the policy's goals.
    goal: ClassVar[str] = ""
    # A part of the plan is of no use, so every move must keep a place for all the later ones.
    is_all_or_nothing: ClassVar[bool] = False
    # The victims have to go, even if they are unready, cooling down, or less evenly spread after.
    is_mandatory: ClassVar[bool] = False
    # The pods to serve do not exist yet, so their room is reserved, and waiting pods go first.
    is_for_later: ClassVar[bool] = False
    # A fix is worth as much if a pod like the served one takes its room.
    accepts_rivals: ClassVar[bool] = True

    subject: str = field(default="", init=False)  # namespace/name of what is to be served
    cordons: tuple[str, ...] = field(default=(), init=False)  # nodes that are closed and emptied
    leave: tuple[str, ...] = field(default=(), init=False)  # selectors of pods that never move
    manifests: tuple[Manifest, ...] = field(default=(), init=False)
    hold_seconds: int = field(default=0, init=False)  # for which the served pods' room is reserved

    def covers(self, names: Collection[str]) -> bool:
        """Whether the request asks for a finding that goes by these names."""
        return not self.subject or self.subject in names

    def cutoff(self, deadline: float) -> float:
        """When to give up even a step that has begun. Only manifests bring pods without measure."""
        return deadline if self.manifests else math.inf

    def replaces(self, fence: Fence) -> bool:
        """Whether the holds of a plan for this request take the place of this earlier one."""
        return False

    def leaves(self, pod: Pod) -> bool:
        """Whether the pod must stay where it is, on whatever node."""
        return any(parse_selector(each).matches(pod.labels) for each in self.leave)

    def resolved(self, snapshot: Snapshot) -> "Request":
        """The same request, with the names of what it selects in this snapshot."""
        return self

    def renamed(self, rename: Callable[[str], str]) -> "Request":
        """The same request, for a redacted snapshot."""
        return self


@dataclass(frozen=True)
class PolicyRequest(Request):
    """Improve every goal of the policy."""

    def replaces(self, fence: Fence) -> bool:
        return fence.kind == HOLD


@dataclass(frozen=True)
class ServeRequest(Request):
    """Start one waiting pod or workload."""

    goal = "pending"
    accepts_rivals = False

    subject: str = field()

    def renamed(self, rename: Callable[[str], str]) -> Request:
        return ServeRequest(rename(self.subject))


@dataclass(frozen=True)
class ReserveRequest(Request):
    """Make room for all the pods of some manifests, and reserve it."""

    goal = "pending"
    is_for_later = True
    accepts_rivals = False
    _latest: ClassVar[tuple[Manifest, ...]] = ()  # those of the last such request that was made

    manifests: tuple[Manifest, ...] = field()
    hold_seconds: int = 0

    @classmethod
    def read(cls, path: str, hold_seconds: int = 0) -> "ReserveRequest":
        return cls(tuple(read_manifests(path)), hold_seconds)

    @classmethod
    def of_documents(
        cls, documents: tuple[dict[str, Any], ...], hold_seconds: int
    ) -> "ReserveRequest":
        """The request that a plan stores. A plan is often asked for it, and reading is slow."""
        latest = cls._latest
        is_read = tuple(each.document for each in latest) == documents
        return cls(latest if is_read else tuple(map(from_document, documents)), hold_seconds)

    def __post_init__(self) -> None:
        ReserveRequest._latest = self.manifests
        keys = (each.key for each in self.manifests if each.makes_pods)
        object.__setattr__(self, "subject", ", ".join(keys))

    def replaces(self, fence: Fence) -> bool:
        return fence.owner == name_number(self.subject)


@dataclass(frozen=True)
class DrainRequest(Request):
    """Cordon some nodes, and move every pod off them."""

    goal = "drain"
    is_all_or_nothing = True
    is_mandatory = True

    cordons: tuple[str, ...] = field()
    leave: tuple[str, ...] = ()
    node_selectors: tuple[str, ...] = ()  # in the place of `cordons`, until a plan is made

    def resolved(self, snapshot: Snapshot) -> Request:
        if not self.node_selectors:
            return self
        return DrainRequest(selected_nodes(snapshot.nodes, self.node_selectors), self.leave)


POLICY_GOALS = PolicyRequest()
