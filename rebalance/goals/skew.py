"""The arithmetic of skew: the fewest moves that bring counts within `max_skew` of each other."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

Histogram: TypeAlias = tuple[tuple[int, int], ...]
"""Pairs of a count of pods and the number of domains that have so many."""


def histogram(counts: Iterable[int], domains: int) -> Histogram:
    """`counts` may leave out the empty domains."""
    seen = Counter(counts)
    seen[0] += domains - seen.total()
    return tuple(sorted((+seen).items()))


def with_one_more(counts: Histogram, count: int) -> Histogram:
    """The histogram after a pod arrives in a domain that has `count`."""
    seen = Counter(dict(counts))
    seen.update({count: -1, count + 1: 1})
    return tuple(sorted((+seen).items()))


@lru_cache(1 << 14)
def excess(counts: Histogram, max_skew: int, *, capped: bool = False) -> int:
    def above(ceiling: int) -> int:
        return sum((count - ceiling) * many for count, many in counts if count > ceiling)

    def below(floor: int) -> int:
        return sum((floor - count) * many for count, many in counts if count < floor)

    if capped or not counts:
        return above(max_skew)
    return min(max(above(floor + max_skew), below(floor)) for floor in floors(counts, max_skew))


def floors(counts: Histogram, max_skew: int) -> range:
    """Each value that the lowest count could have once the skew is within `max_skew`."""
    pods = sum(count * many for count, many in counts)
    domains = sum(many for _, many in counts)
    return range(max(0, -(-pods // domains) - max_skew), pods // domains + 1)
