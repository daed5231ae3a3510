"""How reports put the work that moves lose."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Protocol

from rebalance.model.values.wording import gpu_time, listed


class Priced(Protocol):
    """A move, as a plan or a diff has it."""

    @property
    def workload(self) -> str: ...
    @property
    def checkpoint(self) -> str: ...
    @property
    def lost_gpu_seconds(self) -> int: ...


def price_of(move: Priced) -> str:
    """A table's cell, which is a dash for a pod that is not a job's."""
    if not move.checkpoint:
        return "-"
    return gpu_time(move.lost_gpu_seconds) if move.lost_gpu_seconds else "nothing"


def total(moves: Iterable[Priced]) -> str:
    """Such as "6 GPU-minutes of work" or "no work". It is empty if no job moves."""
    priced = [each.lost_gpu_seconds for each in moves if each.checkpoint]
    return f"{gpu_time(sum(priced))} of work" if any(priced) else "no work" if priced else ""


def by_job(moves: Iterable[Priced], most: int | None) -> Iterator[str]:
    """One line with the jobs that lose work, the dearest first."""
    lost = Counter[str]()
    for each in moves:
        lost[each.workload] += each.lost_gpu_seconds
    if jobs := [f"{name} {gpu_time(seconds)}" for name, seconds in lost.most_common() if seconds]:
        yield listed(jobs, most)
