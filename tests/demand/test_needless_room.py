"""No room is made for a pod that is about to get some, or that nobody wants started yet."""

import pytest

from tests.cli.invoking import rebalance
from tests.harness.devices import claim_for, wanting
from tests.harness.objects import GPU, HOST, LONG_AGO, NOW, ZONE, Cluster, taint, unschedulable
from tests.placement.test_devices import one_in_the_way
from tests.solver.planning import codes, plan_of, pool, routes, slots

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


def test_a_placeholder_is_left_waiting_unless_it_is_named():
    cluster = fragmented(priority=-10)
    assert result(cluster, **V2) == "low_priority"
    assert result(cluster, only="shop/train", **V2) == MOVED


def test_a_pod_waits_two_minutes_unless_the_pod_is_named_or_there_is_no_clock(tmp_path):
    cluster = fragmented()
    assert result(cluster, **V2) == MOVED
    cluster.find("Pod", "train-0")["status"] = unschedulable(A_MINUTE_AGO)
    assert result(cluster, **V2) == "waited_briefly"
    assert result(cluster) == result(cluster, only="shop/train", **V2) == MOVED
    dump = cluster.write(tmp_path / "dump.json")
    plan = rebalance("plan", "--snapshot", dump, "--policy", "recommended", "-o", "json").json()
    assert [move["pod"] for move in plan["moves"]] == ["shop/web-0"]


def joining(cluster, **node):
    cluster.node("new", **(node or NEW_NODES["not ready"]))
    cluster.find("Node", "new")["metadata"]["creationTimestamp"] = A_MINUTE_AGO
    return cluster


def test_a_job_gets_only_the_room_that_is_not_coming_anyway():
    cluster = pool(1, 1, 1, 1)
    cluster.app("train", [None, None], gpu=4, kind="Job")
    assert len(plan_of(cluster, goals={"pending": {}}).moves) == 2
    plan = plan_of(joining(cluster), goals={"pending": {}})
    assert (len(plan.moves), codes(plan)) == (1, {"shop/train": "room_expected"})
    assert plan.blockers[0].message.startswith("1 of its pods will get room")


def test_no_replacement_is_sent_to_a_slot_that_is_coming():
    cluster = pool(1, 1)
    (ghost,) = cluster.app("ghost", [cluster.node("held", gpu=4)], gpu=1, kind=None)
    ghost["metadata"]["deletionTimestamp"] = NOW
    plan = plan_of(cluster, goals=slots(keepFree=2), protect={"onlyReplica": False})
    assert not any("held" in move.landing_set for move in plan.moves)


@pytest.mark.parametrize("cause", ["joins", "terminates"])
@pytest.mark.parametrize(("wanted", "waiting", "moves"), [(1, 0, 0), (2, 0, 1), (1, 1, 1)])
def test_a_slot_that_is_coming_is_not_made_too_unless_it_is_taken(cause, wanted, waiting, moves):
    cluster = pool(1, 1, 1, 1)
    if cause == "joins":
        joining(cluster)
    else:
        (ghost,) = cluster.app("ghost", [cluster.node("held", gpu=4)], gpu=4, kind=None)
        ghost["metadata"]["deletionTimestamp"] = NOW
    only_there = {"nodeSelector": {HOST: "new" if cause == "joins" else "held"}}
    cluster.app("train", [None] * waiting, gpu=4, **only_there)
    assert len(plan_of(cluster, goals=slots(keepFree=wanted)).moves) == moves


@pytest.mark.parametrize("cause", ["joins", "terminates"])
def test_devices_that_are_coming_count_too(cause):
    cluster = one_in_the_way()
    cluster.find("Node", "big")["metadata"]["labels"] |= TYPE
    if cause == "joins":
        joining(cluster, labels=TYPE)
    else:
        cluster.gpu_node("held", 4)
        cluster.claiming("ghost", claim_for(wanting(4)), ("held", range(4)), kind=None)
        cluster.find("Pod", "ghost-0")["metadata"]["deletionTimestamp"] = NOW
    assert result(cluster) == "room_expected"


@pytest.mark.parametrize(("free", "right"), [("a", [("web-0", "a", "c")]), ("b", [])])
def test_room_is_made_only_where_the_pod_can_mount_its_claim(free, right):
    cluster = Cluster()
    for name in "abc":
        cluster.node(name, "a", gpu=4)
    claim = cluster.zonal_claim("checkpoints", "a")
    cluster.app("notebook", ["a"], volumes=[claim], kind="StatefulSet")
    cluster.app("web", [free], gpu=1)
    cluster.app("fixed", [*{*"ab"} - {free}], gpu=4, kind=None)
    cluster.app("other", ["c"], gpu=1, kind=None)
    cluster.app("train", [None], gpu=4, volumes=[claim])
    assert routes(plan_of(cluster, goals={"pending": {}})) == right


@pytest.mark.parametrize(("gpus", "cleared"), [(2, 1), (4, 0)])
def test_pods_that_share_a_single_node_claim_get_one_node_or_none(gpus, cleared):
    cluster = pool(3, 3, 3, 3) if gpus == 2 else pool(1, 1, 1, 1)
    for index in range(4):
        cluster.find("Node", f"gpu-{index}")["metadata"]["labels"][ZONE] = "a"
    claim = cluster.zonal_claim("checkpoints", "a")
    cluster.app("train", [None, None], gpu=gpus, kind="Job", volumes=[claim])
    plan = plan_of(cluster, goals={"pending": {}})
    assert len({move.source for move in plan.moves}) == cleared


def test_a_shape_stays_one_when_its_last_pod_is_leaving():
    cluster = pool(1, 1, 1, 1)
    (ghost,) = cluster.app("ghost", [cluster.node("large", gpu=4)], gpu=4, kind=None)
    ghost["metadata"]["deletionTimestamp"] = NOW
    plan = plan_of(cluster, goals={"gpuFragmentation": {"keepFree": 1}})
    assert (plan.moves, [each.code for each in plan.blockers]) == ((), ["room_expected"])
