"""A drain in a pool whose nodes still to do are tainted PreferNoSchedule."""

from datetime import datetime

from tests.harness.objects import NOW, ZONE, Cluster, on_nodes, taint
from tests.solver.test_drain import drain

DUE = taint("maintenance", "PreferNoSchedule", "due")


def hold(now):
    return taint("rebalance/fence", "PreferNoSchedule", f"hold-{now + 3600:.0f}")


def due(*names):
    cluster = Cluster()
    for name in names:
        cluster.node(name, name, taints=[DUE])
    return cluster


def landings(cluster):
    return {move.pod: move.landing_set for move in drain(cluster, "a").moves}


def test_our_hold_on_the_spare_node_does_not_send_a_pod_to_a_node_still_to_do():
    cluster = due("a", "b")
    cluster.node("spare", cpu=2, taints=[hold(datetime.fromisoformat(NOW).timestamp())])
    cluster.app("web", ["a"])
    assert landings(cluster) == {"shop/web-0": ("spare",)}


def test_a_second_taint_on_another_node_does_not_let_a_preference_win():
    cluster = due("a", "b")
    cluster.node("c", taints=[DUE, taint("kured", "PreferNoSchedule")])
    cluster.node("spare")
    cluster.app("web", ["a"], affinity=on_nodes(ZONE, "b", weight=100))
    assert landings(cluster) == {"shop/web-0": ("spare",)}


def test_only_what_the_spare_node_cannot_take_goes_to_a_node_still_to_do():
    cluster = due("a", "b")
    cluster.node("spare", cpu=2)
    cluster.app("large", ["a"], cpu=3)
    cluster.app("small", ["a"], cpu=2)
    assert landings(cluster) == {"shop/large-0": ("b",), "shop/small-0": ("spare",)}


def test_with_no_spare_node_the_pods_go_to_nodes_still_to_do():
    cluster = due("a", "b", "c")
    cluster.app("web", ["a", "b"])
    assert landings(cluster) == {"shop/web-0": ("c",)}


def test_a_second_move_is_better_than_a_whole_workload_on_the_spare_node():
    cluster = due("a", "b")
    cluster.app("web", ["a", cluster.node("spare")])
    assert landings(cluster) == {"shop/web-0": ("b",)}
