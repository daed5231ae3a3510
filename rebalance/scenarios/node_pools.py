"""Node pools: the nodes that are bought and given back as one kind."""

from collections import defaultdict
from collections.abc import Sequence

from rebalance.model.base import CPU, MEMORY
from rebalance.model.conventions.platforms import POOL_LABELS
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.nodes import Node
from rebalance.model.values.wording import counted
from rebalance.policy.schema import Policy

_GIB = 2**30


def node_pools(nodes: Sequence[Node], policy: Policy) -> dict[str, list[int]]:
    """The positions of each pool's nodes, with the largest pool first."""
    pools = defaultdict(list)
    for position, node in enumerate(nodes):
        pools[pool_of(node, policy)].append(position)
    return dict(sorted(pools.items(), key=lambda item: (-len(item[1]), item[0])))


def pool_of(node: Node, policy: Policy) -> str:
    """The label that names its pool. Without one, the nodes of one size are a pool."""
    if key := next((each for each in POOL_LABELS if each in node.labels), ""):
        return f"{key}={node.labels[key]}"
    size = node.capacity or node.allocatable
    gpus = sum(n for name, n in size.items() if is_gpu(name, policy.gpus.resources))
    model = gpu_model(node, policy.gpus.model_labels)
    parts = [f"{gpus} {model}" if model and gpus else counted(gpus, "GPU")] if gpus else []
    cores, memory = round(size.get(CPU, 0) / 1000), round(size.get(MEMORY, 0) / _GIB)
    return ", ".join([*parts, counted(cores, "core"), f"{memory} GiB"])
