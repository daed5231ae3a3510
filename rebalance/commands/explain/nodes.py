"""Answers `explain node/NAME`: what it would take to empty that node."""

from rebalance.commands.explain.answers import with_fix
from rebalance.explanation.options import with_options
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.plan.request import PlanRequest
from rebalance.policy.schema import Policy
from rebalance.results.drain import pods_left
from rebalance.results.explanation import Answer, Explanation
from rebalance.solver.planner import make_plan


def explain_node(
    snapshot: Snapshot, policy: Policy, request: PlanRequest, time_limit: float, command: str = ""
) -> Explanation:
    (node,) = request.nodes_to_empty
    plan = make_plan(snapshot, policy, request, time_limit=time_limit)
    plan = with_options(snapshot, plan, request, time_limit, command)
    pods = tuple(pods_left(snapshot, [node]))
    if plan.moves and not plan.blockers:
        verdict, message = (
            "can_be_emptied",
            f"{counted(len(plan.moves), 'eviction')} would empty it",
        )
    elif not plan.blockers:
        verdict, message = "empty", "it runs no pod but its own"
        message += ", once those that are terminating have ended" * bool(pods)
    elif plan.options:
        verdict, message = (
            "blocked",
            "the policy does not allow it to be emptied, but an option would",
        )
    else:
        verdict, message = "blocked", "no moves that can be proven would empty it"
    subject = f"node/{node}"
    answer = Answer(
        subject=subject,
        state="running",
        verdict=verdict,
        message=message,
        count=len(pods),
        pods=pods,
    )
    explanation = Explanation(
        subject=subject, nodes=len(snapshot.nodes), answers=(answer,), assumptions=plan.assumptions
    )
    return with_fix(explanation, plan)
