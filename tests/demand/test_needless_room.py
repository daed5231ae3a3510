"""No room is made for a pod that is about to get some, or that nobody wants started yet."""

import pytest

from tests.cli.invoking import rebalance
from tests.harness.objects import GPU, LONG_AGO, NOW, Cluster, taint, unschedulable
from tests.solver.planning import codes, plan_of, routes

V2 = {"apiVersion": "rebalance/v2"}
A_MINUTE_AGO = "2026-01-01T23:59:00Z"
MOVED = [("web-0", "large", "small")]
TYPE = {"node.kubernetes.io/instance-type": "g5.12xlarge"}


def fragmented(**job):
    cluster = Cluster()
    nodes = [cluster.node("large", gpu=4, labels=TYPE), cluster.node("full", gpu=2)]
    cluster.app("web", [*nodes, nodes[1]], gpu=1)
    cluster.node("small", gpu=1)
    cluster.app("train", [None], gpu=4, **job)
    return cluster


def result(cluster, **keys):
    plan = plan_of(cluster, goals={"pending": {}}, **keys)
    return routes(plan) or codes(plan)["shop/train-0"]


NEW_NODES = {
    "not ready": {"gpu": 4, "ready": False, "taints": [taint("node.kubernetes.io/not-ready")]},
    "no network": {"gpu": 4, "taints": [taint("node.cilium.io/agent-not-ready")]},
    "no device plugin": {"labels": TYPE},
}


@pytest.mark.parametrize("node", NEW_NODES)
@pytest.mark.parametrize(("created", "right"), [(A_MINUTE_AGO, "room_expected"), (LONG_AGO, MOVED)])
def test_a_joining_node_gives_room_and_one_long_unready_gives_none(node, created, right):
    cluster = fragmented()
    cluster.node("new", **NEW_NODES[node])
    cluster.find("Node", "new")["metadata"]["creationTimestamp"] = created
    assert result(cluster) == right


def test_a_joining_node_that_the_pod_would_not_fit_gives_no_room():
    cluster = fragmented()
    cluster.node("new", **NEW_NODES["not ready"] | {"gpu": 2})
    cluster.find("Node", "new")["metadata"]["creationTimestamp"] = A_MINUTE_AGO
    assert result(cluster) == MOVED


def with_a_terminating_pod(grace_ends):
    cluster = fragmented()
    (ghost,) = cluster.app("ghost", [cluster.node("held", gpu=4)], gpu=4, kind=None)
    ghost["metadata"]["deletionTimestamp"] = grace_ends
    return cluster


@pytest.mark.parametrize(("grace_ends", "right"), [(NOW, "room_expected"), (LONG_AGO, MOVED)])
def test_a_terminating_pod_gives_room_unless_it_is_stuck(grace_ends, right):
    assert result(with_a_terminating_pod(grace_ends)) == right


def test_the_same_room_is_not_expected_twice():
    cluster = with_a_terminating_pod(NOW)
    cluster.app("train-too", [None], gpu=4)
    plan = plan_of(cluster, goals={"pending": {}})
    assert (routes(plan), codes(plan)) == (MOVED, {"shop/train-0": "room_expected"})
    assert plan.fixes[0].serves == ("shop/train-too-0",)


def test_no_replacement_takes_the_room_that_a_pod_is_about_to_get():
    cluster = with_a_terminating_pod(NOW)
    cluster.find("Pod", "ghost-0")["spec"]["containers"][0]["resources"] = {"limits": {GPU: 1}}
    cluster.find("Node", "small")["spec"]["unschedulable"] = True
    cluster.find("Node", "small")["spec"]["taints"] = [taint("node.kubernetes.io/unschedulable")]
    cluster.app("train-too", [None], gpu=4)
    assert plan_of(cluster, goals={"pending": {}}).moves == ()


def test_v2_leaves_a_placeholder_waiting_unless_it_is_named():
    cluster = fragmented(priority=-10)
    assert result(cluster, **V2) == "low_priority"
    assert result(cluster) == result(cluster, only="shop/train", **V2) == MOVED


def test_v2_waits_two_minutes_unless_the_pod_is_named_or_there_is_no_clock(tmp_path):
    cluster = fragmented()
    assert result(cluster, **V2) == MOVED
    cluster.find("Pod", "train-0")["status"] = unschedulable(A_MINUTE_AGO)
    assert result(cluster, **V2) == "waited_briefly"
    assert result(cluster) == result(cluster, only="shop/train", **V2) == MOVED
    dump = cluster.write(tmp_path / "dump.json")
    plan = rebalance("plan", "--snapshot", dump, "--policy", "recommended", "-o", "json").json()
    assert [move["pod"] for move in plan["moves"]] == ["shop/web-0"]
