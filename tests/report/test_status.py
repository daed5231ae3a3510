import csv
import io

import pytest

from tests.cli.invoking import rebalance
from tests.examples import MODEL, demo
from tests.harness.objects import Cluster


@pytest.fixture
def status(tmp_path):
    def of(cluster, *flags):
        dump = cluster.write(tmp_path / "cluster.json")
        return rebalance("status", "--snapshot", dump, *flags).expect(0)

    return of


def figures(pool):
    return [pool[key] for key in ("total", "used", "free", "stranded", "largestJob")]


def test_free_gpus_that_the_largest_shape_cannot_use_are_stranded(status):
    (pool,) = status(demo(), "-o", "json").json()["pools"]
    assert (pool["resource"], pool["model"]) == ("nvidia.com/gpu", "A100")
    assert figures(pool) == [32, 21, 11, 11, 5]
    assert pool["fragmentationRate"] == 1
    assert [(s["requests"]["nvidia.com/gpu"], s["count"]) for s in pool["slots"]] == [
        (8, 0),
        (4, 1),
    ]


def test_each_model_is_a_pool_and_is_judged_by_the_shapes_that_its_nodes_can_hold(status):
    cluster = Cluster()
    large = [cluster.node(f"h-{n}", gpu=8, labels={MODEL: "H100"}) for n in range(3)]
    small = cluster.node("t-0", gpu=2, labels={MODEL: "T4"})
    cluster.app("train", [large[0]], gpu=8)
    cluster.app("serve", [large[1], small], gpu=1)
    h100, t4 = status(cluster, "-o", "json").json()["pools"]
    assert figures(h100) == [24, 9, 15, 7, 8]
    assert h100["fragmentationRate"] == pytest.approx(7 / 15, abs=1e-4)
    assert figures(t4) == [2, 1, 1, 0, 1]


def test_gpus_with_no_cpu_beside_them_are_stranded(status):
    cluster = Cluster()
    busy, starved = cluster.node("n-0", gpu=4), cluster.node("n-1", gpu=4)
    cluster.app("train", [busy], cpu=16, gpu=4)
    cluster.app("batch", [starved], cpu=20)
    assert figures(status(cluster, "-o", "json").json()["pools"][0]) == [8, 4, 4, 4, 3]


def test_a_cordoned_node_has_no_free_gpus_and_an_overcommitted_one_takes_none_away(status):
    cluster = Cluster()
    cluster.node("cordoned", gpu=8, unschedulable=True)
    cluster.node("idle", gpu=2)
    cluster.app("serve", [cluster.node("lost-a-device", gpu=1)] * 2, gpu=1)
    (pool,) = status(cluster, "-o", "json").json()["pools"]
    assert (pool["free"], pool["unavailable"], pool["largestJob"]) == (2, 8, 2)


def test_the_skewed_workloads_and_the_waiting_pods_are_named(status):
    report = status(demo(), "-o", "json").json()
    assert [(s["workload"], s["excess"], s["counts"]) for s in report["skewed"]] == [
        ("shop/checkout", 2, {"zone-a": 3, "zone-b": 3}),
        ("shop/orders-db", 1, {"zone-a": 2, "zone-b": 1}),
    ]
    assert [(w["subject"].split("-")[0], w["pods"]) for w in report["waiting"]] == [
        ("research/train", 1)
    ]
    answer = " ".join(status(demo()).stdout.split())
    assert "1 pod waits. 11 of 32 GPUs are free, but 11 are too scattered" in answer
    assert "2 workloads are skewed." in answer


def test_a_price_turns_lost_gpus_into_a_cost(status, tool):
    policy = tool.policy(gpus={"hourlyPrices": {"A100": 2.5, "nvidia.com/gpu": 1}})
    assert "8 lost GPUs cost 20.00 an hour" in " ".join(
        status(demo(), "--policy", policy).stdout.split()
    )
    (row,) = csv.DictReader(io.StringIO(status(demo(), "--policy", policy, "-o", "csv").stdout))
    assert (row["model"], row["strandedHourlyCost"]) == ("A100", "20.0")


def test_dra_devices_are_said_not_to_be_counted(status):
    cluster = demo()
    assert "DRA" not in status(cluster).stdout
    cluster.app("claimer", ["gpu-4"], resourceClaims=[{"name": "gpu", "resourceClaimName": "x"}])
    assert "DRA" in status(cluster).stdout
