"""Nodes grouped by the value of one label."""

from collections.abc import Sequence

import numpy as np

from rebalance.model.values.selectors import Requirement
from rebalance.placement.arrays import Counts, Mask, sealed


class Domains:
    """The domains of one label. `ids` has each node's index into `names`, or -1 without it."""

    def __init__(self, values: Sequence[str | None]) -> None:
        self.names = tuple(sorted({value for value in values if value is not None}))
        self.id_of = {name: number for number, name in enumerate(self.names)}
        ids = [-1 if value is None else self.id_of[value] for value in values]
        self.ids: Counts = np.array(ids, np.int64)
        self.labelled: Mask = sealed(self.ids >= 0)
        self._single = len(self.names) == np.count_nonzero(self.labelled)

    def totals(self, counts: Counts) -> Counts:
        """For each node, the sum of `counts` over its domain; 0 where the label is absent."""
        if self._single:
            return counts * self.labelled
        return np.append(self.sums(counts), 0)[self.ids]

    def sums(self, counts: Counts | Mask) -> Counts:
        """For each domain, the sum of `counts` over its nodes."""
        some = np.flatnonzero(counts != 0)
        sums = np.zeros(len(self.names) + 1, np.int64)
        np.add.at(sums, self.ids[some], counts[some].astype(np.int64))
        return sums[:-1]

    def distinct(self, nodes: Mask) -> int:
        """How many domains these nodes are in."""
        if self._single:
            return int(np.count_nonzero(nodes & self.labelled))
        seen = np.zeros(len(self.names) + 1, np.bool_)
        seen[self.ids[nodes]] = True
        return int(np.count_nonzero(seen[:-1]))

    def accepted(self, requirement: Requirement) -> Mask:
        """The nodes whose value meets the requirement."""
        if requirement.operator in ("In", "NotIn"):
            listed = np.zeros(len(self.names) + 1, np.bool_)
            listed[[self.id_of[each] for each in requirement.values if each in self.id_of]] = True
            verdicts = listed if requirement.operator == "In" else ~listed
        else:
            verdicts = np.array([requirement.accepts(value) for value in (*self.names, None)])
        return verdicts[self.ids]
