"""The goal of a request that names nodes to empty. No policy can turn it on."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from rebalance.controllers.owners import belongs_to_node, is_replaced_at_once
from rebalance.goals.findings import Evacuation
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.placement.arrays import Counts, Mask
from rebalance.plan.request import Request
from rebalance.plan.timing import ready_timeout
from rebalance.policy.schema import Guards

DEAD_NODE_REMEDY = (
    "bring the node back, or switch it off and taint it with "
    "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
)


class Drain(Goal[GoalSettings]):
    """The measure is the number of those nodes on which some pod has yet to be evicted."""

    name = "drain"
    rank = 0
    gains = "empty {} more nodes"
    in_policy = False
    restarts_gangs = True
    takes_last_resorts = True

    def figures(self) -> dict[str, int]:
        return {"Nodes to empty": len(self._occupied(self.request.cordons))}

    def measure(self, pods: Collection[Pod]) -> Measures:
        nodes = {pod.node for pod in pods}.intersection(self.request.cordons)
        return {self.name: len(self._occupied(nodes))}

    def findings(self) -> Iterator[Evacuation]:
        for node, pods in self._occupied(self.request.cordons).items():
            yield Evacuation.emptying(node, f"runs {counted(len(pods), 'pod')}", pods)

    def departure_cost(self, pod: Pod) -> Costs:
        residents = self._residents(pod.node) if pod.node in self.request.cordons else ()
        is_last = len(residents) == 1
        return {self.name: np.array([-is_last], np.int64)}

    def node_classes(self, pod: Pod) -> Iterator[Counts | Mask]:
        yield self.placement.mask(self.request.cordons)

    def forbidden_nodes(self, victim: Pod) -> Iterator[tuple[Mask, str]]:
        yield self.placement.mask(self.request.cordons), "which is to be emptied too"

    def blockers(self) -> Iterator[Blocker]:
        """Blockers for the pods that may never end. They do not keep the others from moving."""
        placement, now = self.placement, self.placement.snapshot.taken_at
        for position in placement.mask(self.request.cordons).nonzero()[0].tolist():
            node = placement.nodes[position]
            for pod in placement.pods_on(position):
                is_late = pod.terminating and now >= stuck_at(pod, node, self.policy.guards)
                if (is_late or not node.ready) and not stays(self.request, pod):
                    yield stuck(pod, node)

    def _occupied(self, nodes: Iterable[str]) -> dict[str, list[Pod]]:
        known = (node for node in nodes if node in self.placement.index)
        return {node: pods for node in known if (pods := self._residents(node))}

    def _residents(self, node: str) -> list[Pod]:
        placement, position = self.placement, self.placement.index[node]
        pods = (pod for pod in placement.pods_on(position) if not stays(self.request, pod))
        return [p for p in pods if is_to_move(placement.snapshot, p, placement.nodes[position])]


def stays(request: Request, pod: Pod) -> bool:
    """Whether a drain neither moves the pod nor waits for it."""
    return belongs_to_node(pod) or request.leaves(pod)


def is_to_move(snapshot: Snapshot, pod: Pod, node: Node) -> bool:
    """Whether a pod that has to go can be evicted.

    No pod ends on a node that is not Ready, so one whose replacement waits for that cannot.
    """
    can_be_replaced = node.ready or is_replaced_at_once(snapshot, pod)
    return pod.active and can_be_replaced and not pod.ends_with_run


def stuck_at(pod: Pod, node: Node, guards: Guards) -> float:
    """When a drain stops waiting for a terminating pod."""
    return pod.grace_ends + (ready_timeout(guards) if node.ready else 0)


def stuck(pod: Pod, node: Node) -> Blocker:
    if node.ready:
        message = f"it is still terminating on {node.name}, long after its grace period"
        return blocker(Code.VICTIM_STUCK, pod.key, message)
    message = f"{node.name} is not Ready, so no kubelet confirms that this pod has ended"
    return blocker(Code.VICTIM_STUCK, pod.key, message, DEAD_NODE_REMEDY)
