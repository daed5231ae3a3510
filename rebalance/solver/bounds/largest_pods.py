"""How few pods could free an amount on each node, were none of them protected."""

import numpy as np
from numpy.typing import NDArray

from rebalance.model.base import Resources
from rebalance.placement.placement import Placement
from rebalance.solver.capacity import amount, needs

Floats = NDArray[np.float64]


class LargestPods:
    """This need not follow the placement, since no pod that arrives is a victim."""

    def __init__(self, placement: Placement) -> None:
        residents = [placement.pods_on(node) for node in range(len(placement.nodes))]
        self._kinds: dict[Resources, int] = {}
        kinds = [self._kinds.setdefault(needs(p), len(self._kinds)) for on in residents for p in on]
        sizes = np.array([len(on) for on in residents], np.int64)
        # A row a node, padded with a kind that asks for nothing.
        self._table = np.full((len(sizes), sizes.max(initial=0)), len(self._kinds))
        self._table[np.arange(self._table.shape[1]) < sizes[:, None]] = kinds
        self._freed: dict[str, Floats] = {}

    def fewest(self, resource: str, lacking: Floats) -> Floats:
        """The count for each node, which is infinite where even all of its pods would not do."""
        if resource not in self._freed:
            asked = np.array([*(amount(each, resource) for each in self._kinds), 0], np.float64)
            largest_first = -np.sort(-asked[self._table], axis=1)
            self._freed[resource] = np.cumsum(np.pad(largest_first, ((0, 0), (1, 0))), axis=1)
        too_little = self._freed[resource] < lacking[:, None]
        return np.where(too_little[:, -1], np.inf, too_little.sum(axis=1))
