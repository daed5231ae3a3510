"""Freeing slots before anything waits for them."""

import pytest

from rebalance.proof.checker import predict
from rebalance.snapshot.reading import from_objects
from rebalance.solver.planner import make_plan
from tests.harness.objects import GPU, Cluster, spread
from tests.planning.planning import codes, four_by_one, outcome, plan_of, routes


def slots_of(gpus, **settings):
    return {"gpuFragmentation": {"shapes": [{"requests": {GPU: gpus}}], **settings}}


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
    cluster.app("web", nodes, gpu=1, topologySpreadConstraints=[spread("web", hard=False)])
    plan = plan_of(cluster, goals=slots_of(2))
    assert (plan.moves, codes(plan)) == ((), {f"2 {GPU}": "not_better"})


@pytest.mark.parametrize(
    ("resource", "named"),
    [
        ("nvidia.com/mig-1g.10gb", []),
        ("nvidia.com/gpu.shared", []),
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
