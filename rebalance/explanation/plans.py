"""Makes a plan: the solver's fixes, with their holds and with the reasons for all that is left."""

import time
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from rebalance.checker.checker import Checker, malformed
from rebalance.cli.flags import Flag
from rebalance.demand.kueue_preemption import preemption_warnings
from rebalance.explanation.blockers import beyond_evictions, unfixed
from rebalance.explanation.drains import all_or_nothing, drain_warnings
from rebalance.explanation.out_of_time import out_of_time_plan
from rebalance.explanation.outcomes import goal_outcome
from rebalance.holds.choosing import with_holds
from rebalance.holds.verifying import hold_refusal
from rebalance.model.errors import RebalanceError
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import listed
from rebalance.placement.cutoff import OutOfTime, cut_off_after
from rebalance.plan.file import seal, stamped
from rebalance.plan.history import NO_HISTORY, History
from rebalance.plan.plan import Plan
from rebalance.plan.request import POLICY_GOALS, Request
from rebalance.plan.timing import past_deadline, total_seconds
from rebalance.policy.schema import Policy
from rebalance.results.drain import pods_left
from rebalance.simulation.assumptions import assumptions
from rebalance.simulation.simulation import Simulation
from rebalance.solver.planner import Planner

DEFAULT_TIME_LIMIT = 60.0
_NAMED = 3


def make_plan(
    snapshot: Snapshot,
    policy: Policy,
    request: Request = POLICY_GOALS,
    history: History = NO_HISTORY,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> Plan:
    """Raises UnknownSubject if the request names something that the snapshot lacks."""
    deadline = time.monotonic() + time_limit
    try:
        with cut_off_after(request.cutoff(deadline)):
            plan = _checked_plan(snapshot, policy, request.resolved(snapshot), history, deadline)
    except OutOfTime:
        plan = out_of_time_plan(snapshot, policy, request)
    return seal(stamped(plan, snapshot))


def _checked_plan(
    snapshot: Snapshot, policy: Policy, request: Request, history: History, deadline: float
) -> Plan:
    inputs = snapshot, policy, request, history
    simulation, checker = Simulation(*inputs), Checker(*inputs)
    plan = with_holds(simulation, _plan(simulation, Planner(simulation, checker, deadline)))
    if fault := malformed(snapshot, plan) or (
        plan.holds and hold_refusal(checker.simulation, plan)
    ):
        raise RebalanceError(f"the plan failed its own check, which is a bug: {fault.message}")
    return plan


def _plan(simulation: Simulation, planner: Planner) -> Plan:
    request, goals, guards = simulation.request, simulation.goals, simulation.policy.guards
    beyond_help = beyond_evictions(simulation)
    before = {goal: goal.figures() for goal in goals}
    if not simulation.snapshot.partial:
        planner.solve()
    left = {goal: unfixed(planner, goal) for goal in goals}
    if request.is_all_or_nothing:
        left = {g: all_or_nothing(simulation, g, planner.steps, each) for g, each in left.items()}
    steps = [] if request.is_all_or_nothing and any(left.values()) else planner.steps
    moves = tuple(replace(m, fix=n) for n, step in enumerate(steps, 1) for m in step.moves)
    plan = Plan(
        only=request.subject,
        drains=request.cordons,
        leave=request.leave,
        manifests=tuple(each.document for each in request.manifests),
        outcomes=tuple(goal_outcome(planner, g, steps, before[g], left[g]) for g in goals),
        fixes=tuple(replace(step.fix, number=n) for n, step in enumerate(steps, 1)),
        moves=moves,
        left_pods=pods_left(simulation.snapshot, request),
        blockers=(*chain.from_iterable(left.values()), *beyond_help),
        assumptions=assumptions(simulation, steps),
        timed_out=any(search.timed_out for search in planner.searches.values()),
        expected_seconds=total_seconds(guards, moves),
        policy=simulation.policy,
    )
    return replace(plan, warnings=(*_warnings(simulation, plan), *drain_warnings(simulation)))


def _warnings(simulation: Simulation, plan: Plan) -> Iterator[str]:
    if past_deadline(plan.policy.guards, "", plan.expected_seconds):
        yield "if its pods take all their time, a run skips the last fixes at the deadline"
    yield from preemption_warnings(simulation.snapshot.kueue, plan.fixes)
    if jobs := listed([str(each) for each in simulation.snapshot.suspensions], _NAMED):
        yield f"a run has suspended {jobs}; after a kill, `release` or an executing run resumes it"
    used = {move.target for move in plan.moves}.union(*(f.clears for f in plan.fixes if f.serves))
    reserved = simulation.snapshot.reserved(subject=simulation.request.subject)
    if taken := listed(sorted(used.intersection(reserved)), _NAMED):
        yield f"it uses room on {taken} that `run {Flag.FILENAME}` reserved; run that again"
