"""Solves each goal in order of rank, with what the goals above it left of the budgets."""

import time
from collections.abc import Mapping
from typing import Any

from rebalance.checker.checker import Checker
from rebalance.goals.goal import Goal
from rebalance.plan.plan import Step
from rebalance.simulation import replay
from rebalance.simulation.simulation import Simulation
from rebalance.solver.search import Search


class Planner:
    """The checker accepts each fix in turn, and both simulations end with all of them made."""

    def __init__(self, simulation: Simulation, checker: Checker, deadline: float) -> None:
        self._simulation, self._checker = simulation, checker
        self.deadline = deadline
        self.budgets = replay.budgets_left(simulation.policy, simulation.history)
        self.steps: list[Step] = []
        self.searches: dict[str, Search] = {}  # the latest for each goal
        self.bounds: dict[str, int] = {}

    def solve(self) -> None:
        """Goes on until nothing changes, since one goal's fix can open the way to another's."""
        searched_at: dict[str, int] = {}
        while goal := self._next_goal(searched_at):
            search = Search(self._simulation, self._checker, goal, self.budgets, self.deadline)
            earlier = sum(step.fix.gain for step in self.steps if step.fix.goal == goal.name)
            search.run()
            # What failed the checker may pass now that the goal's later fixes are made.
            searched_at[goal.name] = len(self.steps) + (
                0 if search.rejected.outdated else len(search.steps)
            )
            self.steps += search.steps
            self.searches[goal.name] = search
            # A bound is valid from where its search began; other goals' fixes may open more.
            self.bounds[goal.name] = max(self.bounds.get(goal.name, 0), earlier + search.bound)

    def _next_goal(self, searched_at: Mapping[str, int]) -> Goal[Any] | None:
        """The highest goal that has not been searched since the last fix was added."""
        has_means = self.budgets.left() and time.monotonic() < self.deadline
        for goal in self._simulation.goals:
            seen = searched_at.get(goal.name)
            if seen is None or (has_means and seen < len(self.steps)):
                return goal
        return None
