"""Which of the feasible nodes can come first."""

from collections.abc import Sequence

import numpy as np

from rebalance.scheduler.arrays import Counts, Mask, Positions
from rebalance.scheduler.scores import Relative, Score
from rebalance.scheduler.windows import Windows

_BEATEN_BY_NONE = -(2**60)
_PAIRS_AT_ONCE = 1 << 20  # bounds memory where nearly every node differs from the rest


class Ranking:
    """Weighted scores added up. Its arrays have one entry for each feasible node."""

    def __init__(self, size: int, scores: Sequence[tuple[int, Score]]) -> None:
        self._fixed = np.zeros(size, np.int64)
        self._relative: list[tuple[int, Relative]] = []
        for weight, score in scores:
            if isinstance(score, Relative):
                self._relative.append((weight, score))
            elif score is not None:
                self._fixed += weight * score
        self.totals: Counts = sum((w * each.points for w, each in self._relative), self._fixed)

    def unbeaten(self, windows: Windows | None, judges: Mask | None = None) -> Mask:
        """The nodes that some window may hold without any of `judges` that outscores them.

        With all nodes as judges, these are the nodes that can win. No windows: all are scored.
        """
        if windows is None:
            totals = self.totals if judges is None else self.totals[judges]
            return self.totals >= int(totals.max(initial=_BEATEN_BY_NONE))
        varying = [(w, each) for w, each in self._relative if each.traits]
        traits = [trait for _, each in varying for trait in each.traits]
        examples, kind_of = _kinds(traits, len(self._fixed))
        fixed = self._fixed if judges is None else np.where(judges, self._fixed, _BEATEN_BY_NONE)
        to_match = []
        step = max(1, _PAIRS_AT_ONCE // len(fixed))
        for start in range(0, len(examples), step):
            behind = examples[start : start + step, None]
            leads = np.zeros((len(behind), len(examples)), np.int64)
            for weight, score in varying:
                leads += weight * score.least_lead(windows, examples, behind)
            # Row by row: the fixed score that a node of one kind needs to keep up with each node.
            to_match.append(windows.surely_reached(leads.take(kind_of, axis=1) + fixed))
        return self._fixed >= np.concatenate(to_match)[kind_of]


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
