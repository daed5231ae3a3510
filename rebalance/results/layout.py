"""What the HTML report draws: how full each node is, and each workload's pods by zone."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rebalance.model.base import CPU, ZONE
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.results import pools
from rebalance.results.replicas import locate_replicas


class Tile(NamedTuple):
    """One node's amount of one resource. What is neither used nor usable is stranded."""

    total: int
    used: int
    started: int  # the part of `used` whose pods were waiting in the first snapshot
    usable: int
    closed: bool  # cordoned or not Ready
    held: bool


class Layout(NamedTuple):
    pools: dict[tuple[str, str], pools.Pool]
    tiles: dict[tuple[str, str], dict[str, Tile]]  # by pool, or cpu for the rest; then by node
    zones: dict[str, Counter[str]]  # by workload


def layouts_of(
    snapshots: Sequence[Snapshot], policy: Policy, workloads: Collection[str]
) -> list[Layout]:
    placements = [Placement(snapshot) for snapshot in snapshots]
    pinned = pools.pin_shapes(placements[0], policy)
    waited = [pod.key for pod in placements[0].waiting()]
    return [_layout(placement, pinned, workloads, waited) for placement in placements]


def _layout(
    placement: Placement, policy: Policy, workloads: Collection[str], waited: Sequence[str]
) -> Layout:
    by_key = {(pool.resource, pool.model): pool for pool in pools.measure_pools(placement, policy)}
    goal = pools.fragmentation_goal(placement, policy)
    started = [pod for pod in map(placement.pod, waited) if pod and pod.node]
    tiles = {}
    without_gpus = placement.everywhere()
    for (resource, model), inside in pools.pool_members(placement, policy).items():
        usable = pools.usable_gpus(goal, resource)
        tiles[resource, model] = _tiles(placement, resource, inside, usable, started)
        without_gpus &= ~inside
    if without_gpus.any():
        free = np.maximum(placement.free(CPU), 0)
        tiles[CPU, ""] = _tiles(placement, CPU, without_gpus, free, started)
    return Layout(by_key, tiles, _zones(placement.snapshot, workloads))


def _tiles(
    placement: Placement, resource: str, inside: Mask, usable: Counts, started: Sequence[Pod]
) -> dict[str, Tile]:
    total, free = placement.allocatable(resource), placement.free(resource)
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
