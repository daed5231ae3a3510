from tests.goals.judging import plan_of, planned
from tests.harness.objects import LONG_AGO, ZONE, Cluster, avoiding

GOAL = {"antiAffinity": {}}


def nodes(*zones):
    cluster = Cluster()
    for index, zone in enumerate(zones):
        cluster.node(f"n{index}", zone)
    return cluster


def test_one_of_two_pods_in_conflict_moves(rebalance):
    cluster = nodes("a", "a")
    cluster.app("web", ["n0", "n0"], affinity=avoiding("web"))
    result = rebalance(cluster, GOAL)
    assert result.routes == [("web", "n0", "n1")]
    assert result.figures == {"Pods in anti-affinity conflicts": (2, 0)}


def test_a_conflict_stays_when_every_other_node_is_in_the_same_domain(rebalance):
    cluster = nodes("a", "a", "a")
    cluster.app("web", ["n0", "n1"], affinity=avoiding("web", ZONE))
    result = rebalance(cluster, GOAL)
    assert (result.moves, result.blockers) == ([], {"shop/web": "not_better"})


def test_the_pod_that_is_avoided_moves_when_the_one_that_avoids_it_cannot():
    cluster = nodes("a", "a")
    cluster.app("db", ["n0"], kind=None, affinity=avoiding("web"))
    cluster.app("web", ["n0"])
    assert planned(cluster, GOAL).moves == [("web-0", "n0", "n1")]


def test_the_one_pod_in_every_conflict_moves_and_not_the_three_others():
    cluster = nodes("a", "a")
    cluster.app("api", ["n0"] * 3)
    cluster.app("db", ["n0"], affinity=avoiding("api"))
    assert planned(cluster, GOAL).moves == [("db-0", "n0", "n1")]
    assert plan_of(cluster, GOAL)[1].outcomes[0].optimal


def test_three_pods_on_one_node_take_two_evictions():
    cluster = nodes("a", "a", "a", "a")
    cluster.app("web", ["n0"] * 3, affinity=avoiding("web"))
    result = planned(cluster, GOAL)
    assert len({target for *_, target in result.moves}) == len(result.moves) == 2


def test_a_conflict_with_a_terminating_pod_needs_no_eviction():
    cluster = nodes("a", "a")
    cluster.app("db", ["n0"], affinity=avoiding("web"))
    cluster.app("web", ["n0"], affinity=avoiding("db"))[0]["metadata"]["deletionTimestamp"] = (
        LONG_AGO
    )
    result = planned(cluster, GOAL)
    assert (result.moves, result.blockers) == ([], {})
