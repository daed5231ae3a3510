"""What is left of a drain."""

from rebalance.controllers.owners import belongs_to_node
from rebalance.goals.drain import stays
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.plan.request import Request


def residents(snapshot: Snapshot, request: Request) -> list[Pod]:
    """The pods on its nodes, finished ones too, but for those that stay and the drain's own."""
    pods = _on_nodes(snapshot, request)
    return [pod for pod in pods if not (stays(request, pod) or pod.ends_with_run)]


def pods_to_go(snapshot: Snapshot, request: Request) -> list[str]:
    """A terminating pod counts, since a reboot would still cut it short."""
    return [pod.key for pod in residents(snapshot, request) if not pod.finished]


def pods_left(snapshot: Snapshot, request: Request) -> tuple[str, ...]:
    """The pods that stay on its nodes only because the request leaves them."""
    pods = (pod for pod in _on_nodes(snapshot, request) if request.leaves(pod))
    return tuple(pod.key for pod in pods if not (pod.finished or belongs_to_node(pod)))


def is_drained(snapshot: Snapshot, request: Request) -> bool:
    are_closed = all(n.unschedulable for n in snapshot.nodes if n.name in request.cordons)
    return are_closed and not pods_to_go(snapshot, request)


def _on_nodes(snapshot: Snapshot, request: Request) -> list[Pod]:
    nodes = set(request.cordons)
    return [pod for pod in snapshot.pods if pod.node in nodes] if nodes else []
