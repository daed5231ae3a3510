"""Scenes that several tests share."""

from tests.e2e.cluster import SECONDS, SERVE, node_of
from tests.harness.waiting import wait_until

SURGING = "rbac.surge=true", "policy.surge=needed"


def only_replica_in_the_way(cluster, **options):
    """The only pod of `model` keeps `train` from the first node. Returns that pod's name.

    It starts more slowly than it stops, so an eviction means an outage.
    """
    first, *others = cluster.nodes
    for index, node in enumerate(others):
        cluster.job(f"busy-{index}", node, gpus=1)
    (name,) = cluster.deploy(
        "model", [first], cluster.server(f"sleep 10; {SERVE}", gpus=1, **options)
    )
    cluster.job("train", gpus=cluster.gpus)
    return name


def await_newcomer(cluster):
    """Returns in mid-surge, 30 s or more before the newcomer has settled."""
    wait_until(lambda: len([*filter(None, map(node_of, cluster.pods("model")))]) == 2, SECONDS)


def assert_surge_undone(cluster, victim):
    wait_until(lambda: len(cluster.pods("model")) == 1, SECONDS)
    (pod,) = cluster.pods("model")
    assert cluster.placed("model") == {victim: cluster.nodes[0]}
    assert "rebalance/surge" not in pod["metadata"]["labels"]
    assert pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
    assert cluster.fenced() == []


def assert_train_runs(cluster, node):
    wait_until(lambda: cluster.ready("train"), 60, "train to run")
    assert list(cluster.placed("train").values()) == [node]
