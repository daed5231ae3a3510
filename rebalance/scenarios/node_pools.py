"""Node pools: the nodes that are bought and given back as one kind."""

from collections import Counter, defaultdict

import numpy as np

from rebalance.model.base import CPU, MEMORY
from rebalance.model.conventions.platforms import POOL_LABELS
from rebalance.model.conventions.well_known import CONTROL_PLANE_LABELS
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.nodes import Node
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.placement.arrays import Mask
from rebalance.policy.schema import Policy

_GIB = 2**30


def node_pools(snapshot: Snapshot, policy: Policy) -> dict[str, list[int]]:
    """The positions of each pool's nodes, with the largest pool first."""
    pools, devices = defaultdict(list), Counter[str]()
    for each in snapshot.resource_slices:
        devices[each.node] += len(each.devices)
    for position, node in enumerate(snapshot.nodes):
        pools[_pool_of(node, devices[node.name], policy)].append(position)
    return dict(sorted(pools.items(), key=lambda item: (-len(item[1]), item[0])))


def has_accelerators(snapshot: Snapshot, policy: Policy) -> Mask:
    """The nodes with GPUs, or with devices of any DRA driver."""
    published, also = {each.node for each in snapshot.resource_slices}, policy.gpus.resources
    found = (
        node.name in published or any(n and is_gpu(r, also) for r, n in node.allocatable.items())
        for node in snapshot.nodes
    )
    return np.fromiter(found, np.bool_)


def of_control_plane(snapshot: Snapshot) -> Mask:
    found = (any(key in node.labels for key in CONTROL_PLANE_LABELS) for node in snapshot.nodes)
    return np.fromiter(found, np.bool_)


def _pool_of(node: Node, devices: int, policy: Policy) -> str:
    """The label that names its pool. Without one, the nodes of one size are a pool."""
    if key := next((each for each in POOL_LABELS if each in node.labels), ""):
        return f"{key}={node.labels[key]}"
    size = node.capacity or node.allocatable
    gpus = sum(n for name, n in size.items() if is_gpu(name, policy.gpus.resources))
    model = gpu_model(node, policy.gpus.model_labels)
    parts = [f"{gpus} {model}" if model and gpus else counted(gpus, "GPU")] if gpus else []
    parts += [counted(devices, "device")] if devices else []
    cores, memory = round(size.get(CPU, 0) / 1000), round(size.get(MEMORY, 0) / _GIB)
    return ", ".join([*parts, counted(cores, "core"), f"{memory} GiB"])
