"""The goal of a request that names nodes to empty. No policy can turn it on."""

from collections.abc import Collection, Iterator

from rebalance.goals.findings import Evacuation
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.model.pods import Pod
from rebalance.model.wording import counted
from rebalance.scheduler.arrays import Counts, Mask
from rebalance.scheduler.controllers import belongs_to_node


class Drain(Goal[GoalSettings]):
    """The measure is the number of those nodes that still run a pod which is not theirs."""

    name = "drain"
    rank = 0
    gains = "empty {} more nodes"
    in_policy = False
    takes_last_resorts = True

    def figures(self) -> dict[str, int]:
        return {"Nodes to empty": len(self._occupied())}

    def measure(self, pods: Collection[Pod]) -> Measures:
        return {self.name: len(self._occupied())}

    def findings(self) -> Iterator[Evacuation]:
        for node, pods in self._occupied().items():
            yield Evacuation(
                subject=node,
                problem=f"runs {counted(len(pods), 'pod')}",
                remedy=f"empty {node}",
                relief=dict.fromkeys(pods, 1),
                empties=node,
            )

    def arrival_cost(self, pod: Pod) -> Costs:
        emptied = set(self.request.nodes_to_empty) - self._occupied().keys()
        return {self.name: self.placement.mask(emptied).astype(int)}

    def node_classes(self, pod: Pod) -> Iterator[Counts | Mask]:
        yield self.placement.mask(self.request.nodes_to_empty)

    def forbidden_nodes(self, victim: Pod) -> Iterator[tuple[Mask, str]]:
        yield self.placement.mask(self.request.nodes_to_empty), "which is to be emptied too"

    def _occupied(self) -> dict[str, list[Pod]]:
        placement = self.placement
        residents = {
            node: [
                pod
                for pod in placement.pods_on(placement.index[node])
                if not (pod.terminating or belongs_to_node(pod))
            ]
            for node in self.request.nodes_to_empty
            if node in placement.index
        }
        return {node: pods for node, pods in residents.items() if pods}
