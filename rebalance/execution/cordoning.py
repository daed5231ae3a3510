"""The first step of a drain."""

from collections.abc import Sequence

from rebalance.cluster import cordons
from rebalance.execution.context import RunContext
from rebalance.model.nodes import CORDON

_TAINT_SECONDS = 2  # for the node controller to follow, as the plan expects


def cordon_nodes(context: RunContext, names: Sequence[str]) -> None:
    """Waits until the watch shows it, the best sign that the scheduler knows too."""

    def still_open() -> list[str]:
        nodes = context.cache.nodes
        return [name for name in names if name in nodes and not nodes[name].unschedulable]

    def are_tainted() -> bool:
        return all(CORDON in node.taints for node in map(context.cache.nodes.get, names) if node)

    if nodes := still_open():
        context.journal.write("cordon", f"cordoning {', '.join(nodes)}", nodes=nodes)
        for name in nodes:
            cordons.cordon(context.api, name)
        context.waiter.wait(lambda: not still_open())
        context.waiter.linger(are_tainted, _TAINT_SECONDS)
