import pytest

from tests.goals.judging import planned
from tests.harness.objects import Cluster, taint

GOAL = {"duplicates": {}}


def piled(replicas, kind="ReplicaSet", **others):
    cluster = Cluster()
    cluster.app("web", [cluster.node("n0")] * replicas, cpu=2, kind=kind)
    cluster.node("n1", **others)
    cluster.node("n2", **others)
    return cluster


def test_three_replicas_on_one_node_end_on_three(rebalance):
    result = rebalance(piled(3), GOAL)
    assert result.routes == [("web", "n0", "n1"), ("web", "n0", "n2")]
    assert result.figures == {"Duplicate replicas": (2, 0)}


def test_replicas_stay_together_when_the_other_nodes_are_full(rebalance):
    result = rebalance(piled(3, cpu=1), GOAL)
    assert (result.moves, result.blockers) == ([], {"shop/web": "no_spot"})


def test_with_more_replicas_than_nodes_each_node_keeps_its_share():
    result = planned(piled(7), GOAL)
    assert [source for _, source, _ in result.moves] == ["n0"] * 4
    assert result.figures == {"Duplicate replicas": (4, 0)}


def test_nodes_that_the_pods_may_not_use_give_no_share():
    result = planned(piled(3, taints=[taint("gpu")]), GOAL)
    assert (result.moves, result.blockers) == ([], {})


@pytest.mark.parametrize(("kind", "moves"), [("ReplicaSet", 0), ("Deployment", 0), ("Job", 2)])
def test_an_excluded_kind_is_left_alone(kind, moves):
    result = planned(piled(3, "Deployment"), {"duplicates": {"excludeOwnerKinds": [kind]}})
    assert len(result.moves) == moves
