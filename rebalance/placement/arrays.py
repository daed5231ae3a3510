"""Arrays with one entry for each node, in the order of `Placement.nodes`."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Counts: TypeAlias = NDArray[np.int64]
Positions: TypeAlias = NDArray[np.intp]  # some of the nodes, by position

CACHED_ARRAYS = 1024  # for each cache of arrays; at 5,000 nodes a full one takes 5 to 40 MB
_SPARSE_NODES = 96


class NodeCounts:
    """A count for each node. It starts as a dict, since most workloads touch few nodes."""

    __slots__ = ("_dense", "_size", "_sparse", "total")

    def __init__(self, size: int) -> None:
        self.total = 0
        self._size = size
        self._sparse: dict[int, int] = {}
        self._dense: Counts | None = None

    def add(self, position: int, amount: int) -> None:
        self.total += amount
        if self._dense is not None:
            self._dense[position] += amount
        elif count := self._sparse.pop(position, 0) + amount:
            self._sparse[position] = count

    def add_each(self, positions: Sequence[int]) -> None:
        """Adds one at each position. It must not be called after `counts`."""
        self.total += len(positions)
        for position in positions:
            self._sparse[position] = self._sparse.get(position, 0) + 1

    def counts(self) -> Counts:
        """The counts as a new array, which the caller may change."""
        if self._dense is not None:
            return self._dense.copy()
        counts = np.zeros(self._size, np.int64)
        counts[list(self._sparse)] = list(self._sparse.values())
        if len(self._sparse) > _SPARSE_NODES:
            self._dense, self._sparse = counts.copy(), {}
        return counts


def sealed(mask: Mask) -> Mask:
    """Makes a cached mask read-only, so that a caller's `&=` fails and does not spoil it."""
    mask.flags.writeable = False
    return mask
