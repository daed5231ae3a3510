"""What is left of a drain."""

from collections.abc import Collection

from rebalance.model.snapshot import Snapshot
from rebalance.scheduler.controllers import belongs_to_node


def pods_left(snapshot: Snapshot, nodes: Collection[str]) -> list[str]:
    return [
        pod.key
        for pod in snapshot.pods
        if pod.node in nodes and pod.active and not belongs_to_node(pod)
    ]
