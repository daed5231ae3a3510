"""Judges a fix by each goal's measure, taken before and after it."""

from collections.abc import Hashable, Sequence
from typing import Any

from rebalance.goals.goal import Goal, Measures
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask
from rebalance.simulation.transition import Transition


class Comparison:
    """Compares the placement as it is at each call with how it was when this was made."""

    def __init__(self, goal: Goal[Any], transitions: Sequence[Transition]) -> None:
        simulation = transitions[0].simulation
        self._placement, self._pending = simulation.placement, simulation.pending
        self._moved = [pod for each in transitions for pod in (each.victim, each.replacement)]
        self.goals = [goal, *simulation.binding_goals(goal)]
        self._mark = self._placement.checkpoint()
        with self._placement.trial():
            transitions[0].finish_earlier_moves()
            self._before = {each: each.measure(self._moved) for each in self.goals}

    def changes(self) -> dict[Goal[Any], Measures]:
        """Starting waiting pods is the highest good, so no other goal is charged for them."""
        placement = self._placement
        after: dict[Goal[Any], Measures] = {self._pending: self._pending.measure(self._moved)}
        started = placement.changed_since(self._mark) - {pod.key for pod in self._moved}
        with placement.trial():
            for pod in filter(None, map(placement.pod, sorted(started))):
                placement.remove(pod)
            after |= self._placement_measures()
        return {goal: _difference(after[goal], before) for goal, before in self._before.items()}

    def progress(self) -> Hashable:
        """A key that is equal for two states, part of the way through, that measure the same."""
        return tuple(frozenset(each.items()) for each in self._placement_measures().values())

    def node_classes(self, pod: Pod) -> list[Counts | Mask]:
        return [classes for goal in self.goals for classes in goal.node_classes(pod)]

    def _placement_measures(self) -> dict[Goal[Any], Measures]:
        return {goal: goal.measure(self._moved) for goal in self.goals if goal is not self._pending}


def _difference(after: Measures, before: Measures) -> Measures:
    return {part: after.get(part, 0) - before.get(part, 0) for part in {*after, *before}}
