"""Makes a plan: each goal in order of rank, with what the goals above it left of the budgets."""

import time
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from msgspec.structs import replace

from rebalance.checker.checker import Checker, malformed
from rebalance.explanation.drains import all_or_none, drain_warnings, pods_in_the_way
from rebalance.goals.drain import Drain
from rebalance.goals.findings import Finding
from rebalance.goals.goal import Goal
from rebalance.holds.candidates import autoscaler_warnings
from rebalance.holds.choosing import choose_holds
from rebalance.holds.verifying import hold_refusal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import InputError, RebalanceError
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import listed
from rebalance.plan.file import seal, stamped
from rebalance.plan.plan import Hold, Measure, Outcome, Plan, Step
from rebalance.plan.request import POLICY_GOALS, PlanRequest
from rebalance.plan.timing import past_deadline, total_seconds
from rebalance.policy.schema import Policy
from rebalance.simulation import replay
from rebalance.simulation.assumptions import assumptions
from rebalance.simulation.reserved_room import reserved_nodes
from rebalance.simulation.simulation import Simulation
from rebalance.solver.milp.formulation import about
from rebalance.solver.search import Search

DEFAULT_TIME_LIMIT = 60.0
_MORE_EVICTIONS = 20  # the step by which a plan says what a larger budget would buy


class UnknownSubject(InputError):
    """The snapshot has nothing of the name that the request asks to serve."""


