"""Objects come and go between two lists, so any reference may lead nowhere."""

import random

import pytest

from rebalance.commands.explain.named import explain_named
from rebalance.commands.planning import Pipeline, Searching
from rebalance.commands.status import status_of
from rebalance.explanation.plans import make_plan
from rebalance.goals.registry import settings_types
from rebalance.results.result import Result
from tests.goals.judging import in_state
from tests.harness.objects import HOST, avoiding, joining, on_nodes, spread, taint
from tests.inputs import from_objects
from tests.solver.planning import policy_of
from tests.solver.random_clusters import mixed_cluster

REFERRED_TO = (
    *("Node", "ReplicaSet", "Deployment", "StatefulSet", "Namespace", "PriorityClass"),
    *("PersistentVolumeClaim", "PersistentVolume", "RuntimeClass"),
)
SETTINGS = {"lifetime": {"maxAge": "1h"}, "load": {"high": {"cpu": 30}, "low": {"cpu": 25}}}


def with_dangling_references(seed):
    rng, cluster = random.Random(seed), mixed_cluster(seed)
    nodes = [o["metadata"]["name"] for o in cluster.objects if o["kind"] == "Node"]
    cluster.add("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="runsc")
    claim = cluster.zonal_claim("data", "a", modes=[rng.choice(["ReadWriteOnce", "ReadWriteMany"])])
    for name, spec in {
        "stored": {
            "volumes": [claim],
            "topologySpreadConstraints": [spread("stored", HOST, False)],
        },
        "ranked": cluster.priority_class("high", 5) | {"affinity": on_nodes(HOST, nodes[1])},
        "boxed": {"runtimeClassName": "sandbox", "affinity": avoiding("boxed", weight=10)},
        "near": {"affinity": joining("stored") | avoiding("near")},
    }.items():
        pods = cluster.app(name, rng.choices(nodes, k=3), 0.1, kind="Deployment", **spec)
        in_state(pods[0], {"waiting": {"reason": "CrashLoopBackOff"}}, restarts=150)
        pods[1]["status"]["phase"] = rng.choice(["Running", "Running", "Failed"])
    cluster.app("late", [None], 15)[0]["status"]["nominatedNodeName"] = nodes[0]
    cluster.find("Node", nodes[1])["spec"]["taints"] = [taint("retired")]
    gone = [cluster.find("Node", nodes[0])]
    gone += [o for o in cluster.objects if o["kind"] in REFERRED_TO and rng.random() < 0.2]
    return from_objects(o for o in cluster.objects if o not in gone)


@pytest.mark.parametrize("goal", settings_types())
def test_every_goal_plans_and_moves_only_pods_whose_node_and_owner_exist(goal):
    for seed in range(8):
        snapshot = with_dangling_references(seed)
        protect = {"persistentVolumeClaims": False, "degraded": bool(seed % 2)}
        policy = policy_of(goals={goal: SETTINGS.get(goal, {})}, protect=protect)
        plan = make_plan(snapshot, policy)
        nodes, pods = {n.name for n in snapshot.nodes}, {pod.key: pod for pod in snapshot.pods}
        for move in (move for move in plan.moves if move.target):
            assert {move.source, *move.landing_set} <= nodes, seed
            assert snapshot.workload("shop", pods[move.pod].owner), seed
        result = Result(snapshot, policy, plan)
        assert status_of(Pipeline(snapshot, policy, Searching(60))).nodes == len(nodes)
        assert len(result.layouts) == 2


def test_explain_answers_for_every_pod():
    snapshot = with_dangling_references(1)
    for pod in snapshot.pods:
        assert explain_named(Pipeline(snapshot, policy_of(), Searching(60)), pod.key).answers, (
            pod.key
        )
