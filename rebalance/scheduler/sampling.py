"""What every sample of nodes that the scheduler might score is certain to include.

In a large cluster the scheduler stops at `size` feasible nodes. It walks a list that takes one node
from each zone in turn, from a start and in an order within each zone that we cannot see. Its
workers race, so the sample is not one stretch of that list but up to one per worker.
"""

from bisect import bisect_left
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np

from rebalance.model.base import BETA_REGION, BETA_ZONE, REGION, ZONE
from rebalance.model.nodes import Node
from rebalance.placement.arrays import CACHED_ARRAYS, Counts, Positions
from rebalance.placement.placement import Placement

_ZoneSizes = tuple[tuple[int, int], ...]  # for each zone, its nodes and its feasible nodes

ALWAYS_SCORED = 100
_LIST_LABELS = ((BETA_REGION, REGION), (BETA_ZONE, ZONE))


def sample_size(nodes: int, percentage: int) -> int:
    """How many feasible nodes the scheduler looks for among this many."""
    percentage = percentage or max(5, 50 - nodes // 125)
    return max(ALWAYS_SCORED, nodes * percentage // 100)


def list_zones(placement: Placement) -> Counts:
    """For each node, the number of its (region, zone) group in the scheduler's list."""

    def zone_of(node: Node) -> tuple[str, ...]:
        return tuple(node.labels.get(beta, node.labels.get(key, "")) for beta, key in _LIST_LABELS)

    zones: dict[tuple[str, ...], int] = {}
    return np.array([zones.setdefault(zone_of(n), len(zones)) for n in placement.nodes], np.int64)


class Samples:
    """Every sample of `size` among the nodes `found`. Arrays here have one entry per found node."""

    def __init__(self, zones: Counts, found: Positions, size: int, workers: int) -> None:
        self.size = size
        # The zones that no sample misses: their nodes, and a count that every sample exceeds.
        self._certain: list[tuple[Positions, int]] = []
        if zones.any():
            zone_of, listed = zones[found], np.bincount(zones).tolist()
            feasible = np.bincount(zone_of, minlength=len(listed)).tolist()
            zone_sizes = tuple(zip(listed, feasible, strict=True))
            for zone, exceeded in _certain_zones(zone_sizes, size, workers).items():
                self._certain.append(((zone_of == zone).nonzero()[0], exceeded))

    def surely_reached(self, values: Counts) -> Counts:
        """For each row of values, the highest that some node of every sample is sure to reach."""
        reached = _ranked(values.copy(), self.size - 1)
        for nodes, exceeded in self._certain:
            reached = np.maximum(reached, _ranked(values.take(nodes, axis=-1), exceeded))
        return reached

    def fewest_domains(self, domain_of: Counts) -> int:
        """At least how many domains a sample has, not counting nodes whose domain is -1."""
        outside, *sizes = np.bincount(domain_of + 1).tolist()
        filled = accumulate(sorted(sizes, reverse=True), initial=outside)
        to_fill_it = sum(nodes < self.size for nodes in filled)
        certain: set[int] = set()
        for nodes, exceeded in self._certain:
            in_zone = np.bincount(domain_of[nodes] + 1)[1:]
            certain.update((in_zone >= len(nodes) - exceeded).nonzero()[0].tolist())
        return max(to_fill_it, len(certain))


@lru_cache(CACHED_ARRAYS)
def _certain_zones(zone_sizes: _ZoneSizes, size: int, workers: int) -> dict[int, int]:
    """For each zone that no sample misses, n such that every sample has over n of its nodes."""
    exceeded = {}
    for zone, (_, feasible) in enumerate(zone_sizes):
        most_found = partial(_most_found, zone_sizes, workers, zone)
        if most_found(0) < size:
            exceeded[zone] = bisect_left(range(feasible + 1), size, key=most_found) - 1
    return exceeded


def _most_found(zone_sizes: _ZoneSizes, workers: int, zone: int, taken: int) -> int:
    """The most feasible nodes in a sample that has only `taken` of this zone's."""
    own_listed, own_feasible = zone_sizes[zone]
    # Between two of the zone's nodes the list has at most one of each other zone, and each
    # stretch may add one more. Once the zone has run out, larger zones go on without it.
    reach = taken + own_listed - own_feasible + workers
    others = zone_sizes[:zone] + zone_sizes[zone + 1 :]
    return taken + sum(min(found, reach + max(listed - own_listed, 0)) for listed, found in others)


def _ranked(values: Counts, below: int) -> Counts:
    """The value in each row that has `below` others before it in rising order. Reorders them."""
    values.partition(below)
    return values[..., below]
