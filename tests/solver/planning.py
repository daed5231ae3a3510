"""Plans offline, from a cluster built in a few lines."""

import dataclasses

from msgspec.structs import replace

from rebalance.explanation.plans import make_plan
from rebalance.plan.request import POLICY_GOALS, ServeRequest
from rebalance.results.prediction import predict
from tests.harness.objects import GPU, Cluster
from tests.inputs import from_objects
from tests.policies import lenient_policy

ROOMY = {"total": 100, "perNode": 100, "perNamespace": 100}


def policy_of(**keys):
    return lenient_policy(**keys | {"budgets": ROOMY | keys.get("budgets", {})})


def plan_of(cluster, only="", time_limit=600, **policy):
    snapshot = from_objects(cluster.objects)
    return make_plan(
        snapshot,
        policy_of(**policy),
        ServeRequest(only) if only else POLICY_GOALS,
        time_limit=time_limit,
    )


def carried_out(snapshot, plan):
    """The cluster as the plan leaves it, with its replacements now pods that may be evicted."""

    def real(pod):
        return replace(pod, uid=pod.key, simulated=None, predicted=False) if pod.predicted else pod

    after = predict(snapshot, plan)
    return dataclasses.replace(after, pods=tuple(map(real, after.pods)))


def routes(plan):
    """Each move as (victim's name, source, target)."""
    return [(move.pod.partition("/")[2], move.source, move.target) for move in plan.moves]


def codes(plan, goal=None):
    return {b.subject: b.code for b in plan.blockers if goal in (None, b.goal)}


def outcome(plan, goal):
    return next(each for each in plan.outcomes if each.goal == goal)


def three_zones():
    cluster = Cluster()
    for zone in "abc":
        cluster.node(zone, zone)
    return cluster


def four_by_one(**serving):
    """Four nodes of four GPUs, each with one free."""
    cluster = Cluster()
    for index in range(4):
        cluster.app(f"serve-{index}", [cluster.node(f"gpu-{index}", gpu=4)] * 3, gpu=1, **serving)
    return cluster


def slots(**settings):
    return {"gpuFragmentation": {"shapes": [{"requests": {GPU: 4}}], **settings}}


def pool(*used, **options):
    """A four-GPU node for each count of one-GPU pods, each with a replica elsewhere."""
    cluster = Cluster()
    for index in range(len(used)):
        cluster.node(f"gpu-{index}", gpu=4, **options)
    nodes = [f"gpu-{index}" for index, pods in enumerate(used) for _ in range(pods)]
    cluster.app("serve", nodes, gpu=1)
    return cluster
