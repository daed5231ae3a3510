"""Makes a plan: each goal in order of rank, with what the goals above it left of the budgets."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from rebalance.checker import checker
from rebalance.goals.findings import Finding, Room
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import InputError, RebalanceError
from rebalance.model.snapshot import Snapshot
from rebalance.plan.file import seal, stamped
from rebalance.plan.plan import Measure, Move, Outcome, Plan, Step
from rebalance.policy.schema import Policy
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation import replay
from rebalance.simulation.assumptions import assumptions
from rebalance.simulation.simulation import NO_COOLDOWNS, Simulation
from rebalance.solver.formulation import about
from rebalance.solver.search import Search

DEFAULT_TIME_LIMIT = 60.0
_MORE_EVICTIONS = 20  # the step by which a plan says what a larger budget would buy


def make_plan(
    snapshot: Snapshot,
    policy: Policy,
    *,
    only: str = "",
    time_limit: float = DEFAULT_TIME_LIMIT,
    cooling: Mapping[str, float] = NO_COOLDOWNS,
    spent: Iterable[Move] = (),
) -> Plan:
    """`only` names one waiting pod or workload to serve; `spent` counts against the budgets."""
    spent = tuple(spent)
    simulation = Simulation(snapshot, policy, only=only, cooling=cooling)
    for goal in simulation.goals:
        goal.earlier_sources = tuple(move.source for move in spent)
    simulation.earlier_moves = spent
    start = simulation.placement.checkpoint()
    planner = _Planner(simulation, _budgets(policy, spent), time.monotonic() + time_limit)
    plan = planner.plan()
    simulation.rollback(start)
    simulation.earlier_moves = spent
    if failures := checker.check_steps(simulation, plan, _budgets(policy, spent)):
        raise RebalanceError(
            f"the plan failed its own check, which is a bug in rebalance: {failures[0].message}"
        )
    return seal(stamped(plan, snapshot))


def _budgets(policy: Policy, spent: Iterable[Move]) -> BudgetTracker:
    budgets = BudgetTracker(policy.budgets)
    replay.spend_made(budgets, spent)
    return budgets


class _Planner:
    def __init__(self, simulation: Simulation, budgets: BudgetTracker, deadline: float) -> None:
        self._simulation = simulation
        self._budgets = budgets
        self._only = simulation.only
        self._deadline = deadline
        self._steps: list[Step] = []
        self._searches: dict[str, Search] = {}  # the latest for each goal
        self._bounds: dict[str, int] = {}

    def plan(self) -> Plan:
        simulation, goals = self._simulation, self._simulation.goals
        held = self._held()
        before = {goal.name: goal.figures() for goal in goals}
        if simulation.snapshot.partial:
            held.insert(0, blocker(Code.PARTIAL_SNAPSHOT, "snapshot", simulation.snapshot.partial))
        else:
            self._search()
        left = {goal.name: self._blockers(goal) for goal in goals}
        numbered = list(enumerate(self._steps, 1))
        return Plan(
            only=self._only,
            outcomes=tuple(self._outcome(g, before[g.name], left[g.name]) for g in goals),
            fixes=tuple(replace(step.fix, number=number) for number, step in numbered),
            moves=tuple(replace(m, fix=number) for number, step in numbered for m in step.moves),
            blockers=(*(each for found in left.values() for each in found), *held),
            assumptions=assumptions(simulation, self._steps),
            timed_out=any(search.timed_out for search in self._searches.values()),
            policy=simulation.policy,
        )

    def _search(self) -> None:
        """Until nothing changes, since one goal's fix can open the way to another's."""
        searched_at: dict[str, int] = {}
        while goal := self._next_goal(searched_at):
            search = Search(
                self._simulation, goal, self._budgets, self._deadline, self._is_asked_for
            )
            search.run()
            # What failed the checker may pass now that the goal's later fixes are made.
            searched_at[goal.name] = len(self._steps) + (
                0 if search.rejected.outdated else len(search.steps)
            )
            self._steps += search.steps
            self._searches[goal.name] = search
            self._bounds.setdefault(goal.name, search.bound)

    def _next_goal(self, searched_at: Mapping[str, int]) -> Goal[Any] | None:
        """The highest that has not been searched since the last fix was added."""
        has_means = self._budgets.left() and time.monotonic() < self._deadline
        for goal in self._simulation.goals:
            seen = searched_at.get(goal.name)
            if seen is None or (has_means and seen < len(self._steps)):
                return goal
        return None

    def _is_asked_for(self, found: Finding) -> bool:
        return not self._only or (isinstance(found, Room) and self._only in found.names)

    def _held(self) -> list[Blocker]:
        """What no eviction could mend."""
        simulation = self._simulation
        held = [replace(b, goal=goal.name) for goal in simulation.goals for b in goal.blockers()]
        if not self._only:
            return held
        named = [w for w in simulation.pending.waiters if self._only in w.demand.names]
        if not named and not _exists(simulation.snapshot, self._only):
            raise InputError(f"--for {self._only}: there is no such pod or workload")
        subjects = {
            name for waiter in named for name in (waiter.demand.subject, *waiter.demand.names)
        }
        return [each for each in held if each.subject in subjects]

    def _blockers(self, goal: Goal[Any]) -> list[Blocker]:
        search = self._searches.get(goal.name)
        if search is None:
            return []
        search.changed()
        blockers = []
        for tier in search.tiers():
            formulation = search.formulate(tier)
            for found in tier:
                if rejection := search.rejected.last(found):
                    why = about(found, rejection)
                elif search.timed_out:
                    why = about(found, blocker(Code.TIME_LIMIT, found.subject, "time ran out"))
                else:
                    why = formulation.why_not(found)
                blockers.append(replace(why, goal=goal.name))
        return blockers

    def _outcome(self, goal: Goal[Any], before: dict[str, int], left: list[Blocker]) -> Outcome:
        own = [step for step in self._steps if step.fix.goal == goal.name]
        gain = sum(step.fix.gain for step in own)
        bound = max(gain, self._bounds.get(goal.name, 0))
        after = goal.figures() if self._steps else before
        return Outcome(
            goal=goal.name,
            measures=tuple(
                Measure(
                    label=label,
                    before=was,
                    after=after[label],
                    higher_is_better=goal.higher_is_better,
                )
                for label, was in before.items()
            ),
            evictions=sum(len(step.moves) for step in own),
            gain=gain,
            bound=bound,
            gap=bound - gain,
            optimal=gain == bound and goal.name in self._searches,
            limit=self._limit(goal, left),
        )

    def _limit(self, goal: Goal[Any], left: list[Blocker]) -> str:
        if not left:
            return ""
        codes = Counter(each.code for each in left)
        if Code.BUDGET_TOTAL in codes:
            search = self._searches[goal.name]
            formulation = search.formulate(search.tiers()[0])
            if more := formulation.bound(self._budgets.left() + _MORE_EVICTIONS):
                return (
                    f"{_MORE_EVICTIONS} more evictions could {goal.gains.format(f'up to {more}')}"
                )
        code, count = codes.most_common(1)[0]
        return f"the rest is {'' if count == len(left) else 'mostly '}blocked by {code}"


def _exists(snapshot: Snapshot, key: str) -> bool:
    return any(workload.key == key for workload in snapshot.workloads.values()) or any(
        pod.key == key for pod in snapshot.pods
    )