def make_plan(
    snapshot: Snapshot,
    policy: Policy,
    request: PlanRequest = POLICY_GOALS,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> Plan:
    """The checker has accepted each of its fixes in turn."""
    simulation, checker = Simulation(snapshot, policy, request), Checker(snapshot, policy, request)
    plan = _Planner(simulation, checker, time.monotonic() + time_limit).plan()
    if fault := malformed(snapshot, plan) or (
        plan.holds and hold_refusal(checker.simulation, plan)
    ):
        raise RebalanceError(f"the plan failed its own check, which is a bug: {fault.message}")
    return seal(stamped(plan, snapshot))


class _Planner:
    def __init__(self, simulation: Simulation, checker: Checker, deadline: float) -> None:
        self._simulation = simulation
        self._checker = checker
        self._budgets = replay.budgets_left(simulation.policy, simulation.request)
        self._only = simulation.request.subject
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
        if simulation.request.nodes_to_empty:
            left[Drain.name] = [all_or_none(each) for each in left[Drain.name]] or self._too_slow()
            if left[Drain.name]:
                self._steps.clear()  # all of the nodes, or none
        numbered = list(enumerate(self._steps, 1))
        plan = Plan(
            only=self._only,
            drains=simulation.request.nodes_to_empty,
            manifests=tuple(each.document for each in simulation.request.manifests),
            outcomes=tuple(self._outcome(g, before[g.name], left[g.name]) for g in goals),
            fixes=tuple(replace(step.fix, number=number) for number, step in numbered),
            moves=tuple(replace(m, fix=number) for number, step in numbered for m in step.moves),
            blockers=(*(each for found in left.values() for each in found), *held),
            assumptions=assumptions(simulation, self._steps),
            timed_out=any(search.timed_out for search in self._searches.values()),
            expected_seconds=total_seconds(
                simulation.policy.guards, (move for step in self._steps for move in step.moves)
            ),
            policy=simulation.policy,
        )
        if past_deadline(plan.policy.guards, "", plan.expected_seconds):
            warning = "if its pods take all their time, a run skips the last fixes at the deadline"
            plan = replace(plan, warnings=(warning,))
        used = {move.target for move in plan.moves}.union(
            *(f.clears for f in plan.fixes if f.serves)
        )
        if taken := sorted(used.intersection(simulation.snapshot.reserved(subject=self._only))):
            warning = f"it uses room on {listed(taken, 3)} that `run -f` reserved; run that again"
            plan = replace(plan, warnings=(*plan.warnings, warning))
        plan = replace(plan, warnings=(*plan.warnings, *drain_warnings(simulation)))
        return self._with_reservation(plan) if plan.manifests else self._with_holds(plan)

    def _too_slow(self) -> list[Blocker]:
        """A drain that the deadline cut short would leave its nodes cordoned, and in use."""
        guards, nodes = self._simulation.policy.guards, self._simulation.request.nodes_to_empty
        seconds = total_seconds(guards, (move for step in self._steps for move in step.moves))
        late = past_deadline(guards, ", ".join(nodes), seconds)
        return [replace(late, goal=Drain.name)] if late else []

    def _with_reservation(self, plan: Plan) -> Plan:
        simulation, seconds = self._simulation, self._simulation.request.hold_seconds
        if not seconds or simulation.snapshot.partial:
            return plan
        if not (nodes := reserved_nodes(simulation)):
            warning = "a small pod that comes first may take a larger one's room, so none is held"
            return plan if plan.blockers else replace(plan, warnings=(*plan.warnings, warning))
        if not simulation.most_fences:
            return replace(
                plan, warnings=(*plan.warnings, "without fences, nothing holds the room")
            )
        holds = tuple(Hold(node=node, reason="reserved", shape=plan.only) for node in nodes)
        return replace(plan, holds=holds, hold_seconds=seconds)

    def _with_holds(self, plan: Plan) -> Plan:
        goal = self._simulation.holding_goal
        if goal is None or self._simulation.snapshot.partial:
            return plan
        holds = choose_holds(self._simulation, goal)
        return replace(
            plan,
            holds=holds,
            hold_seconds=round(goal.settings.hold_for),
            warnings=(*plan.warnings, *autoscaler_warnings(goal, holds)),
        )

    def _search(self) -> None:
        """Until nothing changes, since one goal's fix can open the way to another's."""
        searched_at: dict[str, int] = {}
        while goal := self._next_goal(searched_at):
            search = Search(self._simulation, self._checker, goal, self._budgets, self._deadline)
            earlier = sum(step.fix.gain for step in self._steps if step.fix.goal == goal.name)
            search.run()
            # What failed the checker may pass now that the goal's later fixes are made.
            searched_at[goal.name] = len(self._steps) + (
                0 if search.rejected.outdated else len(search.steps)
            )
            self._steps += search.steps
            self._searches[goal.name] = search
            # A bound holds from where its search began; other goals' fixes may open more.
            self._bounds[goal.name] = max(self._bounds.get(goal.name, 0), earlier + search.bound)

    def _next_goal(self, searched_at: Mapping[str, int]) -> Goal[Any] | None:
        """The highest that has not been searched since the last fix was added."""
        has_means = self._budgets.left() and time.monotonic() < self._deadline
        for goal in self._simulation.goals:
            seen = searched_at.get(goal.name)
            if seen is None or (has_means and seen < len(self._steps)):
                return goal
        return None

    def _held(self) -> list[Blocker]:
        """What no eviction could mend."""
        simulation = self._simulation
        held = [replace(b, goal=goal.name) for goal in simulation.goals for b in goal.blockers()]
        if unknown := set(simulation.request.nodes_to_empty) - simulation.placement.index.keys():
            name, known = min(unknown), simulation.placement.index
            close = "".join(f"; did you mean {n}?" for n in get_close_matches(name, known, 1))
            raise UnknownSubject(f"there is no node {name}{close}")
        if not self._only:
            return held
        named = [w for w in simulation.pending.waiters if self._only in w.demand.names]
        if not named and not _exists(simulation.snapshot, self._only):
            raise UnknownSubject(f"--for {self._only}: there is no such pod or workload")
        subjects = {
            name for waiter in named for name in (waiter.demand.subject, *waiter.demand.names)
        }
        return [each for each in held if each.subject in subjects]

    def _blockers(self, goal: Goal[Any]) -> list[Blocker]:
        search = self._searches.get(goal.name)
        if search is None:
            return []
        search.changed()
        if isinstance(goal, Drain):
            findings = list(goal.findings())
            by_pod = list(pods_in_the_way(search.victims, findings))
            if any(each.code == Code.NO_SPOT for each in by_pod):
                by_pod = self._unless_proven(search, findings, by_pod)
            if by_pod:
                return [replace(each, goal=goal.name) for each in by_pod]
        blockers, impossible = [], dict[Hashable, bool]()
        for tier in search.tiers():
            formulation = search.formulate(tier)
            for found in tier:
                if rejection := search.rejected.last(found):
                    why = about(found, rejection)
                elif search.timed_out:
                    why = about(found, blocker(Code.TIME_LIMIT, found.subject, "time ran out"))
                else:
                    why = formulation.why_not(found)
                if why.code == Code.NO_SPOT:
                    if found.topic not in impossible:
                        impossible[found.topic] = search.formulate([found]).is_impossible(
                            self._deadline
                        )
                    why = why if impossible[found.topic] else _not_found(why)
                blockers.append(replace(why, goal=goal.name))
        return blockers

    def _unless_proven(
        self, search: Search, findings: Sequence[Finding], by_pod: list[Blocker]
    ) -> list[Blocker]:
        """A pod with no spot as things stand may get one if others move aside."""
        if any(search.formulate([found]).is_impossible(self._deadline) for found in findings):
            return by_pod
        tried = (about(f, why) for f in findings if (why := search.rejected.last(f)))
        causes = [each for each in tried if each.code != Code.NO_SPOT]
        return [*causes, *(_not_found(b) if b.code == Code.NO_SPOT else b for b in by_pod)]

    def _outcome(self, goal: Goal[Any], before: dict[str, int], left: list[Blocker]) -> Outcome:
        own = [step for step in self._steps if step.fix.goal == goal.name]
        gain = sum(step.fix.gain for step in own)
        bound, search = self._bounds.get(goal.name, 0), self._searches.get(goal.name)
        optimal = search is not None and gain == bound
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
            optimal=optimal,
            search="proven"
            if optimal
            else "out_of_time"
            if search and search.timed_out
            else "restricted",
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


def _not_found(why: Blocker) -> Blocker:
    message = f"{why.message}; no moves that would make room were found, though some may exist"
    return replace(why, code=Code.NOT_FOUND.value, message=message)


def _exists(snapshot: Snapshot, key: str) -> bool:
    return any(workload.key == key for workload in snapshot.workloads.values()) or any(
        pod.key == key for pod in snapshot.pods
    )
