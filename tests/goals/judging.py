"""Puts a cluster and a goal to the planner, or to `rebalance run --execute` on a live cluster."""

import dataclasses

from rebalance.explanation.plans import make_plan
from tests.inputs import from_objects
from tests.policies import lenient_policy
from tests.solver.planning import carried_out

NOON = 1767268800  # twelve hours after the builder's pods were made


@dataclasses.dataclass
class Result:
    moves: list  # (victim, source, where its replacement landed), sorted
    blockers: dict  # code by subject
    figures: dict  # (before, after) by label

    @property
    def routes(self):
        """The moves with each victim's app for its name, since alike victims are a free choice."""
        return sorted((name.rpartition("-")[0], *nodes) for name, *nodes in self.moves)


def plan_of(cluster, goals, **policy):
    snapshot = from_objects(cluster.objects, NOON)
    return snapshot, make_plan(snapshot, lenient_policy(goals=goals, **policy))


def planned(cluster, goals, **policy):
    """Also checks that the plan leaves nothing for the next one."""
    snapshot, plan = plan_of(cluster, goals, **policy)
    if not ("budgets" in policy or snapshot.node_usage):
        assert make_plan(carried_out(snapshot, plan), plan.policy).moves == ()
    measures = [measure for outcome in plan.outcomes for measure in outcome.measures]
    return Result(
        sorted((_name(move.pod), move.source, move.target) for move in plan.moves),
        {each.subject: each.code for each in plan.blockers},
        {each.label: (each.before, each.after) for each in measures},
    )


def executed(live, tool, cluster, goals, **policy):
    """The moves are as the stand-in kubelet saw them, not as the tool reports them."""
    if cluster:
        live.load(cluster)
    live.kubelet.forget()
    path = tool.policy(goals=goals, **policy)
    plan = tool("run", "--execute", "--policy", path, "-o", "json").expect(0).json()["plan"]
    moves = sorted((move.victim, move.source, move.target or "") for move in live.kubelet.moves)
    assert [name for name, *_ in moves] == sorted(live.evicted())
    assert all(pod["spec"].get("nodeName") for pod in live.pods())
    assert "rebalance/fence" not in str(live.taints())
    measures = [measure for outcome in plan["outcomes"] for measure in outcome["measures"]]
    return Result(
        moves,
        {each["subject"]: each["code"] for each in plan["blockers"]},
        {each["label"]: (each["before"], each["after"]) for each in measures},
    )


def in_state(pod, state, restarts=0, init=False):
    """Gives the pod's container a state, such as {"waiting": {"reason": "CrashLoopBackOff"}}."""
    status = {"name": "setup" if init else "main", "image": "app:1", "imageID": "", "ready": False}
    key = "initContainerStatuses" if init else "containerStatuses"
    pod["status"][key] = [status | {"state": state, "restartCount": restarts}]


def _name(key):
    return key.partition("/")[2]
