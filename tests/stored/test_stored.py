"""Files as a release wrote them. They are never regenerated: every later release must open them."""

from pathlib import Path

from rebalance.checker.checker import check_plan
from rebalance.goals.registry import check_goals
from rebalance.plan.file import is_edited, read_plan
from tests.inputs import read_files, read_policy

V1 = Path(__file__).parent / "v1"


def test_a_v1_plan_is_unedited_and_holds_on_its_v1_snapshot():
    plan, snapshot = read_plan(V1 / "plan.json"), read_files([V1 / "snapshot.json"])
    assert [(move.pod, move.target) for move in plan.moves] == [
        ("shop/checkout-4", "cpu-c1"),
        ("shop/checkout-2", "cpu-c2"),
    ]
    assert not is_edited(plan)
    assert check_plan(snapshot, plan) == []


def test_a_v1_policy_keeps_its_meaning():
    policy = read_policy(V1 / "policy.yaml")
    check_goals(policy)
    assert list(policy.goals) == ["pending", "spread", "gpuFragmentation"]
    assert (policy.budgets.total, policy.budgets.per_node, policy.steering) == (20, 8, "fence")
