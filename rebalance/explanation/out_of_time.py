"""The answer for manifests whose pods could not be simulated within the time limit."""

from rebalance.demand.new_pods import most_pods
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Outcome, Plan
from rebalance.plan.request import Request
from rebalance.policy.schema import Policy
from rebalance.simulation.assumptions import prediction_assumptions


def unjudged(subject: str) -> Blocker:
    message = "time ran out before it was proven that its pods fit, or what would make them fit"
    return blocker(Code.TIME_LIMIT, subject, message)


def out_of_time_plan(snapshot: Snapshot, policy: Policy, request: Request) -> Plan:
    """The plan moves no pod and holds no room, and claims nothing about whether the pods fit."""
    most = sum(most_pods(snapshot, request.manifests))
    blockers = [unjudged(request.subject).replace(goal=request.goal)]
    if snapshot.partial:
        blockers.insert(0, blocker(Code.PARTIAL_SNAPSHOT, "snapshot", snapshot.partial))
    outcome = Outcome(goal=request.goal, bound=most, gap=most, optimal=False, search="out_of_time")
    return Plan(
        only=request.subject,
        manifests=tuple(each.document for each in request.manifests),
        outcomes=(outcome,),
        blockers=tuple(blockers),
        assumptions=tuple(prediction_assumptions(snapshot, policy)),
        timed_out=True,
        policy=policy,
    )
