"""Plans that empty nodes: every pod gets a place, or nothing moves."""

import random

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.explanation.plans import make_plan
from rebalance.plan.request import DrainRequest
from rebalance.solver.milp.program import Program
from tests.harness.objects import HOST, LONG_AGO, Cluster, joining, running, spread
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of, routes, three_zones


def drain(cluster, *nodes, **policy):
    snapshot = from_objects(cluster.objects)
    plan = make_plan(snapshot, policy_of(**policy), DrainRequest(nodes))
    assert check_plan(snapshot, plan) == []
    return plan


def sized(**cores):
    cluster = Cluster()
    for name, cpu in cores.items():
        cluster.node(name, cpu=cpu)
    return cluster


@pytest.mark.parametrize("full_nodes", [0, 40])
def test_a_pod_on_another_node_makes_way(full_nodes):
    cluster = sized(old=8, a=6, b=3)
    cluster.app("large", ["old"], cpu=5)
    cluster.app("small", ["a"], cpu=3)
    for index in range(full_nodes):
        cluster.app(f"fixed-{index}", [cluster.node(f"n{index}", cpu=2)], cpu=2, kind=None)
    assert routes(drain(cluster, "old")) == [("small-0", "a", "b"), ("large-0", "old", "a")]


def test_packing_gets_the_same_help():
    cluster = sized(light=40, a=6, b=5)
    cluster.app("large", ["light"], cpu=5)
    cluster.app("small", ["a"], cpu=3)
    cluster.app("fixed", ["a", "b", "b"], cpu=1, kind=None)
    plan = plan_of(cluster, goals={"packing": {"low": {"cpu": 20}}})
    assert routes(plan) == [("small-0", "a", "b"), ("large-0", "light", "a")]


def test_one_node_that_cannot_be_emptied_leaves_all_alone():
    cluster = sized(one=4, two=4, spare=5)
    cluster.app("web", ["one"], cpu=3)
    cluster.app("api", ["two"], cpu=3)
    plan = drain(cluster, "one", "two")
    assert (plan.moves, len(plan.blockers)) == ((), 1)
    assert plan.blockers[0].subject in ("shop/web-0", "shop/api-0")
    assert check_plan(
        from_objects(cluster.objects), replace(drain(cluster, "one"), drains=("one", "two"))
    )


def test_each_protected_pod_is_listed_with_every_flag_that_it_needs():
    cluster = sized(old=8, spare=8)
    cluster.app(
        "dns",
        ["old"],
        namespace="kube-system",
        volumes=[{"name": "db", "emptyDir": {}}],
        kind="StatefulSet",
    )
    cluster.app("bare", ["old"], kind=None)
    cluster.app("agent", ["old"], kind="DaemonSet")
    plan = drain(cluster, "old")
    assert codes(plan) == {"kube-system/dns-0": "kube_system", "shop/bare-0": "no_controller"}
    assert "add --allow kubeSystem,localStorage" in [each.remedy for each in plan.blockers]


def test_a_soft_spread_rule_does_not_keep_a_pod_on_the_node():
    cluster = sized(old=8, a=8)
    cluster.app("web", ["old", "a"], topologySpreadConstraints=[spread("web", HOST, hard=False)])
    assert routes(drain(cluster, "old")) == [("web-0", "old", "a")]


@pytest.mark.parametrize("nodes", [12, 130])
def test_a_full_node_is_drained_into_many_that_score_alike(nodes):
    rng, cluster = random.Random(nodes), sized(old=64, **{f"n{i}": 8 for i in range(nodes)})
    for index in range(24):
        cluster.app(f"app-{index}", ["old"], cpu=rng.choice([1, 2, 3]))
    assert len(drain(cluster, "old").moves) == 24


def test_the_cordons_taint_takes_its_zone_out_of_a_rule_that_honours_taints():
    cluster = three_zones()
    rule = spread("web", nodeTaintsPolicy="Honor")
    cluster.app("web", list("abc"), topologySpreadConstraints=[rule])
    assert [source for _, source, _ in routes(drain(cluster, "a"))] == ["a"]


