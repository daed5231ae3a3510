"""Which nodes are in which pool: the GPUs of one resource name and one model."""

from collections import defaultdict
from typing import TypeAlias

import numpy as np

from rebalance.model.gpus.physical import division
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.gpus.sharing import slice_kind
from rebalance.model.nodes import Node
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy

PoolKey: TypeAlias = tuple[str, str]  # the resource and the model


def pool_members(placement: Placement, policy: Policy) -> dict[PoolKey, Mask]:
    members: defaultdict[PoolKey, Mask] = defaultdict(placement.nowhere)
    offered = {resource for node in placement.nodes for resource in node.allocatable}
    offered |= placement.devices.resources.keys() if placement.devices else set()
    for resource in (each for each in offered if is_gpu(each, policy.gpus.resources)):
        for position in np.flatnonzero(placement.allocatable(resource)):
            members[resource, _model(placement.nodes[position], resource, policy)][position] = True
    return {pool: members[pool] for pool in sorted(members)}


def pool_sharing(placement: Placement, resource: str, inside: Mask) -> str:
    """How the pool's GPUs are divided; empty for a pool of whole GPUs."""
    return division(placement.nodes[int(inside.argmax())], resource)


def _model(node: Node, resource: str, policy: Policy) -> str:
    """Slices are a pool of their own, also where the label of the model does not show them."""
    model, slices = gpu_model(node, policy.gpus.model_labels), slice_kind(node, resource)
    is_told = "-SHARED" in model or "-MIG-" in model or resource.endswith(".shared")
    return f"{model} {slices}".strip() if slices and not is_told else model
