"""The `nodeAffinity` goal: pods on nodes that their node selector and node affinity ask for."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import lru_cache

import numpy as np

from rebalance.goals.goal import Costs, GoalSettings, Measures, at_node
from rebalance.goals.per_pod.base import PerPodGoal
from rebalance.model.pods import Pod, PodSpec
from rebalance.placement.arrays import CACHED_ARRAYS, Counts
from rebalance.policy.schema import Policy
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.node_rules import NodeRules

_REQUIRED, _PREFERRED = "required", "preferred"


class NodeAffinitySettings(GoalSettings, frozen=True):
    required: bool = True  # with the node selector
    preferred: bool = False

    def __post_init__(self) -> None:
        if not (self.required or self.preferred):
            raise ValueError("`required` or `preferred` must be true")


class NodeAffinity(PerPodGoal[NodeAffinitySettings]):
    name = "nodeAffinity"
    rank = 25
    settings_type = NodeAffinitySettings
    gains = "make {} more moves to nodes that pods ask for"
    has_fixed_costs = True
    names_source = True
    label = "Pods off the nodes that they ask for"
    remedy = "move {subject} from {{source}} to a node that it asks for"

    def __init__(
        self, scheduler: Scheduler, policy: Policy, settings: NodeAffinitySettings
    ) -> None:
        super().__init__(scheduler, policy, settings)
        self._unmet = lru_cache(CACHED_ARRAYS)(self._find_unmet)

    def candidates(self) -> Iterator[Pod]:
        for pod in self.placement.pods():
            if pod.spec.node_selector or pod.spec.required_nodes or pod.spec.preferred_nodes:
                yield pod

    def violation(self, pod: Pod) -> int:
        source = self.placement.index[pod.node]
        for cost in self._unmet(pod.spec).values():  # the required part comes first
            if amount := int(cost[source]):
                return amount
        return 0

    def problem_of(self, pod: Pod) -> str:
        if self.measure([pod]).get(_REQUIRED):
            return f"whose required node labels {pod.node} lacks"
        return f"that would prefer another node to {pod.node}"

    def measure(self, pods: Collection[Pod]) -> Measures:
        total: Counter[Hashable] = Counter()
        for pod in self.present(pods):
            node = self.placement.index[pod.node]
            total.update({part: int(each[node]) for part, each in self._unmet(pod.spec).items()})
        return total

    def improvement(self, change: Measures) -> int:
        return -(change.get(_REQUIRED) or change.get(_PREFERRED, 0))

    def node_classes(self, pod: Pod) -> Iterable[Counts]:
        return self._unmet(pod.spec).values()

    def arrival_cost(self, pod: Pod) -> Costs:
        return self._unmet(pod.spec)

    def departure_cost(self, pod: Pod) -> Costs:
        source = self.placement.index[pod.node]
        return {part: -at_node(cost, source) for part, cost in self._unmet(pod.spec).items()}

    def order(self, costs: Costs) -> list[Counts]:
        return [costs.get(part, np.zeros(1, np.int64)) for part in (_REQUIRED, _PREFERRED)]

    def _find_unmet(self, spec: PodSpec) -> Costs:
        rules = self.placement.shared(NodeRules)
        selected = rules.selected(spec)
        costs: dict[Hashable, Counts] = {}
        if self.settings.required and not selected.all():
            costs[_REQUIRED] = (~selected).astype(np.int64)
        if self.settings.preferred and spec.preferred_nodes:
            # A node costs as many as there are better scores among the nodes open to the pod.
            scores = rules.preference(spec.preferred_nodes)
            better = np.unique(scores[selected & rules.tolerable(spec.tolerations)])
            costs[_PREFERRED] = len(better) - np.searchsorted(better, scores, side="right")
        return costs
