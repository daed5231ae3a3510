"""Putting pods back in place under their topology spread constraints."""

from collections import Counter

from tests.harness.objects import HOST, ZONE, Cluster, avoiding, on_nodes, spread, tolerating
from tests.solver.planning import codes, outcome, plan_of, routes, three_zones


def classes(plan):
    return Counter((source, target) for _, source, target in routes(plan))


def test_the_fewest_moves_even_out_a_workload():
    cluster = three_zones()
    cluster.app("web", ["a"] * 6, topologySpreadConstraints=[spread("web")])
    plan = plan_of(cluster)
    assert classes(plan) == {("a", "b"): 2, ("a", "c"): 2}
    assert [move.fences for move in plan.moves] == [()] * 4
    assert [(m.before, m.after) for m in outcome(plan, "spread").measures] == [(4, 0)]


def test_one_spot_is_promised_to_one_victim():
    cluster = Cluster()
    cluster.node("a", cpu=64)
    cluster.app("resident", [cluster.node("b", "b")], cpu=27, kind=None)
    for name in ("one", "two"):
        cluster.app(name, ["a"] * 2, cpu=4, topologySpreadConstraints=[spread(name)])
    plan = plan_of(cluster)
    assert classes(plan) == {("a", "b"): 1}
    assert list(codes(plan).values()) == ["no_spot"]


def test_each_move_mends_a_host_rule_and_a_zone_rule_together():
    cluster, places = Cluster(), []
    for zone, counts in (("a", (4, 2)), ("b", (3, 3)), ("c", (0, 0))):
        for index, count in enumerate(counts):
            places += [cluster.node(f"{zone}{index}", zone)] * count
    rules = [spread("store", HOST), spread("store", ZONE)]
    cluster.app("store", places, topologySpreadConstraints=rules)
    moves = routes(plan_of(cluster))
    assert Counter(source for _, source, _ in moves) == {"a0": 2, "b0": 1, "b1": 1}
    assert Counter(target for _, _, target in moves) == {"c0": 2, "c1": 2}


def test_pods_that_cannot_move_still_count():
    cluster = Cluster()
    rule = [spread("", labelSelector={"matchLabels": {"tier": "front"}})]
    for name, zone, kind in (("bare", "a", None), ("web", "b", "ReplicaSet")):
        nodes = [cluster.node(zone, zone)] * 3
        cluster.app(
            name, nodes, kind=kind, labels={"tier": "front"}, topologySpreadConstraints=rule
        )
    plan = plan_of(cluster)
    assert (plan.moves, plan.blockers) == ((), ())


def test_with_too_few_domains_each_may_hold_only_max_skew_pods():
    cluster = Cluster()
    cluster.node("b", "b")
    rule = spread("web", minDomains=3)
    cluster.app("web", [cluster.node("a")] * 4, topologySpreadConstraints=[rule])
    plan = plan_of(cluster)
    assert classes(plan) == {("a", "b"): 1}
    assert [(m.before, m.after) for m in outcome(plan, "spread").measures] == [(3, 2)]


def pulled_back(**spec):
    cluster = Cluster()
    cluster.node("fast", cpu=128, memory=512, labels={"disk": "nvme"})
    cluster.app("resident", [cluster.node("slow")], cpu=24, memory=96, kind=None)
    rule, pull = spread("web", HOST, hard=False), on_nodes("disk", "nvme", weight=100)
    cluster.app("web", ["fast"] * 2, topologySpreadConstraints=[rule], affinity=pull, **spec)
    return cluster


def test_the_source_is_fenced_when_a_preference_would_pull_the_pod_back():
    (move,) = plan_of(pulled_back()).moves
    assert (move.source, move.landing_set, move.fences) == ("fast", ("slow",), ("fast",))


def test_without_steering_a_pod_that_would_come_back_stays():
    plan = plan_of(pulled_back(), steering="none")
    assert (plan.moves, codes(plan)) == ((), {"shop/web": "not_attracted"})


def test_a_pod_that_tolerates_the_fence_stays():
    plan = plan_of(pulled_back(tolerations=[tolerating("rebalance/fence")]))
    assert (plan.moves, codes(plan)) == ((), {"shop/web": "not_attracted"})


def test_a_small_zone_is_counted_on_only_under_a_hard_rule():
    cluster = Cluster()
    sizes = (("a", 100), ("b", 100), ("c", 3))
    nodes = {zone: [cluster.node(f"{zone}{i}", zone) for i in range(n)] for zone, n in sizes}
    for name in ("hard", "soft"):
        rule = spread(name, hard=name == "hard")
        cluster.app(name, [*nodes["a"][:2], nodes["b"][0]], topologySpreadConstraints=[rule])
    plan = plan_of(cluster)
    assert [(m.workload, m.landing_set) for m in plan.moves] == [("shop/hard", ("c0", "c1", "c2"))]
    assert codes(plan) == {"shop/soft": "not_attracted"}


def test_a_replacement_cannot_use_a_domain_that_its_victim_still_closes():
    def moves(kind):
        cluster = Cluster()
        for name, zone in (("a0", "a"), ("a1", "a"), ("b0", "b")):
            cluster.node(name, zone)
        rule = spread("", HOST, labelSelector={"matchLabels": {"tier": "front"}})
        shared = {"labels": {"tier": "front"}, "topologySpreadConstraints": [rule]}
        cluster.app("bare", ["a0", "b0"], kind=None, **shared)
        cluster.app("web", ["a0", "b0"], kind=kind, affinity=avoiding("web", ZONE), **shared)
        return routes(plan_of(cluster))

    assert moves("StatefulSet") == [("web-0", "a0", "a1")]
    assert moves("ReplicaSet") == []


def test_the_budget_goes_to_the_workload_that_is_cheapest_to_disturb():
    cluster = three_zones()
    cluster.priority_class("high", 1000)
    high = {"priorityClassName": "high", "priority": 1000}
    cluster.app("api", ["a"] * 2, topologySpreadConstraints=[spread("api")], **high)
    cluster.app("batch", ["a"] * 2, topologySpreadConstraints=[spread("batch")])
    plan = plan_of(cluster, budgets={"total": 1})
    assert [move.workload for move in plan.moves] == ["shop/batch"]
    assert codes(plan) == {"shop/api": "budget_total"}


def test_many_workloads_share_the_budget_of_each_namespace():
    cluster = Cluster()
    nodes = [cluster.node(f"a{i}") for i in range(20)]
    for index in range(20):
        cluster.node(f"b{index}", "b")
        rule = [spread(f"web{index}")]
        namespace = f"team-{index % 4}"
        cluster.app(f"web{index}", nodes, 0.1, namespace=namespace, topologySpreadConstraints=rule)
    plan = plan_of(cluster, budgets={"total": 50, "perNamespace": 3})
    assert Counter(move.pod.partition("/")[0] for move in plan.moves) == {
        f"team-{index}": 3 for index in range(4)
    }
    assert set(codes(plan).values()) == {"budget_namespace"}


def test_only_the_kinds_of_constraint_that_the_policy_names_are_mended():
    cluster = three_zones()
    for name in ("hard", "soft"):
        cluster.app(name, ["a"] * 2, topologySpreadConstraints=[spread(name, hard=name == "hard")])
    plan = plan_of(cluster, goals={"spread": {"constraints": ["DoNotSchedule"]}})
    assert [move.workload for move in plan.moves] == ["shop/hard"]
