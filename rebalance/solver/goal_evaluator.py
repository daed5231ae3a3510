"""The solver's estimate, from the goals' costs, of what moves would do on each node."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from rebalance.goals.goal import Costs, Goal, at_node
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask
from rebalance.simulation.simulation import Simulation

Effect: TypeAlias = dict[tuple[str, Hashable], Counts]
"""The `Costs` of several goals, keyed by goal name and part."""


def combined(*effects: Effect) -> Effect:
    total: Effect = {}
    for effect in effects:
        for key, cost in effect.items():
            total[key] = total[key] + cost if key in total else cost
    return total


def on_node(effect: Effect, position: int) -> Effect:
    return {key: at_node(cost, position) for key, cost in effect.items()}


def leading(order: Iterable[Counts]) -> Counts:
    """For each node, the first of these numbers that is not zero."""
    first: Counts = np.zeros(1, np.int64)
    for numbers in order:
        first = np.where(first == 0, numbers, first)
    return first


class GoalEvaluator:
    def __init__(self, simulation: Simulation, goal: Goal[Any]) -> None:
        self.goal = goal
        self.binding = [
            each for each in simulation.binding_goals(goal) if each is not simulation.pending
        ]

    def departure(self, victim: Pod) -> Effect:
        binding = () if victim.finished else self.binding  # it takes no room, and no rule counts it
        return {
            (goal.name, part): cost
            for goal in (self.goal, *binding)
            for part, cost in goal.departure_cost(victim).items()
        }

    def arrival(self, pod: Pod) -> Effect:
        return {
            (goal.name, part): cost
            for goal in (self.goal, *self.binding)
            for part, cost in goal.arrival_cost(pod).items()
        }

    def order(self, effect: Effect) -> list[Counts]:
        return self.goal.order(_costs(effect, self.goal))

    def gain(self, effect: Effect) -> Counts:
        """The gain on each node, which is above zero where the goal is better off."""
        return -leading(self.order(effect))

    def harmless(self, effect: Effect) -> Mask:
        mask: Mask = np.ones(1, np.bool_)
        for other in self.binding:
            mask = mask & ~_worsens(effect, other)
        return mask

    def harmed(self, effect: Effect) -> list[str]:
        """The names of the goals that the effect worsens on any node."""
        return [other.name for other in self.binding if _worsens(effect, other).any()]


def _costs(effect: Effect, goal: Goal[Any]) -> Costs:
    return {part: cost for (name, part), cost in effect.items() if name == goal.name}


def _worsens(effect: Effect, goal: Goal[Any]) -> Mask:
    return leading(goal.order(_costs(effect, goal))) > 0
