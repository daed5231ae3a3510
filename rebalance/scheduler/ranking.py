"""Which of the feasible nodes can come first."""

from collections.abc import Sequence

import numpy as np

from rebalance.placement.arrays import Counts, Mask, Positions
from rebalance.scheduler.sampling import Samples
from rebalance.scheduler.scores import Relative, Score

_BEATEN_BY_NONE = -(2**60)
_PAIRS_AT_ONCE = 1 << 20  # bounds memory where nearly every node differs from the rest


_Relatives = tuple[tuple[int, Relative], ...]


class Ranking:
    """Weighted scores added up, for each candidate profile. Arrays are by feasible node."""

    def __init__(self, size: int, *candidates: Sequence[tuple[int, Score]]) -> None:
        # Candidates that share their normalised scores share most of the work under sampling.
        self._fixed: dict[_Relatives, dict[bytes, Counts]] = {}
        self._totals: list[Counts] = []
        for scores in candidates:
            relative = tuple((w, each) for w, each in scores if isinstance(each, Relative))
            absolute = (w * each for w, each in scores if isinstance(each, np.ndarray))
            fixed = sum(absolute, np.zeros(size, np.int64))
            self._fixed.setdefault(relative, {})[fixed.tobytes()] = fixed
            self._totals.append(sum((w * each.points for w, each in relative), fixed))
        self.totals = self._totals[0]

    def unbeaten(self, samples: Samples | None, judges: Mask | None = None) -> Mask:
        """The nodes that some sample may include without any of `judges` that outscores them.

        With all nodes as judges, these are the nodes that can win. Without samples, all are scored.
        """
        among = np.ones(len(self.totals), np.bool_) if judges is None else judges
        if samples is None:
            found = [each >= int(each[among].max(initial=_BEATEN_BY_NONE)) for each in self._totals]
        else:
            found = [
                _unbeaten_in_samples(samples, relative, np.array(list(fixed.values())), among)
                for relative, fixed in self._fixed.items()
            ]
        unbeaten: Mask = np.logical_or.reduce(found)
        return unbeaten


def _unbeaten_in_samples(
    samples: Samples, relative: _Relatives, fixed: Counts, judges: Mask
) -> Mask:
    """As `Ranking.unbeaten`, for candidates that differ only in their row of `fixed`."""
    size = fixed.shape[1]
    varying = [(w, each) for w, each in relative if each.traits]
    examples, kind_of = _kinds([trait for _, each in varying for trait in each.traits], size)
    judging = np.where(judges, fixed, _BEATEN_BY_NONE)[:, None, :]
    to_match = []
    step = max(1, _PAIRS_AT_ONCE // fixed.size)
    for start in range(0, len(examples), step):
        behind = examples[start : start + step, None]
        leads = np.zeros((len(behind), len(examples)), np.int64)
        for weight, score in varying:
            leads += weight * score.least_lead(samples, examples, behind)
        # Row by row: the fixed score that a node of one kind needs to keep up with each node.
        rows = (leads.take(kind_of, axis=1) + judging).reshape(-1, size)
        to_match.append(samples.surely_reached(rows).reshape(len(fixed), -1))
    unbeaten: Mask = np.logical_or.reduce(fixed >= np.concatenate(to_match, axis=1)[:, kind_of])
    return unbeaten


def _kinds(traits: Sequence[Counts], size: int) -> tuple[Positions, Positions]:
    """Groups nodes that agree in every trait: one node of each kind, and each node's kind."""
    codes, span = np.zeros(size, np.int64), 1
    for trait in traits:
        least = int(trait.min())
        codes += (trait - least) * span
        span *= int(trait.max()) - least + 1
        if span > 4 * size:  # too many for a table, so number those that occur
            occurring, codes = np.unique(codes, return_inverse=True)
            span = len(occurring)
    example_of = np.full(span, -1, np.intp)
    example_of[codes] = np.arange(size)
    occurs = example_of >= 0
    return example_of[occurs], (occurs.cumsum() - 1)[codes]
