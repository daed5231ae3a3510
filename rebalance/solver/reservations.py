"""Room that moves yet to be made are counting on, which earlier replacements should leave alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rebalance.model.base import PODS, Resources
from rebalance.plan.plan import Move
from rebalance.scheduler.arrays import Mask
from rebalance.simulation.simulation import Simulation
from rebalance.solver.capacity import Capacity


class Reservations:
    def __init__(self, simulation: Simulation, sought: Iterable[str] = ()) -> None:
        self.sought = simulation.mask(sought)  # by demand whose turn is yet to come
        self._simulation = simulation
        self._clears: Counter[str] = Counter()
        self._targets: dict[str, tuple[int, Resources]] = {}  # by victim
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

    def hold(self, victim: str, target: int, requests: Resources) -> None:
        self._targets[victim] = target, requests

    def release(self, nodes: Iterable[str], victims: Iterable[str]) -> None:
        self._clears -= Counter(nodes)
        for victim in victims:
            self._targets.pop(victim, None)

    def broken_by(self, requests: Resources, made: Iterable[Move]) -> Mask:
        """The nodes where a pod would take reserved room; the `made` moves need none any more."""
        broken = self._simulation.mask(self._clears)
        done = {move.pod for move in made}
        held: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for victim, (target, amounts) in self._targets.items():
            if victim not in done:
                held[target].update({**amounts, PODS: 1})
        if held:
            capacity = Capacity(self._simulation.placement)
            for resource, amount in {**requests, PODS: 1}.items():
                free = capacity.free(resource)
                for target, reserved in held.items():
                    broken[target] |= free[target] - reserved[resource] < amount
        return broken
