from datetime import datetime

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.goals.registry import check_goals
from rebalance.plan.plan import Hold
from rebalance.policy.decoding import PolicyError
from tests.harness import objects
from tests.harness.objects import GPU, taint
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of, pool, routes, slots

NOW = datetime.fromisoformat(objects.NOW).timestamp()
SHAPE = f"4 {GPU}"


def hold(cluster, node, age=None):
    value = f"hold-{NOW + 3600:.0f}" + ("" if age is None else f"-{NOW - age:.0f}")
    cluster.find("Node", node)["spec"]["taints"] = [
        taint("rebalance/fence", "PreferNoSchedule", value)
    ]


@pytest.mark.parametrize(("keep_free", "evictions"), [(0, 0), (1, 0), (2, 1), (3, 2), (None, 3)])
def test_keep_free_ends_the_goal_once_it_is_met(keep_free, evictions):
    plan = plan_of(pool(0, 1, 1, 1, 2, 2), goals=slots(keepFree=keep_free))
    assert (len(plan.moves), plan.outcomes[0].optimal) == (evictions, True)


def test_a_shapes_own_keep_free_wins():
    goals = {"gpuFragmentation": {"keepFree": 1, "shapes": [{"requests": {GPU: 4}, "keepFree": 2}]}}
    assert len(plan_of(pool(0, 1, 1, 2, 2), goals=goals).moves) == 1


def test_the_checker_refuses_a_slot_beyond_keep_free():
    cluster = pool(0, 1, 2, 2)
    plan = plan_of(cluster, goals=slots(keepFree=2))
    met = replace(plan, policy=policy_of(goals=slots(keepFree=1)))
    assert [each.code for each in check_plan(from_objects(cluster.objects), met)] == ["not_better"]


def test_free_slots_then_the_nearest_nodes_then_those_in_use_are_held():
    cluster = pool(3, 0, 1, 0, 2)
    cluster.app("train", ["gpu-3"], gpu=4)
    settings = {"hold": True, "keepFree": 1, "emptyingNodes": 2}
    plan = plan_of(cluster, goals=slots(maxHeldPercent=100, **settings))
    assert [(each.node, each.reason) for each in plan.holds] == [
        ("gpu-1", "free"),
        ("gpu-2", "emptying"),
        ("gpu-4", "emptying"),
        ("gpu-3", "in_use"),
    ]
    assert plan_of(cluster, goals=slots(maxHeldPercent=40, **settings)).holds == plan.holds[:2]
    assert plan_of(cluster, goals=slots(maxHeldNodes=1, **settings)).holds == plan.holds[:1]
    untrue = replace(plan, holds=(Hold(node="gpu-0", reason="free", shape=SHAPE),))
    assert [each.subject for each in check_plan(from_objects(cluster.objects), untrue)] == ["gpu-0"]


@pytest.mark.parametrize(("age", "evictions"), [(60, 0), (7200, 1)])
def test_a_held_node_gets_a_while_to_empty_by_itself_unless_a_job_waits(age, evictions):
    cluster = pool(1, 2, 3)
    hold(cluster, "gpu-0", age)
    goals = slots(hold=True, keepFree=1) | {"pending": {}}
    plan = plan_of(cluster, goals=goals)
    assert (len(plan.moves), codes(plan)) == (evictions, {} if evictions else {SHAPE: "emptying"})
    cluster.app("train", [None], gpu=4)
    assert plan_of(cluster, goals=goals).fixes[0].serves == ("shop/train-0",)


def test_a_move_keeps_the_holds_fenced_but_for_one_whose_node_it_needs():
    cluster = pool(1, 2, 2, 4)
    cluster.app("train", [None], gpu=4)
    hold(cluster, "gpu-1")
    plan = plan_of(cluster, goals={"pending": {}})
    assert (routes(plan), "gpu-1" in plan.moves[0].fences) == (
        [("serve-0", "gpu-0", "gpu-2")],
        True,
    )
    hold(cluster, "gpu-2")
    (move,) = plan_of(cluster, goals={"pending": {}}).moves
    assert set(move.landing_set).isdisjoint(move.fences)


def test_no_slot_is_freed_that_an_autoscaler_would_remove():
    cluster = pool(1, 2, 2, labels={"karpenter.sh/nodepool": "gpus"})
    plan = plan_of(cluster, goals=slots(hold=True), gpus={"hourlyPrices": {GPU: 2.5}})
    assert (plan.moves, codes(plan)) == ((), {SHAPE: "autoscaled"})
    assert "saves 4 GPUs, or 10.00 an hour" in plan.blockers[0].message
    assert "Karpenter takes a hold for a hard taint" in plan.warnings[1]
    assert plan_of(cluster, goals=slots(autoscaled=False)).moves


@pytest.mark.parametrize(
    ("name", "evictions"), [("cluster-autoscaler", 0), ("cluster-autoscaler-operator", 1)]
)
def test_cluster_autoscaler_is_known_by_its_deployment(name, evictions):
    cluster = pool(1, 2, 2)
    cluster.app(name, ["gpu-2"], namespace="kube-system", kind="Deployment")
    assert len(plan_of(cluster, goals=slots()).moves) == evictions


def test_a_hold_needs_fences():
    with pytest.raises(PolicyError, match="needs steering: fence"):
        check_goals(policy_of(goals=slots(hold=True), steering="none"))
