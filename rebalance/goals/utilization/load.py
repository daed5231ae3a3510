"""The `load` goal: take pods off overloaded nodes, while underused nodes have room for them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np
from msgspec import field

from rebalance.controllers.owners import belongs_to_node
from rebalance.controllers.replacement import PredictedPod
from rebalance.goals.findings import Evacuation
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures, Needs
from rebalance.goals.utilization.node_utilization import (
    QUERY,
    Amounts,
    MeasuredUtilization,
    NodeUtilization,
    pool_of,
)
from rebalance.model.base import CPU, MEMORY, PODS
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask
from rebalance.policy.values import Percentages, Positive, SelectorText
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key

_MEASURABLE = {"metrics": {CPU, MEMORY, PODS}, "prometheus": {QUERY}}


class LoadSettings(GoalSettings, frozen=True):
    low: Percentages = field(default_factory=lambda: {CPU: 20.0, MEMORY: 20.0})
    high: Percentages = field(default_factory=lambda: {CPU: 70.0, MEMORY: 70.0})
    deviation: bool = False  # `low` and `high` are points below and above the pool's overall load
    min_underused_nodes: Positive = 1
    max_evictions_per_node: Positive | None = None
    source: Literal["requests", "metrics", "prometheus"] = "requests"
    query: str = ""  # gives each node's load, from 0 to 1
    node_labels: SelectorText = ""

    def __post_init__(self) -> None:
        if self.low.keys() != self.high.keys():
            raise ValueError("`low` and `high` must name the same resources")
        if not self.deviation and any(self.low[name] > self.high[name] for name in self.low):
            raise ValueError("`low` must not be above `high`")
        if (self.source == "prometheus") != bool(self.query):
            raise ValueError("`query` and `source: prometheus` go together")
        allowed = _MEASURABLE.get(self.source, self.low.keys() - {QUERY})
        if unmeasured := sorted(self.low.keys() - allowed):
            hint = f"; its one key is `{QUERY}`" if self.query else ""
            raise ValueError(f"source {self.source} does not measure {unmeasured[0]}{hint}")

    def needs(self) -> Needs:
        return Needs() if self.source == "requests" else Needs(usage=self.source, query=self.query)


class Load(Goal[LoadSettings]):
    """The measure is the load above `high`, summed over nodes and resources."""

    name = "load"
    rank = 70
    settings_type = LoadSettings
    gains = "relieve {} more thousandths of a node"

    def figures(self) -> dict[str, int]:
        overload = self._overload(self._utilization.now)
        return {
            "Overloaded nodes": int(np.count_nonzero(overload)),
            "Overload, in thousandths of a node": int(overload.sum()),
        }

    def findings(self) -> Iterator[Evacuation]:
        return (found for found in self._overloaded() if found.relief)

    def blockers(self) -> Iterator[Blocker]:
        if not self._utilization.known.any():
            message = f"the snapshot has no usage from {self.settings.source}"
            yield blocker(Code.NO_USAGE, "nodes", message)
        underused, wanted = int(self._underused().sum()), self.settings.min_underused_nodes
        for found in self._overloaded():
            if found.relief:
                continue
            why = "none of its pods fits an underused node without overloading it"
            if underused < wanted:
                why = f"{underused} nodes are underused, and minUnderusedNodes is {wanted}"
            remedy = "add nodes, or raise goals.load.low or goals.load.high"
            yield blocker(Code.NO_SPOT, found.subject, f"it {found.problem}, but {why}", remedy)

    def measure(self, pods: Collection[Pod]) -> Measures:
        return {self.name: int(self._overload(self._utilization.now).sum())}

    def node_classes(self, pod: Pod) -> Iterator[Counts]:
        yield self._added_overload(pod)

    def arrival_cost(self, pod: Pod) -> Costs:
        return {self.name: self._added_overload(pod)}

    def _added_overload(self, pod: Pod) -> Counts:
        now = self._utilization.now
        return self._overload(now + self._utilization.weights([pod])) - self._overload(now)

    def forbidden_nodes(self, victim: Pod) -> Iterator[tuple[Mask, str]]:
        yield ~self._pool, "which is not among the nodes that `load` compares"
        made = self.replacements.of(victim)
        arriving = made.pod if isinstance(made, PredictedPod) else victim
        yield self._too_full(self._utilization.amounts(arriving)), "which it would overload"

    def keeps(self, victim: Pod) -> str:
        # A query does not tell what one pod weighs, so its effect is measured before the next goes.
        most = self.settings.max_evictions_per_node or (1 if self.settings.query else None)
        if most and self._lost(victim.node) >= most:
            return f"{victim.node} has lost as many pods as maxEvictionsPerNode allows, {most}"
        if self.settings.source != "requests" and self._lost_earlier(victim.node):
            return f"the usage of {victim.node} may not show this run's moves yet"
        return ""

    def _overloaded(self) -> Iterator[Evacuation]:
        """The overloaded nodes, worst first, with the pods that an underused node could take."""
        utilization, underused = self._utilization, self._underused()
        if underused.sum() < self.settings.min_underused_nodes:
            underused = np.zeros_like(underused)
        overload = self._overload(utilization.now)
        takes = cache(partial(self._takes, underused))
        for position in np.argsort(-overload, kind="stable")[: np.count_nonzero(overload)].tolist():
            node = self.placement.nodes[position].name
            relief = self._relief(position) if underused.any() else {}
            yield Evacuation(
                subject=node,
                problem=self._problem(position),
                remedy=f"relieve {node}",
                relief={pod: relief[pod] for pod in relief if self._is_offered(pod, takes)},
                excess=int(overload[position]),
            )

    def _relief(self, position: int) -> dict[Pod, int]:
        """What each pod's going would take off the node's overload."""
        utilization, column = self._utilization, slice(position, position + 1)
        pods = [
            pod
            for pod in self.placement.pods_on(position)
            if utilization.is_known(pod) and not (pod.leaving or belongs_to_node(pod))
        ]
        now = utilization.now[:, column]
        without_each = now - utilization.weights(pods)
        eased = self._overload(now, column) - self._overload(without_each, column)
        return {pod: amount for pod, amount in zip(pods, eased.tolist(), strict=True) if amount}

    def _is_offered(self, pod: Pod, takes: Callable[..., bool]) -> bool:
        made = self.replacements.of(pod)
        if isinstance(made, Blocker):
            return True  # so that this is what the plan reports
        return takes(equivalence_key(made.pod), made.overlaps, self._utilization.amounts(made.pod))

    def _takes(self, nodes: Mask, kind: EquivalenceKey, overlaps: bool, amounts: Amounts) -> bool:
        """Whether one of the nodes could take such a pod and stay within `high`."""
        nodes = nodes & ~self._too_full(amounts)
        namespace, labels, spec = kind
        # These filters would count the victim, which by then is terminating or gone.
        ignored = ["PodTopologySpread"]
        ignored += [] if overlaps else ["VolumeRestrictions", "InterPodAffinity"]
        pod = Pod(namespace, "", spec, labels=labels)
        return bool(nodes.any() and (nodes & self.scheduler.feasible(pod, ignored)).any())

    def _problem(self, position: int) -> str:
        now, ceiling = self._utilization.now[:, position], self._limits[1][:, position]
        whole = np.maximum(self._utilization.allocatable[:, position], 1)
        row = int(np.argmax((now - ceiling) / whole))
        load, limit = now[row] / whole[row], ceiling[row] / whole[row]
        return f"is at {load:.0%} of its {self._utilization.resources[row]}, above {limit:.0%}"

    def _overload(self, load: Counts, nodes: slice = slice(None)) -> Counts:
        whole = self._utilization.allocatable[:, nodes]
        above = np.maximum(load - self._limits[1][:, nodes], 0) * (whole > 0)
        thousandths: Counts = (-(-above * 1000 // np.maximum(whole, 1))).sum(axis=0)
        return thousandths * self._pool[nodes]

    def _too_full(self, amounts: Amounts) -> Mask:
        utilization = self._utilization
        load = utilization.now + utilization.unmeasured + np.array(amounts)[:, None]
        too_full: Mask = ((load > self._limits[1]) & (utilization.allocatable > 0)).any(axis=0)
        return too_full

    def _underused(self) -> Mask:
        """A node that was underused at the start may be filled up to `high`."""
        utilization, floor = self._utilization, self._limits[0]
        was_low = (utilization.at_snapshot <= floor).all(axis=0)
        is_low = (utilization.now <= floor).all(axis=0)
        underused: Mask = (was_low | is_low) & self._pool & ~self.placement.cordoned
        return underused

    def _open_to_workloads(self) -> Mask:
        """A node that no pod could move to would only drag the overall load down."""
        rules, nodes = self.placement.shared(NodeRules), self.placement.nowhere()
        pods = self.placement.snapshot.pods
        for tolerations in {pod.spec.tolerations for pod in pods if not belongs_to_node(pod)}:
            nodes |= rules.tolerable(tolerations)
        return nodes

    def _lost_earlier(self, node: str) -> int:
        return sum(move.source == node for move in self.history.made)

    def _lost(self, node: str) -> int:
        pods = self.placement.pods_on(self.placement.index[node])
        had = self._pods_at_snapshot[node] + self._lost_earlier(node)
        return had - sum(not pod.terminating for pod in pods)

    @cached_property
    def _pods_at_snapshot(self) -> Counter[str]:
        pods = self.placement.snapshot.pods
        return Counter(pod.node for pod in pods if pod.active)

    @cached_property
    def _utilization(self) -> NodeUtilization:
        kind = NodeUtilization if self.settings.source == "requests" else MeasuredUtilization
        return kind(self.placement, sorted(self.settings.high))

    @cached_property
    def _pool(self) -> Mask:
        return pool_of(self.placement, self.settings.node_labels) & self._utilization.known

    @cached_property
    def _limits(self) -> tuple[Counts, Counts]:
        """`low` and `high` as amounts. No move within the pool shifts them, so none can swing."""
        utilization, settings = self._utilization, self.settings
        low = np.array([settings.low[name] for name in utilization.resources], np.float64)
        high = np.array([settings.high[name] for name in utilization.resources], np.float64)
        if settings.deviation:
            nodes = self._pool & self._open_to_workloads()
            whole = np.maximum(utilization.allocatable[:, nodes].sum(axis=1), 1)
            overall = 100 * utilization.at_snapshot[:, nodes].sum(axis=1) / whole
            low, high = np.maximum(overall - low, 0), np.minimum(overall + high, 100)
        return utilization.limit(low.tolist()), utilization.limit(high.tolist())