def test_a_spread_rule_that_leaves_no_place_is_named():
    cluster = three_zones()
    cluster.app("web", list("aabbcc"), topologySpreadConstraints=[spread("web", maxSkew=2)])
    (found,) = drain(cluster, "a").blockers
    assert "didn't match pod topology spread constraints" in found.message


def test_a_pod_goes_before_the_companion_that_it_needs():
    cluster = sized(a=8, b=8)
    cluster.app("cache", ["a", "b"], cpu=2)
    cluster.app("web", ["a", "b"], affinity=joining("cache"))
    assert routes(drain(cluster, "a")) == [("web-0", "a", "b"), ("cache-0", "a", "b")]


@pytest.mark.parametrize(("cores", "code"), [(4, "not_found"), (3, "no_spot")])
def test_no_spot_is_said_only_where_none_exists(cores, code):
    cluster = sized(a=8, b=cores, c=2)
    cluster.app("large", ["a"], cpu=4)
    cluster.app("small", ["a", "b"])
    assert codes(drain(cluster, "a")) == {"shop/large-0": code}


@pytest.mark.parametrize(("deadline", "moves"), [("40m", 2), ("20m", 0)])
def test_a_drain_of_several_nodes_must_end_by_the_deadline(deadline, moves):
    cluster = sized(a=8, b=8, c=8, d=8)
    cluster.app("web", list("abc"), terminationGracePeriodSeconds=900)
    plan = drain(cluster, "a", "b", guards={"deadline": deadline})
    assert (len(plan.moves), list(codes(plan).values())) == (moves, ["out_of_time"] * (not moves))


def dead(cluster, name):
    cluster.find("Node", name)["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]


def test_a_pod_that_cannot_end_is_named_and_the_others_are_moved():
    cluster = sized(old=8, a=8)
    (stuck, _) = cluster.app("queue", ["old", "a"], kind="StatefulSet")
    stuck["metadata"]["deletionTimestamp"] = LONG_AGO
    cluster.app("web", ["old"])
    dead(cluster, "old")
    plan = drain(cluster, "old")
    assert codes(plan) == {"shop/queue-0": "victim_stuck", "shop/web-0": "victim_stuck"}
    assert routes(plan) == [("web-0", "old", "a")]


def test_no_pod_leaves_a_dead_node_if_its_replacement_would_wait_for_its_end():
    cluster = sized(old=8, a=8)
    cluster.app("queue", ["old"], kind="StatefulSet")
    cluster.app("web", ["old"])
    dead(cluster, "old")
    plan = drain(cluster, "old")
    assert (routes(plan), codes(plan)["shop/queue-0"]) == ([("web-0", "old", "a")], "victim_stuck")


@pytest.mark.parametrize(
    ("nodes", "unready", "always_allow", "moved"),
    [
        (["old", "a"], 1, False, True),
        (["old", "a"], 2, True, True),
        (["old", "a"], 2, False, False),
        (["old"], 1, False, False),
    ],
)
def test_an_unready_pod_goes_unless_it_is_its_workloads_best_hope(
    nodes, unready, always_allow, moved
):
    cluster = sized(old=8, a=8, b=8)
    for pod in cluster.app("web", nodes)[:unready]:
        pod["status"] = running(ready=False)
    if always_allow:
        cluster.pdb("web", 2, 1)["spec"]["unhealthyPodEvictionPolicy"] = "AlwaysAllow"
    assert [move.pod for move in drain(cluster, "old").moves] == ["shop/web-0"] * moved


def test_many_nodes_are_drained_together_without_the_model(monkeypatch):
    monkeypatch.delattr(Program, "solve")
    cluster = sized(**{f"old-{i}": 16 for i in range(8)}, **{f"n{i}": 16 for i in range(8)})
    for index in range(120):
        cluster.app(f"app-{index}", [f"old-{index % 8}"], cpu=0.5 + index % 3 / 4)
    budgets = dict.fromkeys(("total", "perNode", "perNamespace"), 120)
    plan = drain(cluster, *(f"old-{i}" for i in range(8)), budgets=budgets)
    assert (len(plan.fixes), len(plan.moves)) == (8, 120)
