"""The `taints` goal: no pod on a node with a taint that it does not tolerate."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated

import numpy as np

from rebalance.goals.goal import Costs, GoalSettings
from rebalance.goals.per_pod.base import PerPodGoal, passes
from rebalance.model.nodes import PREFER_NO_SCHEDULE, Taint
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.policy.values import Contains
from rebalance.scheduler.node_rules import tolerated


class TaintsSettings(GoalSettings, frozen=True):
    include_prefer_no_schedule: bool = False
    included: tuple[Annotated[str, Contains.TAINT], ...] = ()  # key or key=value; none: every taint
    excluded: tuple[Annotated[str, Contains.TAINT], ...] = ()

    def __post_init__(self) -> None:
        if self.included and self.excluded:
            raise ValueError("give `included` or `excluded`, not both")


class Taints(PerPodGoal[TaintsSettings]):
    name = "taints"
    rank = 14
    settings_type = TaintsSettings
    gains = "move {} more pods off tainted nodes"
    has_fixed_costs = True
    names_source = True
    label = "Pods on tainted nodes"
    remedy = "move {subject} off the tainted {{source}}"

    def candidates(self) -> Iterator[Pod]:
        for position in {each for nodes in self._tainted.values() for each in nodes}:
            yield from self.placement.pods_on(position)

    def violation(self, pod: Pod) -> int:
        return int(self._untolerated(pod) is not None)

    def problem_of(self, pod: Pod) -> str:
        taint = self._untolerated(pod)
        return f"that the taint {taint.key if taint else ''} would keep off {pod.node}"

    def node_classes(self, pod: Pod) -> Iterator[Mask]:
        yield self._tainted_against(pod)

    def arrival_cost(self, pod: Pod) -> Costs:
        return {self.name: self._tainted_against(pod).astype(np.int64)}

    def _tainted_against(self, pod: Pod) -> Mask:
        mask = self.placement.nowhere()
        for taint, nodes in self._tainted.items():
            mask[nodes] |= not tolerated(pod.spec.tolerations, taint)
        return mask

    def _untolerated(self, pod: Pod) -> Taint | None:
        node = self.placement.nodes[self.placement.index[pod.node]]
        counted = (taint for taint in node.taints if node.ready and taint in self._tainted)
        return next((each for each in counted if not tolerated(pod.spec.tolerations, each)), None)

    @cached_property
    def _tainted(self) -> dict[Taint, list[int]]:
        """A node that is not Ready is left to Kubernetes, as is a NoExecute taint."""
        tainted = defaultdict(list)
        for position, node in enumerate(self.placement.nodes):
            for taint in node.taints:
                if node.ready and self._counts(taint):
                    tainted[taint].append(position)
        return dict(tainted)

    def _counts(self, taint: Taint) -> bool:
        settings, names = self.settings, {taint.key, f"{taint.key}={taint.value}"}
        soft = taint.effect == PREFER_NO_SCHEDULE and settings.include_prefer_no_schedule
        included = passes(settings.included, names)
        hard = taint.effect == "NoSchedule"
        return (hard or soft) and included and names.isdisjoint(settings.excluded)
