"""What is left of a drain."""

from collections.abc import Collection

from rebalance.controllers.owners import belongs_to_node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot


def residents(snapshot: Snapshot, nodes: Collection[str]) -> list[Pod]:
    """The pods on these nodes, finished ones too, but for the nodes' own and the drain's own."""
    pods = (pod for pod in snapshot.pods if pod.node in nodes)
    return [pod for pod in pods if not (belongs_to_node(pod) or pod.ends_with_run)]


def pods_left(snapshot: Snapshot, nodes: Collection[str]) -> list[str]:
    """A terminating pod counts, since a reboot would still cut it short."""
    return [pod.key for pod in residents(snapshot, nodes) if not pod.finished]


def is_drained(snapshot: Snapshot, nodes: Collection[str]) -> bool:
    are_closed = all(node.unschedulable for node in snapshot.nodes if node.name in nodes)
    return are_closed and not pods_left(snapshot, nodes)
