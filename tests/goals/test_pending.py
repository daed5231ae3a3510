"""Making room for waiting pods."""

import pytest

from rebalance.model.errors import InputError
from tests.harness.kueue_objects import Queued
from tests.harness.objects import NOW, ZONE, Cluster, joining, spread, taint
from tests.solver.planning import codes, four_by_one, outcome, plan_of, routes

PENDING = {"pending": {}}
MODEL = "nvidia.com/gpu.product"

ANY_GPU = {"allowModelChange": "any"}


def served(plan):
    return [key.partition("/")[2] for fix in plan.fixes for key in fix.serves]


def young(pods):
    for pod in pods:
        pod["metadata"]["creationTimestamp"] = NOW


def test_a_cluster_with_no_nodes_is_short_of_capacity():
    cluster = Cluster()
    cluster.app("train", [None], gpu=4)
    assert codes(plan_of(cluster)) == {"shop/train-0": "short_of_capacity"}


def test_one_node_is_cleared_into_the_gaps_of_the_others():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster)
    (cleared,) = plan.fixes[0].clears
    others = {f"gpu-{index}" for index in range(4)} - {cleared}
    assert {(source, target) for _, source, target in routes(plan)} == {
        (cleared, o) for o in others
    }
    assert served(plan) == ["train-0"]
    assert outcome(plan, "pending").optimal


@pytest.mark.parametrize("others", [0, 30], ids=["modelled whole", "pruned"])
def test_a_chain_moves_first_the_pod_that_makes_room_for_the_victim(others):
    cluster = Cluster()
    for index in range(others):
        cluster.app(f"full-{index}", [cluster.node(f"full-{index}", gpu=1)], gpu=1, kind=None)
    cluster.app("pair", [cluster.node("eight", gpu=8)], gpu=2)
    cluster.app("single", [cluster.node("two-a", gpu=2)], gpu=1)
    cluster.app("bare", [cluster.node("two-b", gpu=2)], gpu=1, kind=None)
    cluster.app("train", [None], gpu=8)
    assert routes(plan_of(cluster)) == [
        ("single-0", "two-a", "two-b"),
        ("pair-0", "eight", "two-a"),
    ]


def test_a_cpu_only_pod_that_strands_gpus_is_the_only_victim():
    cluster = Cluster()
    cluster.node("cpu")
    cluster.app("hog", [cluster.node("gpu", gpu=8)], cpu=28)
    cluster.app("small", ["gpu"], cpu=1, gpu=1)
    cluster.app("train", [None], cpu=8, gpu=4)
    assert routes(plan_of(cluster)) == [("hog-0", "gpu", "cpu")]


def test_the_higher_priority_is_served_though_the_lower_is_cheaper():
    cluster = Cluster()
    cluster.priority_class("urgent", 100, preemptionPolicy="Never")
    for name, pods, model in (("a", 2, "big"), ("b", 1, "small")):
        cluster.app(name, [cluster.node(name, gpu=4, labels={MODEL: model})] * pods, gpu=1)
    cluster.node("spare", gpu=3)
    urgent = {"priorityClassName": "urgent", "priority": 100, "preemptionPolicy": "Never"}
    cluster.app("high", [None], gpu=4, nodeSelector={MODEL: "big"}, **urgent)
    cluster.app("low", [None], gpu=4, nodeSelector={MODEL: "small"})
    plan = plan_of(cluster, goals=PENDING, budgets={"total": 2}, gpus=ANY_GPU)
    assert served(plan) == ["high-0"]
    assert codes(plan) == {"shop/low-0": "budget_total"}


def old_large_and_young_small():
    cluster = Cluster()
    cluster.app("many", [cluster.node("large", gpu=8, labels={MODEL: "big"})] * 3, gpu=1)
    for index in range(3):
        node = cluster.node(f"small-{index}", gpu=2, labels={MODEL: "small"})
        cluster.app(f"one-{index}", [node], gpu=1)
        young(cluster.app(f"quick-{index}", [None], gpu=2, nodeSelector={MODEL: "small"}))
    cluster.node("spare", gpu=3)
    cluster.app("old", [None], gpu=8)
    return cluster


def test_an_overdue_large_job_goes_before_cheap_small_ones():
    plan = plan_of(old_large_and_young_small(), goals=PENDING, budgets={"total": 3}, gpus=ANY_GPU)
    assert served(plan) == ["old-0"]


def test_until_a_job_is_overdue_the_most_pods_are_started():
    goals = {"pending": {"overdueAfter": "48h"}}
    plan = plan_of(old_large_and_young_small(), goals=goals, budgets={"total": 3}, gpus=ANY_GPU)
    assert sorted(served(plan)) == ["quick-0-0", "quick-1-0", "quick-2-0"]


