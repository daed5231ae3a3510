"""Which nodes `capacity` advises for the pods that wait."""

import pytest

from tests.cli.invoking import rebalance
from tests.commands.capacity.scenes import (
    POOL,
    scattered_gpus,
    words,
    zones,
)
from tests.commands.test_one_answer import printed_commands
from tests.harness.devices import DeviceCluster
from tests.harness.objects import Cluster, spread, taint


def test_moves_save_nodes_and_the_printed_plan_starts_what_waits(ask):
    found = ask(scattered_gpus())
    bought = found["pools"][0]["purchase"]
    assert (bought["withoutMoves"], bought["withMoves"], bought["evictions"]) == (6, 3, 3)
    (command,) = printed_commands(found["purchaseCommand"])
    plan = rebalance(*command, "-o", "json").expect(0).json()
    assert (len(plan["moves"]), plan["blockers"]) == (3, [])
    assert found["giveBack"] is None


def test_more_nodes_are_bought_where_a_pdb_forbids_the_moves(ask):
    cluster = scattered_gpus()
    cluster.pdb("serve", 4, 0)
    bought = ask(cluster)["pools"][0]["purchase"]
    assert (bought["withoutMoves"], bought["withMoves"], bought["evictions"]) == (6, 6, 0)


def test_no_node_is_bought_for_a_pod_that_it_would_not_start(ask):
    cluster = Cluster()
    cluster.node("gpu", gpu=8, taints=[taint("reserved")])
    cluster.app("train", [None], gpu=8)
    found = ask(cluster)
    assert (found["beyondNodes"], found["pools"][0]["purchase"]) == (["shop/train-0"], None)


def advised(ask, cluster):
    purchases = (pool["purchase"] for pool in ask(cluster)["pools"] if pool["purchase"])
    return {name: count for each in purchases for name, count in each["like"].items()}


@pytest.mark.parametrize(
    "trouble",
    [
        {},
        {"unschedulable": True},
        {"ready": False, "taints": [taint("node.kubernetes.io/not-ready")]},
    ],
)
def test_a_new_node_may_be_like_a_troubled_one_that_has_the_name_of_its_pool(ask, trouble):
    cluster = Cluster()
    cluster.node("cpu")
    cluster.node("gpu", gpu=8, labels={POOL: "gpu"}, **trouble)
    cluster.app("train", [None] * 2, gpu=8, nodeSelector={POOL: "gpu"})
    assert advised(ask, cluster) == {"gpu": 2 if trouble else 1}


def test_only_the_zone_that_a_spread_rule_lacks_gets_a_node(ask):
    cluster, _ = zones()
    places = ["a0"] * 4 + ["b0"] * 4 + [None] * 4
    cluster.app("web", places, cpu=2, topologySpreadConstraints=[spread("web")])
    cluster.app("batch", ["c0"], cpu=8)
    assert advised(ask, cluster) == {"c0": 1}


def test_the_sentence_names_a_node_of_each_zone_that_is_needed(ask):
    cluster, nodes = zones()
    cluster.app("web", nodes, cpu=7)
    cluster.app("db", [None] * 2, cpu=4, kind="StatefulSet", claim_zones="bc")
    assert "2 more nodes (1 like b0, 1 like c0)" in words(ask(cluster, output="table"))


def test_neither_devices_nor_a_control_plane_are_bought_for_a_plain_pod(ask):
    cluster = DeviceCluster()
    cluster.gpu_node("a-gpu", 8)
    cluster.node("control", cpu=59, labels={"node-role.kubernetes.io/control-plane": ""})
    cluster.app("web", ["a-gpu", "control", cluster.node("cpu"), None], cpu=30)
    assert advised(ask, cluster) == {"cpu": 1}
