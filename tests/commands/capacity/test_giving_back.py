"""Which nodes `capacity` offers to give back, and which it never does."""

import pytest

from tests.cli.invoking import rebalance
from tests.commands.capacity.scenes import (
    POOL,
    ends,
    with_dead_node,
    words,
    zones,
)
from tests.commands.test_one_answer import printed_commands
from tests.harness.objects import HOST, NOW, Cluster, on_nodes


def test_the_printed_drain_gives_the_nodes_back(ask):
    cluster, nodes = zones(each=2, cpu=16)
    cluster.app("web", nodes[:3] * 2 + nodes[3:])
    spare = ask(cluster)["giveBack"]
    assert (spare["nodes"], spare["weakens"]) == (["a1", "b1", "c1"], [])
    assert sorted(move["source"] for move in spare["plan"]["moves"]) == ["a1", "b1", "c1"]
    (command,) = printed_commands(spare["command"])
    dry = [word for word in command if word not in ("--execute", "--context", "CONTEXT")]
    drained = rebalance(*dry, "--snapshot", ask.dump, "-o", "json").expect(0).json()
    assert sorted(move["pod"] for move in drained["moves"]) == [f"shop/web-{n}" for n in (6, 7, 8)]
    capped = ask(cluster, "--max-evictions", 1)["giveBack"]
    assert (len(capped["nodes"]), capped["isCapped"]) == (1, True)


def test_it_says_when_giving_back_costs_the_survival_of_a_zone(ask):
    cluster, nodes = zones(each=2, cpu=8)
    cluster.app("web", nodes[:3] * 6 + nodes[3:])
    weakens = ask(cluster)["giveBack"]["weakens"]
    assert [(w["name"], ends(w["before"]), ends(w["after"])) for w in weakens[:3]] == [
        (zone, (0, 0), (5, 5)) for zone in "abc"
    ]
    assert "would cost the cluster its survival of a zone" in words(ask(cluster, output="table"))


def test_a_node_with_a_pod_that_may_not_move_is_not_given_back(ask):
    cluster, nodes = zones(each=2, cpu=16)
    cluster.app("web", nodes[:3] * 3)
    cluster.app("guarded", ["a1", "a0"])
    cluster.pdb("guarded", 2, 0)
    cluster.app("notebook", ["b1"], kind=None)
    assert ask(cluster)["giveBack"]["nodes"] == ["c1"]


def test_it_says_when_one_node_would_be_left_with_every_replica(ask):
    cluster = Cluster()
    cluster.app("web", [cluster.node(name, cpu=8) for name in "xyz"], cpu=2)
    spare = ask(cluster)["giveBack"]
    assert (spare["onOneNode"], [each["kind"] for each in spare["weakens"]]) == (
        ["shop/web"],
        ["node"],
    )
    assert "would cost the cluster its survival of a node" in words(ask(cluster, output="table"))


def offered(ask, cluster):
    return (ask(cluster)["giveBack"] or {"nodes": []})["nodes"]


def one_full_and_one_empty():
    cluster = Cluster()
    cluster.app("web", [cluster.node("full", cpu=8)] * 2, cpu=3)
    cluster.node("empty", cpu=8)
    return cluster


def terminating(pod):
    pod["metadata"] |= {"deletionTimestamp": NOW, "deletionGracePeriodSeconds": 30}


def with_restarting_member(cluster):
    terminating(*cluster.app("db", ["empty"], cpu=6, kind="StatefulSet"))


def with_growing_set(cluster):
    ordered = {"replicas": 2, "podManagementPolicy": "OrderedReady"}
    cluster.app("db", ["full"], cpu=2, kind="StatefulSet", owner=ordered)


def with_room_being_freed(cluster):
    terminating(*cluster.app("old", ["empty"], cpu=8))
    cluster.app("new", [None], cpu=8)


def with_ingress(cluster):
    cluster.app("ingress", ["empty"], kind="DaemonSet")


def with_etcd(cluster):
    cluster.find("Node", "empty")["metadata"]["labels"]["node-role.kubernetes.io/etcd"] = "true"


def with_replicated_volume(cluster):
    cluster.zonal_claim("data", "a")
    terms = on_nodes(HOST, "full", "empty")["nodeAffinity"]
    cluster.find("PersistentVolume", "data")["spec"]["nodeAffinity"] = {
        "required": next(iter(terms.values()))
    }


@pytest.mark.parametrize(
    "need",
    [
        *(with_dead_node, with_restarting_member, with_growing_set, with_room_being_freed),
        *(with_ingress, with_etcd, with_replicated_volume),
    ],
)
def test_an_empty_node_that_something_needs_is_not_offered(ask, need):
    cluster = one_full_and_one_empty()
    assert offered(ask, cluster) == ["empty"]
    need(cluster)
    assert offered(ask, cluster) == []


@pytest.mark.parametrize(("gpus", "spare"), [(0, []), (8, ["edge-0", "edge-1"])])
def test_a_pool_that_only_runs_its_own_daemon_set_stays_unless_it_is_of_idle_gpus(ask, gpus, spare):
    cluster, nodes = zones()
    cluster.app("web", nodes)
    edge = [cluster.node(f"edge-{n}", gpu=gpus, labels={POOL: "edge"}) for n in range(2)]
    cluster.app("own", edge, kind="DaemonSet")
    assert offered(ask, cluster) == spare


def test_one_node_stays_in_the_zone_of_a_claimed_volume(ask):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a0", "a")])
    for name in ("c0", "c1"):
        cluster.node(name, "c", labels={POOL: "notebooks"})
    cluster.zonal_claim("home", "c")
    assert offered(ask, cluster) == ["c0"]