@pytest.mark.parametrize(("budget", "started"), [(3, []), (4, ["train-0", "train-1"])])
def test_a_job_of_two_pods_is_served_whole_or_not_at_all(budget, started):
    cluster = Cluster()
    for index in range(4):
        cluster.app(f"serve-{index}", [cluster.node(f"gpu-{index}", gpu=4)] * 2, gpu=1)
    cluster.app("train", [None, None], gpu=4, kind="Job")
    plan = plan_of(cluster, goals=PENDING, budgets={"total": budget})
    assert sorted(served(plan)) == started
    assert len(plan.moves) == 2 * len(started)


def test_no_room_is_made_that_a_smaller_waiting_pod_would_take_on_the_way():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    cluster.app("small", [None], gpu=2)
    plan = plan_of(cluster, only="shop/train")
    assert plan.moves == ()
    assert codes(plan) == {"shop/train-0": "gap_taken"}
    assert "shop/small-0" in plan.blockers[0].message


def test_a_plan_for_one_pod_names_its_like_who_could_take_the_room():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    cluster.app("twin", [None], cpu=2, gpu=4)
    (fix,) = plan_of(cluster, only="shop/train-0").fixes
    assert (fix.serves, fix.rivals) == (("shop/train-0",), ("shop/twin-0",))


def test_a_plan_for_something_that_does_not_exist_is_an_error():
    with pytest.raises(InputError, match="shop/nothing"):
        plan_of(four_by_one(), only="shop/nothing")


def test_a_pod_that_already_fits_keeps_its_room_and_costs_no_eviction():
    cluster = four_by_one()
    cluster.app("about-to-start", [None], gpu=1)
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster, goals=PENDING)
    assert plan.moves == ()
    assert codes(plan) == {"shop/train-0": "short_of_capacity"}


def test_a_pod_held_by_a_taint_is_explained_and_not_served():
    cluster = Cluster()
    cluster.node("gpu", gpu=4, taints=[taint("dedicated")])
    cluster.app("train", [None], gpu=4)
    assert codes(plan_of(cluster)) == {"shop/train-0": "held_by_constraint"}


def test_room_is_not_made_at_the_cost_of_a_declared_spread():
    cluster = Cluster()
    nodes = [cluster.node(zone, zone, gpu=2) for zone in "ab"]
    cluster.app("web", nodes, gpu=1, topologySpreadConstraints=[spread("web", hard=False)])
    cluster.app("train", [None], gpu=2)
    plan = plan_of(cluster, goals=PENDING)
    assert plan.moves == ()
    assert codes(plan) == {"shop/train-0": "not_better"}


def two_models():
    cluster = Cluster()
    cluster.app("serve", [cluster.node("a100", gpu=4, labels={MODEL: "A100"})], gpu=1)
    cluster.node("t4", gpu=2, labels={MODEL: "T4"})
    cluster.app("train", [None], gpu=4)
    return cluster


def test_a_move_to_another_gpu_model_is_flagged():
    (move,) = plan_of(two_models(), gpus=ANY_GPU).moves
    assert (move.target, move.source_model, move.other_models) == ("t4", "A100", ("T4",))


def test_a_policy_can_forbid_a_change_of_gpu_model():
    plan = plan_of(two_models(), goals=PENDING, gpus={"allowModelChange": False})
    assert codes(plan) == {"shop/train-0": "model_change"}


def test_a_second_device_constrains_where_a_victim_goes():
    cluster = Cluster()
    cluster.node("plain", cpu=128, gpu=2)
    for name, gpus in (("big", 4), ("wired", 2)):
        cluster.find("Node", cluster.node(name, gpu=gpus))["status"]["allocatable"]["rdma/hca"] = (
            "1"
        )
    limits = {"nvidia.com/gpu": "1", "rdma/hca": "1"}
    main = {"name": "main", "image": "app:1", "resources": {"limits": limits}}
    cluster.app("serve", ["big"], containers=[main])
    cluster.app("train", [None], gpu=4)
    assert routes(plan_of(cluster)) == [("serve-0", "big", "wired")]


def test_an_overcommitted_node_must_lose_the_pod_of_its_unhealthy_gpu_too():
    cluster = Cluster()
    cluster.app("serve", [cluster.node("sick", gpu=2)] * 3, gpu=1)
    for index in range(5):
        cluster.node(f"single-{index}", gpu=1)
    cluster.app("train", [None], gpu=2)
    plan = plan_of(cluster, goals=PENDING)
    assert [source for _, source, _ in routes(plan)] == ["sick"] * 3
    assert served(plan) == ["train-0"]


def test_the_plan_says_what_a_larger_budget_could_buy():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster, goals=PENDING, budgets={"total": 2})
    assert codes(plan) == {"shop/train-0": "budget_total"}
    assert (
        outcome(plan, "pending").limit == "20 more evictions could start up to 1 more waiting pods"
    )


