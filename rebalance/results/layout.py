"""What the HTML report draws: how full each node is, and each workload's pods by zone."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rebalance.model.base import CPU, ZONE
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.results import pools
from rebalance.results.pool_members import pool_members
from rebalance.results.replicas import locate_replicas
from rebalance.results.stranding import NodeGpus, gpus_by_node, unused_gpus


class Tile(NamedTuple):
    """One node's amount of one resource. What is neither used nor usable is stranded."""

    total: int
    used: int
    started: int  # the part of `used` whose pods were waiting in the first snapshot
    usable: int
    closed: bool  # cordoned or not Ready
    held: bool
    unusable: int  # the part of what is stranded that nothing could use


class Layout(NamedTuple):
    pools: dict[tuple[str, str], pools.Pool]
    tiles: dict[tuple[str, str], dict[str, Tile]]  # by pool, or cpu for the rest; then by node
    zones: dict[str, Counter[str]]  # by workload


def layouts_of(
    snapshots: Sequence[Snapshot], policy: Policy, workloads: Collection[str]
) -> list[Layout]:
    placements = [Placement(snapshot) for snapshot in snapshots]
    return [_layout(placement, policy, workloads, placements[0]) for placement in placements]


def _layout(
    placement: Placement, policy: Policy, workloads: Collection[str], first: Placement
) -> Layout:
    measured = pools.measure_pools(placement, policy, first)
    whole = {(each.resource, each.model): each for each in gpus_by_node(placement, policy, first)}
    now = (placement.pod(pod.key) for pod in first.waiting())
    started = [pod for pod in now if pod and pod.node]
    tiles = {}
    without_gpus = placement.everywhere()
    for key, inside in pool_members(placement, policy).items():
        tiles[key] = _tiles(placement, key[0], inside, whole.get(key), started)
        without_gpus &= ~inside
    if without_gpus.any():
        tiles[CPU, ""] = _tiles(placement, CPU, without_gpus, None, started)
    by_key = {(pool.resource, pool.model): pool for pool in measured}
    return Layout(by_key, tiles, _zones(placement.snapshot, workloads))


def _tiles(
    placement: Placement, resource: str, inside: Mask, gpus: NodeGpus | None, started: Sequence[Pod]
) -> dict[str, Tile]:
    """Only whole GPUs can be stranded, so `gpus` is None for slices and for CPU."""
    total, free = placement.allocatable(resource), placement.free(resource)
    unusable = scattered = np.zeros_like(free)
    if gpus:
        free = np.minimum(free, unused_gpus(placement, resource))
        unusable, scattered = gpus.unusable, gpus.scattered
    usable = free.clip(0) - unusable - scattered
    taken = Counter[str]()
    for pod in started:
        taken[pod.node] += requests(pod).get(resource, 0)
    return {
        node.name: Tile(
            total=int(total[position]),
            used=int(total[position] - free[position]),
            started=taken[node.name],
            usable=int(usable[position]),
            closed=not placement.in_service[position],
            held=bool(placement.held[position]),
            unusable=int(unusable[position]),
        )
        for position, node in enumerate(placement.nodes)
        if inside[position]
    }


def _zones(snapshot: Snapshot, workloads: Collection[str]) -> dict[str, Counter[str]]:
    zone_of = {node.name: node.labels.get(ZONE, "") for node in snapshot.nodes}
    return {
        workload: Counter(zone_of.get(node, "") for node in nodes.elements())
        for workload, nodes in locate_replicas(snapshot, workloads).items()
    }
