"""The kinds of thing that a goal can ask of the solver."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rebalance.model.base import Resources
from rebalance.model.pods import Pod
from rebalance.model.values.selectors import Selector
from rebalance.placement.arrays import Counts, Mask


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    subject: str  # namespace/name of a pod or workload, or a node's name
    problem: str  # completes "<subject> ...", such as "has 3 pods out of place"
    remedy: str  # a fix's summary; {source} and {clears} are filled in
    tier: int = 0  # a goal's findings are solved a tier at a time, the lowest first
    names: frozenset[str] = frozenset()  # what a request may call it

    @property
    def topic(self) -> Hashable:
        """A key that is equal for findings whose fixes fail for the same reasons."""
        return self.subject


@dataclass(frozen=True, eq=False)
class Need:
    """Room for `count` pods, each on one of `nodes`."""

    requests: Resources
    nodes: Mask
    count: int = 1
    alone: bool = False  # no two of them on one node
    together: str = ""  # a topology key, if all of them must be in one of its domains

    @cached_property
    def key(self) -> Hashable:
        """A value that is equal for needs whose pods could take each other's room."""
        group = (self.together, self.count) if self.together else None
        return self.requests, self.alone, group, np.packbits(self.nodes).tobytes()


@dataclass(frozen=True, kw_only=True, eq=False)
class RoomWanted(Finding):
    """Make room for all of `needs`. Without `pods` it is a slot, wanted many times."""

    needs: tuple[Need, ...]
    pods: tuple[Pod, ...] = ()  # the waiting pods that the room is for
    queue: str = ""  # their ClusterQueue
    overdue: bool = False  # the first such that can be served goes before the rest of its tier
    keeps: tuple[Need, ...] = ()  # shapes whose present slots must stay; a slot's own is last
    most_victims: int | None = None  # for each slot
    most_slots: int | None = None  # that are still wanted

    @cached_property
    def topic(self) -> Hashable:
        asked = tuple((need.requests, need.count) for need in self.needs)
        return self.tier, frozenset(pod.spec for pod in self.pods), asked

    @cached_property
    def kind(self) -> Hashable:
        """A key that is equal for findings that ask for the same room."""
        return tuple((need.key, need.count) for need in self.needs)


@dataclass(frozen=True, kw_only=True, eq=False)
class DevicesWanted(RoomWanted):
    """Room for waiting pods to which it matters which devices are freed, not only how many."""

    @cached_property
    def kind(self) -> Hashable:
        return tuple((pod.namespace, pod.spec) for pod in self.pods)


@dataclass(frozen=True, kw_only=True, eq=False)
class Skew(Finding):
    """Even out the pods that match `selector` over the domains."""

    namespace: str
    selector: Selector
    topology_key: str
    pods: tuple[Pod, ...]  # all that are counted
    domain_of: Counts  # for each node; -1 where pods are not counted
    counts: Mapping[int, int]  # pods by domain, without the empty domains
    domains: int  # how many there are, empty ones included
    max_skew: int
    capped: bool  # there are too few domains, so each may have `max_skew` pods and no more
    excess: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Evacuation(Finding):
    """Move pods off where they are, to wherever the goal's costs say is better."""

    relief: Mapping[Pod, int]  # the most that moving each pod takes off `excess`
    excess: int = 1
    empties: str = ""  # if a node is named, all the pods must go and none may arrive there

    @classmethod
    def emptying(cls, node: str, problem: str, pods: Iterable[Pod]) -> "Evacuation":
        remedy, relief = f"empty {node}", dict.fromkeys(pods, 1)
        return cls(subject=node, problem=problem, remedy=remedy, relief=relief, empties=node)
