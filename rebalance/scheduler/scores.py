"""Scores that depend on which other nodes were scored, and how far that can move them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from rebalance.placement.arrays import Counts, Positions
from rebalance.scheduler.sampling import Samples

MAX_SCORE = 100
_EXACT_AS_FLOAT = 2**45


class Relative(ABC):
    """A normalised score. Its arrays have one entry for each feasible node."""

    points: Counts  # when every feasible node is scored
    traits: Sequence[Counts]  # nodes that agree in all of these, if any, tie in every sample

    @abstractmethod
    def least_lead(self, samples: Samples, ahead: Positions, behind: Positions) -> Counts:
        """At least how far `ahead` outscores `behind`, in any sample with both. They broadcast."""


Score: TypeAlias = Counts | Relative | None
"""What a score plugin returns for the feasible nodes; None if it is skipped."""


def percent(part: Counts, whole: Counts | int) -> Counts:
    """100 * part // whole, for a part from 0 to the whole, and 0 where the whole is."""
    if np.asarray(whole).max() >= _EXACT_AS_FLOAT:
        return MAX_SCORE * part // np.maximum(whole, 1)
    return (MAX_SCORE * part / np.maximum(whole, 1)).astype(np.int64)  # four times as fast


def least_share(gap: Counts, narrowest: Counts, widest: int) -> Counts:
    """The least that 100 * gap // scale can be, for a scale between the two given."""
    scale = np.maximum(np.where(gap > 0, widest, narrowest), 1)
    return np.maximum(MAX_SCORE * gap // scale, -MAX_SCORE)


class ShareOfMost(Relative):
    """Each node's raw score as a share of the highest; reversed, what is left of that share."""

    def __init__(self, raw: Counts, *, reverse: bool = False) -> None:
        self._raw, self._reverse, self._most = raw, reverse, int(raw.max())
        share = percent(raw, self._most)
        self.points = MAX_SCORE - share if reverse else share
        self.traits = [raw] if self._most else []

    def least_lead(self, samples: Samples, ahead: Positions, behind: Positions) -> Counts:
        first, second = self._raw[ahead], self._raw[behind]
        narrowest = np.maximum(first, second)
        if self._most > 1:
            narrowest = np.maximum(narrowest, samples.surely_reached(self._raw))
        gap = second - first if self._reverse else first - second
        return least_share(gap, narrowest, self._most)


class ShareOfRange(Relative):
    """Where each node's raw score lies between the lowest and the highest."""

    def __init__(self, raw: Counts) -> None:
        self._raw, self._range = raw, int(np.ptp(raw))
        self.points = (MAX_SCORE * ((raw - raw.min()) / max(self._range, 1))).astype(np.int64)
        self.traits = [raw] if self._range else []

    def least_lead(self, samples: Samples, ahead: Positions, behind: Positions) -> Counts:
        first, second = self._raw[ahead], self._raw[behind]
        top = np.maximum(np.maximum(first, second), samples.surely_reached(self._raw))
        bottom = np.minimum(np.minimum(first, second), -samples.surely_reached(-self._raw))
        lead = least_share(first - second, top - bottom, self._range)
        # The scheduler divides in floating point, which can lose a point: 29 of 100 scores 28.
        return np.maximum(lead - 1, np.where(first >= second, 0, -MAX_SCORE))
