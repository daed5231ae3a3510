"""How many physical GPUs stand behind the slices that a node advertises."""

import re
from collections.abc import Mapping

from rebalance.model.gpus.shares import SHARE_RESOURCES
from rebalance.model.gpus.sharing import FRACTIONAL, labelled_gpus, registered_gpus, sharing
from rebalance.model.nodes import Node

_AMD_MODE = re.compile(r"amd\.com/([sdtqc]px_nps\d)")


def division(node: Node, resource: str) -> str:
    """How the resource divides the node's GPUs, in words; empty if each unit is a whole GPU."""
    if resource in SHARE_RESOURCES:
        return FRACTIONAL
    if named := _AMD_MODE.fullmatch(resource):
        return "" if named[1].startswith("spx") else named[1]
    return sharing(node, resource).mode


def gpus_behind_slices(node: Node, offered: Mapping[str, int]) -> dict[str, int]:
    """The physical GPUs of each sliced resource among the node's GPU resources, or 0 if unknown.

    No label tells which GPU has which partitions, so the first such resource gets all those GPUs.
    """
    behind: dict[str, int] = {}
    unknown: list[str] = []
    left = registered_gpus(node) or labelled_gpus(node)
    for resource, amount in sorted(offered.items()):
        shared = sharing(node, resource)
        installed = max(amount, node.capacity.get(resource, 0))  # with the unhealthy ones
        if not division(node, resource):
            left -= installed
        elif shared.replicas > 1 and not shared.partition:
            behind[resource] = -(-amount // shared.replicas)
            left -= -(-installed // shared.replicas)
        else:
            unknown.append(resource)
    return behind | dict.fromkeys(unknown, 0) | dict.fromkeys(unknown[:1], max(left, 0))
