"""The `packing` goal: empty lightly used nodes, whole or not at all."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import cast

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from rebalance.controllers.owners import belongs_to_node
from rebalance.controllers.replacement import PredictedPod
from rebalance.goals.findings import Evacuation
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.goals.registry import settings_of
from rebalance.goals.utilization.load import Load, LoadSettings
from rebalance.goals.utilization.node_utilization import NodeUtilization, pool_of
from rebalance.model.base import CPU, MEMORY
from rebalance.model.gpus.resources import is_gpu
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.selector_syntax import parse_selector
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.policy.decoding import PolicyError
from rebalance.policy.schema import Policy
from rebalance.policy.values import Percentages, Positive, SelectorText
from rebalance.scheduler.framework import Scheduler


class PackingSettings(GoalSettings, frozen=True):
    low: Percentages = field(default_factory=lambda: {CPU: 20.0, MEMORY: 20.0})
    min_underused_nodes: Positive = 1
    only_requesting: bool = False  # a node is empty once no pod on it requests what `low` names
    node_labels: SelectorText = ""

    def check(self, policy: Policy) -> None:
        """Refuses a sure overlap with `load`. A possible one is looked for later, on the nodes."""
        if Load.name in policy.goals:
            other = cast(LoadSettings, settings_of(policy, Load.name)).node_labels
            own = {*parse_selector(self.node_labels).requirements}
            theirs = {*parse_selector(other).requirements}
            if own <= theirs or theirs <= own:
                raise _overlap("the same nodes")


class _Residents:
    """How many pods keep each node in use, and how many of those no controller would recreate."""

    def __init__(
        self, placement: Placement, utilization: NodeUtilization, only_requesting: bool
    ) -> None:
        self._utilization = utilization if only_requesting else None
        self.count: Counts = np.zeros(len(placement.nodes), np.int64)
        self.bare: Counts = np.zeros_like(self.count)
        placement.watch(self._change)

    def includes(self, pod: Pod) -> bool:
        if pod.leaving or belongs_to_node(pod):
            return False
        return self._utilization is None or any(self._utilization.amounts(pod))

    def _change(self, pod: Pod, position: int, sign: int) -> None:
        if self.includes(pod):
            self.count[position] += sign
            self.bare[position] += sign * (pod.owner is None)


class PackingGoal(Goal[PackingSettings]):
    """The measure is the number of nodes in use."""

    name = "packing"
    rank = 72
    settings_type = PackingSettings
    gains = "empty {} more nodes"

    def __init__(self, scheduler: Scheduler, policy: Policy, settings: PackingSettings) -> None:
        super().__init__(scheduler, policy, settings)
        self._pool = pool_of(self.placement, settings.node_labels)
        if Load.name in policy.goals:
            labels = cast(LoadSettings, settings_of(policy, Load.name)).node_labels
            if (both := np.flatnonzero(self._pool & pool_of(self.placement, labels))).size:
                raise _overlap(f"node {self.placement.nodes[both[0]].name}")

    def figures(self) -> dict[str, int]:
        return {"Nodes in use": int(self._in_use().sum())}

    def findings(self) -> Iterator[Evacuation]:
        """The light nodes, starting with the one that has the fewest pods to evict."""
        light = self._light()
        if light.sum() < self.settings.min_underused_nodes or self._in_use().sum() < 2:
            return
        residents, fullness = self._residents, self._fullness()
        found = np.flatnonzero(light & self._in_use()).tolist()
        for position in sorted(found, key=lambda each: (residents.count[each], fullness[each])):
            node = self.placement.nodes[position].name
            pods = filter(residents.includes, self.placement.pods_on(position))
            yield Evacuation.emptying(node, f"is only {fullness[position]:.0%} used", pods)

    def measure(self, pods: Collection[Pod]) -> Measures:
        return {self.name: int(self._in_use().sum())}

    def node_classes(self, pod: Pod) -> Iterator[Mask]:
        yield self._pool & ~self._in_use()

    def arrival_cost(self, pod: Pod) -> Costs:
        if not self._residents.includes(pod):
            return {}
        return {self.name: (self._pool & ~self._in_use()).astype(np.int64)}

    def forbidden_nodes(self, victim: Pod) -> Iterator[tuple[Mask, str]]:
        yield ~self._pool, "which is not among the nodes that `packing` packs"
        yield self._pool & ~self._in_use(), "which is empty"
        # With more light nodes than fences, any node in use must do.
        fences = self.policy.guards.max_fences * (self.policy.steering == "fence")
        made = self.replacements.of(victim)
        if isinstance(made, PredictedPod) and self._light().sum() <= fences:
            yield self._next_to_empty(victim, made.pod), "which is to be emptied too"

    def _next_to_empty(self, victim: Pod, replacement: Pod) -> Mask:
        """The nodes from which a replacement would be evicted again.

        That is every light node, unless the busier ones lack room for all the source's pods. Then
        the light node that is hardest to empty stays, to take them.
        """
        source, light = self.placement.index[victim.node], self._light()
        spots = self.scheduler.feasible(replacement) & self._in_use()
        spots[source] = False
        leaving: Counter[str] = Counter()
        for pod in filter(self._residents.includes, self.placement.pods_on(source)):
            leaving.update(requests(pod))
        if not (spots & ~light & (self.placement.slots(leaving) > 0)).any():
            worth = np.where(spots & light, self._fullness() + (self._residents.bare > 0), -1)
            light[len(worth) - 1 - int(np.argmax(worth[::-1]))] = False
        return light

    def _in_use(self) -> Mask:
        return self._pool & (self._residents.count > 0)

    def _light(self) -> Mask:
        light: Mask = self._judged & (self._utilization.now <= self._floor).all(axis=0)
        return light

    def _fullness(self) -> NDArray[np.float64]:
        shares = self._utilization.now / np.maximum(self._utilization.allocatable, 1)
        return cast(NDArray[np.float64], shares.max(axis=0))

    @cached_property
    def _utilization(self) -> NodeUtilization:
        return NodeUtilization(self.placement, sorted(self.settings.low))

    @cached_property
    def _judged(self) -> Mask:
        """The nodes that `low` speaks of. Having none of a resource is not using little of it."""
        named, also = self.settings.low.keys(), self.policy.gpus.resources

        def is_judged(node: Node) -> bool:
            offered = {name for name, amount in node.allocatable.items() if amount}
            devices = {name for name in offered if is_gpu(name, also) or _is_like(name, named)}
            other_devices = devices and any("/" in n for n in named) and devices.isdisjoint(named)
            return not (offered.isdisjoint(named) or other_devices)

        return self._pool & np.array(list(map(is_judged, self.placement.nodes)), np.bool_)

    @cached_property
    def _floor(self) -> Counts:
        utilization = self._utilization
        return utilization.limit([self.settings.low[name] for name in utilization.resources])

    @cached_property
    def _residents(self) -> _Residents:
        return _Residents(self.placement, self._utilization, self.settings.only_requesting)


def _overlap(nodes: str) -> PolicyError:
    cause = f"it pulls against goals.load, and both cover {nodes}: give each its own nodeLabels"
    return PolicyError(("goals", "packing"), cause)


def _is_like(resource: str, named: Iterable[str]) -> bool:
    """Whether it is of the same vendor as one of the named, as nvidia.com/h100 and /a100 are."""
    vendor, slash, _ = resource.partition("/")
    return bool(slash) and any(each.startswith(f"{vendor}/") for each in named)
