"""Room that moves yet to be made are counting on, which earlier replacements should leave alone."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from rebalance.model.base import PODS, Resources
from rebalance.placement.arrays import Counts, Mask
from rebalance.plan.plan import Move
from rebalance.simulation.simulation import Simulation


class Earmarks:
    def __init__(self, simulation: Simulation, sought: Iterable[str] = ()) -> None:
        self.sought = simulation.mask(sought)  # by demand whose turn is yet to come
        self._simulation = simulation
        self._clears: Counter[str] = Counter()
        self._targets: dict[str, tuple[int, Mapping[str, int]]] = {}  # by victim
        self._marked: dict[str, Counts] = {}  # by resource, what those need on each node
        self._lately = simulation.placement.nowhere()

    @property
    def fenced_lately(self) -> Mask:
        """The nodes yet to be cleared that the last move fenced, as the next may need to."""
        return self._lately & self._simulation.mask(self._clears)

    def note(self, move: Move) -> None:
        # Without sampling few fences are needed, and finding them afresh costs little.
        self._lately = self._simulation.mask(move.fences if move.sampled else ())

    def clear(self, nodes: Iterable[str]) -> None:
        self._clears.update(nodes)

    def mark(self, victim: str, target: int, requests: Mapping[str, int]) -> None:
        self._targets[victim] = target, requests
        self._count(self._marked, victim, 1)

    def release(self, nodes: Iterable[str], victims: Iterable[str]) -> None:
        self._clears -= Counter(nodes)
        for victim in self._targets.keys() & victims:
            self._count(self._marked, victim, -1)
            del self._targets[victim]

    def broken_by(self, requests: Resources, made: Iterable[Move]) -> Mask:
        """The nodes where a pod would take earmarked room. The `made` moves need none any more."""
        broken, placement = self._simulation.mask(self._clears), self._simulation.placement
        marked = {resource: amounts.copy() for resource, amounts in self._marked.items()}
        for victim in self._targets.keys() & (move.pod for move in made):
            self._count(marked, victim, -1)
        if not marked:
            return broken
        for resource, amount in {**requests, PODS: 1}.items():
            is_short = placement.free(resource) - marked.get(resource, 0) < amount
            broken |= is_short & (marked[PODS] > 0)
        return broken

    def _count(self, marked: dict[str, Counts], victim: str, sign: int) -> None:
        target, requests = self._targets[victim]
        for resource, amount in {**requests, PODS: 1}.items():
            if resource not in marked:
                marked[resource] = np.zeros(len(self.sought), np.int64)
            marked[resource][target] += sign * amount
