"""Freeing slots before anything waits for them."""

from functools import partial

import pytest

from rebalance.explanation.plans import make_plan
from rebalance.results.prediction import predict
from tests.harness.objects import GPU, Cluster, spread, taint
from tests.inputs import from_objects
from tests.solver import planning
from tests.solver.planning import codes, four_by_one, outcome, routes

# These clusters are of only replicas, which by default do not go down for a slot.
plan_of = partial(planning.plan_of, protect={"onlyReplica": False})


def slots_of(*gpus, **settings):
    return {"gpuFragmentation": {"shapes": [{"requests": {GPU: n}} for n in gpus], **settings}}


def test_a_slot_of_the_policys_shape_is_freed_and_the_next_plan_is_empty():
    cluster = four_by_one()
    plan = plan_of(cluster, goals=slots_of(4))
    assert len({source for _, source, _ in routes(plan)}) == 1
    assert [(m.before, m.after) for m in outcome(plan, "gpuFragmentation").measures] == [(0, 1)]
    assert make_plan(predict(from_objects(cluster.objects), plan), plan.policy).moves == ()


def test_a_slot_that_costs_more_than_the_cap_is_left():
    plan = plan_of(four_by_one(), goals=slots_of(4, maxEvictionsPerSlot=2))
    assert (plan.moves, codes(plan)) == ((), {f"4 {GPU}": "too_costly"})


def test_with_no_shape_given_and_no_multi_gpu_pod_nothing_moves():
    assert plan_of(four_by_one()).moves == ()


def test_shapes_are_taken_from_the_cluster():
    cluster = Cluster()
    cluster.app("train", [cluster.node("busy", gpu=2)], gpu=2)
    cluster.app("bare", [cluster.node("a", gpu=2)], gpu=1, kind=None)
    cluster.app("serve", [cluster.node("b", gpu=2)], gpu=1)
    assert routes(plan_of(cluster)) == [("serve-0", "b", "a")]


def test_a_free_slot_is_fenced_so_that_the_replacement_does_not_spoil_it():
    cluster = Cluster()
    cluster.node("empty", cpu=128, memory=512, gpu=2)
    cluster.app("bare", [cluster.node("a", gpu=2)], cpu=20, gpu=1, kind=None)
    cluster.app("serve", [cluster.node("b", gpu=2)], gpu=1)
    (move,) = plan_of(cluster, goals=slots_of(2)).moves
    assert (move.landing_set, move.fences) == (("a",), ("b", "empty"))


def test_a_large_slot_is_never_given_up_for_small_ones():
    cluster = Cluster()
    cluster.node("whole", gpu=4)
    cluster.app("serve", [cluster.node("a", gpu=2)], gpu=1)
    shapes = [{"requests": {GPU: 2}}, {"requests": {GPU: 4}}]
    assert plan_of(cluster, goals={"gpuFragmentation": {"shapes": shapes}}).moves == ()


def test_it_does_not_undo_a_spread():
    cluster = Cluster()
    nodes = [cluster.node(zone, zone, gpu=2) for zone in "ab"]
    nodes.append(cluster.node("c", "c", gpu=1))
    cluster.app("web", nodes, gpu=1, topologySpreadConstraints=[spread("web", hard=False)])
    plan = plan_of(cluster, goals=slots_of(2))
    assert (plan.moves, codes(plan)) == ((), {f"2 {GPU}": "not_better"})


@pytest.mark.parametrize(
    ("resource", "named"),
    [
        ("nvidia.com/mig-1g.10gb", []),
        ("amd.com/gpu", []),
        ("habana.ai/gaudi", []),
        ("example.com/npu", ["example.com/npu"]),
    ],
)
def test_other_kinds_of_gpu_are_counted_apart(resource, named):
    def asking(count):
        return [{"name": "main", "image": "app:1", "resources": {"limits": {resource: str(count)}}}]

    cluster = Cluster()
    cluster.node("plain", gpu=8)
    for name in ("a", "b", "busy"):
        cluster.find("Node", cluster.node(name))["status"]["allocatable"][resource] = "2"
    cluster.app("train", ["busy"], containers=asking(2))
    cluster.app("bare", ["a"], containers=asking(1), kind=None)
    cluster.app("serve", ["b"], containers=asking(1))
    assert routes(plan_of(cluster, gpus={"resources": named})) == [("serve-0", "b", "a")]


