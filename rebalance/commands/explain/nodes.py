"""Answers `explain node/NAME`: what it would take to empty that node."""

from rebalance.commands.explain.answers import with_fix
from rebalance.commands.planning import Pipeline
from rebalance.model.values.wording import counted
from rebalance.plan.request import DrainRequest
from rebalance.results.drain import pods_to_go
from rebalance.results.explanation import Answer, Explanation


def explain_node(pipeline: Pipeline, node: str) -> Explanation:
    snapshot = pipeline.snapshot
    plan = pipeline.with_options(pipeline.plan(DrainRequest((node,))))
    pods = tuple(pods_to_go(snapshot, plan.request))
    if not plan.blockers and plan.moves:
        verdict = "can_be_emptied"
        message = f"{counted(len(plan.moves), 'eviction')} would empty it"
    elif not plan.blockers:
        later = ", once those that are terminating have ended" if pods else ""
        verdict, message = "empty", f"it runs no pod but its own{later}"
    else:
        verdict, message = "blocked", "no moves that can be proven would empty it"
        if plan.options:
            message = "the policy does not allow it to be emptied, but an option would"
    subject = f"node/{node}"
    answer = Answer(subject, "running", verdict, message, count=len(pods), pods=pods)
    explanation = Explanation(
        subject=subject, nodes=len(snapshot.nodes), answers=(answer,), assumptions=plan.assumptions
    )
    return with_fix(explanation, plan)
