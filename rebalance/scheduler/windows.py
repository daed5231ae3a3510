"""What every sample of nodes that the scheduler might score is certain to hold.

In a large cluster the scheduler stops at `size` feasible nodes. It walks a list that takes one node
from each zone in turn, from a start and in an order within each zone that we cannot see. Its
workers race, so the sample, or window, is not one stretch of that list but up to one per worker.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from rebalance.model.base import ZONE
from rebalance.model.nodes import Node
from rebalance.scheduler.arrays import Counts, Positions
from rebalance.scheduler.placement import Placement

_ALWAYS_SCORED = 100
_LIST_LABELS = (
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
)


def window_size(nodes: int, percentage: int) -> int:
    """How many feasible nodes the scheduler looks for among this many."""
    percentage = percentage or max(5, 50 - nodes // 125)
    return max(_ALWAYS_SCORED, nodes * percentage // 100)


def list_zones(placement: Placement) -> Counts:
    """For each node, the number of its (region, zone) group in the scheduler's list."""

    def zone_of(node: Node) -> tuple[str, ...]:
        return tuple(node.labels.get(beta, node.labels.get(key, "")) for beta, key in _LIST_LABELS)

    zones: dict[tuple[str, ...], int] = {}
    return np.array([zones.setdefault(zone_of(n), len(zones)) for n in placement.nodes], np.int64)


class Windows:
    """Every window of `size` among the nodes `found`. Arrays here have one entry per found node."""

    def __init__(self, zones: Counts, found: Positions, size: int, workers: int) -> None:
        self.size = size
        self._zone_of = zones[found]
        self._workers = workers
        self._listed: Counts = np.bincount(zones)
        self._feasible: Counts = np.bincount(self._zone_of, minlength=len(self._listed))

    @cached_property
    def certain_zones(self) -> Sequence[tuple[Positions, int]]:
        """The zones that no window misses: their nodes, and how many of them a window can avoid."""
        if len(self._listed) == 1:
            return []
        zones = []
        for zone in map(int, np.flatnonzero(self._feasible)):
            spared = range(self._feasible[zone] + 1)
            too_few = bisect_left(spared, self.size, key=partial(self._most_found, zone))
            if too_few:
                zones.append((np.flatnonzero(self._zone_of == zone), too_few - 1))
        return zones

    def _most_found(self, zone: int, taken: int) -> int:
        """The most feasible nodes in a window that holds only `taken` of this zone's."""
        passed = taken + self._listed[zone] - self._feasible[zone]
        # Between two of the zone's nodes the list has at most one of each other zone, and each
        # stretch may add one more. Once the zone has run out, larger zones go on without it.
        reach = passed + self._workers + np.maximum(self._listed - self._listed[zone], 0)
        found = np.minimum(self._feasible, reach)
        return int(found.sum() - found[zone] + taken)

    def surely_reached(self, values: Counts) -> Counts:
        """For each row of values, the highest that some node of every window is sure to reach."""
        reached: Counts = _ranked(values, self.size - 1)
        for nodes, avoidable in self.certain_zones:
            reached = np.maximum(reached, _ranked(values[..., nodes], avoidable))
        return reached

    def fewest_domains(self, domain_of: Counts) -> int:
        """At least how many domains a window holds, not counting nodes whose domain is -1."""
        sizes = np.bincount(domain_of + 1)
        to_fill = self.size - sizes[0]
        filled = np.cumsum(np.sort(sizes[1:])[::-1])
        by_size = int(np.searchsorted(filled, to_fill)) + 1 if to_fill > 0 else 0
        certain = set()
        for nodes, avoidable in self.certain_zones:
            in_zone = np.bincount(domain_of[nodes] + 1)[1:]
            certain |= set(np.flatnonzero(len(nodes) - in_zone <= avoidable).tolist())
        return max(by_size, len(certain))


def _ranked(values: Counts, below: int) -> Counts:
    """The value in each row that has `below` others before it in rising order."""
    return np.partition(values, below, axis=-1)[..., below]