@pytest.mark.parametrize(
    ("budget", "code"), [("perNode", "budget_node"), ("perNamespace", "budget_namespace")]
)
def test_a_fix_is_not_begun_unless_all_of_it_fits_each_budget(budget, code):
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster, goals=PENDING, budgets={budget: 2})
    assert (plan.moves, codes(plan)) == ((), {"shop/train-0": code})


def test_with_no_time_the_plan_is_empty_and_says_so():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster, goals=PENDING, time_limit=0)
    assert (plan.moves, plan.timed_out, codes(plan)) == ((), True, {"shop/train-0": "time_limit"})
    assert (outcome(plan, "pending").gap, outcome(plan, "pending").optimal) == (1, False)


@pytest.mark.parametrize(("pods", "zones"), [(2, "ab"), (3, "abc"), (6, "aabbcc")])
def test_room_for_a_job_is_made_in_the_zones_that_its_hard_rule_asks_for(pods, zones):
    cluster = Cluster()
    for serving, zone in enumerate("abc", 1):
        for name in (f"{zone}{index}" for index in range(10)):
            cluster.app(f"serve-{name}", [cluster.node(name, zone, gpu=4)] * serving, gpu=1)
    rules = [spread("train")]
    cluster.app("train", [None] * pods, gpu=4, kind="Job", topologySpreadConstraints=rules)
    plan = plan_of(cluster, goals=PENDING)
    assert len(served(plan)) == pods
    assert [name[0] for name in plan.fixes[0].clears] == list(zones)


def test_no_room_is_made_on_a_node_that_an_autoscaler_is_about_to_remove():
    cluster = Cluster()
    leaving = [taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")]
    cluster.app("one", [cluster.node("leaving", gpu=4, taints=leaving)], gpu=1)
    cluster.app("two", [cluster.node("staying", gpu=4)] * 2, gpu=1)
    cluster.node("small", gpu=2)
    cluster.app("train", [None], gpu=4)
    assert {source for _, source, _ in routes(plan_of(cluster, goals=PENDING))} == {"staying"}


def test_a_target_that_no_fence_can_reach_does_not_use_up_the_search():
    cluster = Cluster()
    cluster.node("spot", gpu=2, taints=[taint("spot", "PreferNoSchedule")])
    cluster.app("bare", ["spot"], cpu=28, memory=100, kind=None)
    for index in range(14):
        cluster.app(f"pair-{index}", [cluster.node(f"cheap-{index}", gpu=3)], gpu=2)
    cluster.app("single", [cluster.node("dear", gpu=3)] * 2, gpu=1)
    cluster.app("train", [None], gpu=3)
    assert [source for _, source, _ in routes(plan_of(cluster, goals=PENDING))] == ["dear"] * 2


def test_a_victims_own_node_is_no_spot_for_it():
    cluster = Cluster()
    cluster.app("serve", [cluster.node("large", gpu=4)], gpu=1)
    cluster.node("closed", gpu=1, taints=[taint("dedicated")])
    cluster.app("bare", [cluster.node("full", gpu=1)], gpu=1, kind=None)
    cluster.app("train", [None], gpu=4)
    (why,) = plan_of(cluster, goals=PENDING).blockers
    assert "shop/serve-0 is in the way on large" in why.message


def test_room_for_a_job_that_keeps_together_is_made_in_one_zone():
    cluster = Cluster()
    for zone in "abc":
        for index in range(10):
            node = cluster.node(f"{zone}{index}", zone, gpu=4)
            cluster.app(f"serve-{node}", [node] * (2 if index else 1), gpu=1)
    cluster.app("train", [None] * 3, gpu=4, kind="Job", affinity=joining("train", ZONE))
    plan = plan_of(cluster, goals=PENDING)
    assert (len(served(plan)), len(plan.moves)) == (3, 5)
    assert len({source[0] for _, source, _ in routes(plan)}) == 1


def test_many_cheap_victims_that_ignore_fences_do_not_hide_a_dearer_fix():
    cluster = Cluster()
    for index in range(20):
        node = cluster.node(f"cheap-{index}", gpu=4)
        cluster.app(f"stubborn-{index}", [node], gpu=1, tolerations=[{"operator": "Exists"}])
    cluster.app("serve", [cluster.node("dear", gpu=4)] * 2, gpu=1)
    cluster.app("train", [None], gpu=4)
    assert [source for _, source, _ in routes(plan_of(cluster, goals=PENDING))] == ["dear"] * 2


def test_a_replacement_keeps_off_the_room_of_a_queued_job_that_fits_now():
    cluster = Queued()
    cluster.app("serve", [cluster.node("large", gpu=4, labels={MODEL: "a100"})], gpu=1)
    cluster.gpu_node("small", gpu=1, cpu=64)
    cluster.gpu_node("other", gpu=1, flavor="t4", cpu=4)
    cluster.app("train", [None], gpu=4)
    cluster.job("fits", gpu=1)
    plan = plan_of(cluster, goals=PENDING, gpus=ANY_GPU)
    assert [move.landing_set for move in plan.moves] == [("other",)]
