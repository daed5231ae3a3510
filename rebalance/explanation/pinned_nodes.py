"""The pods because of which a node's free GPUs are stranded."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.model.base import PODS, Resources
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.results.stranding import NodeGpus, fragmentation_goal, gpus_by_node
from rebalance.solver.bounds.eviction_lower_bounds import share
from rebalance.solver.capacity import amount


class PinnedNode(NamedTuple):
    position: int
    gpus: int  # all that it has
    stranding: Sequence[tuple[int, Sequence[Pod]]]  # so many GPUs, and the pods that strand them
    to_move: Sequence[Pod]  # for all its GPUs to be free and usable; empty if no moves would do


def pinned_nodes(placement: Placement, policy: Policy) -> Iterator[PinnedNode]:
    shapes = fragmentation_goal(placement, policy).shapes
    for pool in gpus_by_node(placement, policy):
        own = [each for each in shapes if each.resource == pool.resource]
        large = [(each.large_nodes(placement), each.need.requests) for each in own]
        for node in np.flatnonzero(pool.unusable + pool.scattered).tolist():
            largest = next((asked for nodes, asked in large if nodes[node]), pool.lean)
            yield _pinned(placement, pool, node, largest)


def _pinned(placement: Placement, pool: NodeGpus, node: int, largest: Resources) -> PinnedNode:
    """Pods with GPUs scatter the rest. Pods without may take the CPU or memory beside them."""
    pods = [pod for pod in placement.pods_on(node) if not pod.leaving]
    holders = [pod for pod in pods if pool.resource in requests(pod)]
    others = [
        pod for pod in pods if pool.resource not in requests(pod) and not belongs_to_node(pod)
    ]
    free = int(placement.free(pool.resource)[node])
    ending = [pod for pod in placement.pods_on(node) if pod.leaving]
    beside = _takers(placement, node, _times(pool.lean, free, pool.resource), ending, others)
    whole = _takers(placement, node, _times(largest, 1, pool.resource), ending + holders, others)
    stranding = (
        (int(pool.unusable[node]), beside or holders or whole or []),
        (int(pool.scattered[node]), holders or whole or []),
    )
    gpus = int(placement.allocatable(pool.resource)[node])
    to_move = [] if whole is None else holders + whole
    return PinnedNode(node, gpus, [each for each in stranding if all(each)], to_move)


def _times(shape: Resources, count: int, gpu: str) -> dict[str, int]:
    return {name: each * count for name, each in shape.items() if name != gpu} | {PODS: 1}


def _takers(
    placement: Placement, node: int, wanted: dict[str, int], gone: list[Pod], pods: list[Pod]
) -> list[Pod] | None:
    """The largest of `pods` that must go too, for so much to be free. None if all are too few."""
    lacking = {name: each - int(placement.free(name)[node]) for name, each in wanted.items()}

    def without(pod: Pod) -> dict[str, int]:
        return {name: each - amount(requests(pod), name) for name, each in lacking.items()}

    for pod in gone:
        lacking = without(pod)
    taken, rest = [], list(pods)
    while lacking := {name: each for name, each in lacking.items() if each > 0}:
        if not rest:
            return None
        shares = [share(requests(pod), lacking) for pod in rest]
        taken.append(rest.pop(shares.index(max(shares))))
        lacking = without(taken[-1])
    return taken