@pytest.mark.parametrize("goals", [slots_of(4), {"gpuFragmentation": {}}])
def test_no_slot_is_freed_behind_a_taint_that_no_gpu_pod_tolerates(goals):
    cluster = Cluster()
    cluster.app("train", [cluster.node("busy", gpu=4)], gpu=4)
    cluster.app("one", [cluster.node("closed", gpu=4, taints=[taint("repair")])], gpu=1)
    cluster.app("two", [cluster.node("open", gpu=4)] * 2, gpu=1)
    cluster.node("small", gpu=2)
    assert {source for _, source, _ in routes(plan_of(cluster, goals=goals))} == {"open"}


def test_no_slot_is_freed_on_nodes_that_the_shapes_pods_do_not_select():
    cluster = Cluster()
    busy = cluster.node("busy", gpu=2, labels={"model": "a100"})
    cluster.app("train", [busy], gpu=2, nodeSelector={"model": "a100"})
    cluster.app("serve", [cluster.node(name, gpu=2) for name in "ab"], gpu=1)
    assert plan_of(cluster).moves == ()


def test_a_victim_may_leave_the_nodes_of_a_shape():
    cluster = Cluster()
    cluster.app("serve", [cluster.node("large", gpu=4, labels={"pool": "training"})], gpu=1)
    cluster.node("small", gpu=1)
    shapes = [{"requests": {GPU: 4}, "nodeSelector": {"pool": "training"}}]
    plan = plan_of(cluster, goals={"gpuFragmentation": {"shapes": shapes}})
    assert routes(plan) == [("serve-0", "large", "small")]


def test_a_cheap_slot_does_not_pay_for_one_above_the_cap():
    cluster = Cluster()
    cluster.app("cheap", [cluster.node("cheap", gpu=8)], gpu=1)
    cluster.node("for-cheap", gpu=1)
    only = {"nodeSelector": {"pool": "dear"}}
    dear, a, b = (
        cluster.node(name, gpu=gpus, labels={"pool": "dear"})
        for name, gpus in (("dear", 8), ("a", 4), ("b", 3))
    )
    cluster.app("pair", [dear] * 2, gpu=2, **only)
    cluster.app("single", [a], gpu=1, **only)
    cluster.app("bare", [b] * 2, gpu=1, kind=None)
    assert len(plan_of(cluster, goals=slots_of(8)).moves) == 4
    plan = plan_of(cluster, goals=slots_of(8, maxEvictionsPerSlot=2))
    assert [victim for victim, _, _ in routes(plan)] == ["cheap-0"]


def test_a_slot_is_freed_of_a_cpu_pod_where_no_pod_uses_a_gpu_yet():
    cluster = Cluster()
    cluster.app("web", [cluster.node("gpu", gpu=4)], cpu=20)
    cluster.node("plain")
    shapes = [{"requests": {GPU: 4, "cpu": 16}}]
    plan = plan_of(cluster, goals={"gpuFragmentation": {"shapes": shapes}})
    assert routes(plan) == [("web-0", "gpu", "plain")]


def test_the_bound_does_not_count_on_the_gpus_of_a_slot_that_no_pod_can_use():
    cluster = Cluster()
    cluster.node("closed", gpu=2, taints=[taint("repair")])
    for name in "ab":
        cluster.app(f"serve-{name}", [cluster.node(name, gpu=2)], gpu=1)
    for index in range(30):  # too many to model whole
        cluster.node(f"plain-{index}")
    found = outcome(plan_of(cluster, goals=slots_of(2)), "gpuFragmentation")
    assert (found.gain, found.bound) == (1, 1)
