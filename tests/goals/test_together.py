"""The goals do not swing: with all of them on, repeated planning comes to rest."""

import random

import pytest

from rebalance.explanation.plans import make_plan
from rebalance.goals.registry import goal_types
from tests.goals.judging import plan_of
from tests.harness.objects import Cluster, avoiding, on_nodes, spread, taint
from tests.solver.planning import carried_out

PLACING = {
    "spread": {},
    "antiAffinity": {},
    "taints": {"includePreferNoSchedule": True},
    "nodeAffinity": {"preferred": True},
    "duplicates": {},
}
BY_LOAD = [
    {"load": {"deviation": True, "low": {"cpu": 5}, "high": {"cpu": 5}}},
    {"packing": {"low": {"cpu": 40}}},
]


def untidy(rng):
    cluster = Cluster()
    for index in range(7):
        taints = rng.choice([[], [], [], [taint("old")], [taint("spot", "PreferNoSchedule")]])
        labels = {"disk": rng.choice(["nvme", "hdd"])}
        cluster.node(
            f"n{index}", "abc"[index % 3], rng.choice([16, 32]), labels=labels, taints=taints
        )
    for name in "pqrstu":
        rule = rng.choice(
            [
                {},
                {"affinity": avoiding(rng.choice("pqrstu"))},
                {"affinity": on_nodes("disk", "nvme", weight=rng.choice([None, 10]))},
                {"topologySpreadConstraints": [spread(name, hard=rng.random() < 0.5)]},
            ]
        )
        nodes = [f"n{rng.randrange(5)}" for _ in range(rng.randint(1, 3))]
        cluster.app(name, nodes, cpu=rng.choice([1, 2]), **rule)
    return cluster


@pytest.mark.parametrize("seed", range(8, 16))
def test_the_third_plan_is_empty(seed):
    """A plan never evicts its own replacements, so a lower goal may move one in the second."""
    budgets = {"total": 99, "perNode": 99, "perNamespace": 99}
    goals = PLACING | BY_LOAD[seed % 2]
    snapshot, plan = plan_of(untidy(random.Random(seed)), goals, budgets=budgets)
    assert plan.moves
    snapshot = carried_out(snapshot, plan)
    second = make_plan(snapshot, plan.policy)
    assert make_plan(carried_out(snapshot, second), plan.policy).moves == ()


def test_no_two_goals_share_a_rank():
    ranks = [goal.rank for goal in goal_types().values()]
    assert len(set(ranks)) == len(ranks)
