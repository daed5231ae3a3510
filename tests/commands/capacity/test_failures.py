"""What `capacity` says of the loss of a zone or a node."""

import csv
import io

import pytest

from tests.commands.capacity.scenes import (
    POOL,
    ends,
    failure,
    scattered_gpus,
    with_dead_node,
    words,
    zones,
)
from tests.harness.jobs import Training
from tests.harness.objects import ZONE, Cluster, spread


def test_a_lost_zone_names_the_pods_with_no_place_and_the_workloads_that_go_down(ask):
    cluster, nodes = zones()
    cluster.app("web", nodes * 2, topologySpreadConstraints=[spread("web")])
    cluster.app("db", ["a0"], kind="StatefulSet", claim_zones="a")
    cluster.app("cache", ["a0"])
    cluster.app("notebook", ["a0"], kind=None)
    lost = failure(ask(cluster), "a")
    assert (lost["pods"], ends(lost["noPlace"])) == (4, (3, 3))
    assert {each["workload"]: each["reason"] for each in lost["unplaced"]} == {
        "shop/web": "its hard spread rule by zone allows no more, "
        "as it still counts the dead nodes",
        "shop/db": f"no node that is left can reach its volume in {ZONE}=a",
    }
    assert lost["down"] == ["shop/cache", "shop/db", "shop/notebook-0"]
    assert [each["pod"] for each in lost["lostPods"]] == ["shop/notebook-0"]
    deleted = ask(cluster, "--lost-as", "deleted")
    assert (deleted["lostAs"], ends(failure(deleted, "a")["noPlace"])) == ("deleted", (1, 1))
    assert "lost nodes stay in the cluster, dead" in words(ask(cluster, output="table"))


def test_each_pool_has_its_own_rows_and_its_worst_node(ask):
    cluster, nodes = zones()
    for name, zone, gpus in (("small", "a", 2), ("large", "b", 8)):
        cluster.node(name, zone, gpu=gpus, labels={POOL: "gpu"})
    cluster.app("web", nodes)
    cluster.app("model", ["large"], gpu=4)
    cluster.app("embed", ["small"], gpu=1)
    found = ask(cluster)
    assert ends(failure(found, "b", f"{POOL}=gpu")["noPlace"]) == (1, 1)
    assert ends(failure(found, "b", "8 cores, 128 GiB")["noPlace"]) == (0, 0)
    (worst,) = [f for f in found["failures"] if (f["kind"], f["pool"]) == ("node", f"{POOL}=gpu")]
    assert (worst["name"], worst["unplaced"][0]["workload"]) == ("large", "shop/model")


def test_preemption_has_a_range_of_its_own(ask):
    cluster, _ = zones(cpu=4)
    cluster.app("batch", ["b0", "c0"] * 4)
    cluster.app("api", ["a0"], cpu=3, **cluster.priority_class("high", 100))
    lost = failure(ask(cluster), "a")
    assert (ends(lost["noPlace"]), ends(lost["withPreemption"])) == ((1, 1), (1, 5))
    assert failure(ask(cluster), "b")["withPreemption"] is None


def test_the_pods_of_a_node_that_is_dead_already_need_room_too(ask):
    cluster, nodes = zones()
    cluster.app("web", nodes, cpu=3)
    assert ends(failure(ask(cluster), "b")["noPlace"]) == (0, 0)
    with_dead_node(cluster)
    assert failure(ask(cluster), "b")["noPlace"]["least"] == 1


@pytest.mark.parametrize(
    ("hard", "used", "code"),
    [
        ({"pods": "3"}, {"pods": "3"}, None),
        ({"pods": "2"}, {"pods": "3"}, "quota_exceeded"),
        ({"limits.cpu": "9"}, {"limits.cpu": "0"}, "not_admitted"),
    ],
)
def test_a_pod_whose_replacement_a_quota_refuses_is_lost(ask, hard, used, code):
    cluster, nodes = zones()
    cluster.app("web", nodes)
    status = {"hard": hard, "used": used}
    cluster.add("v1", "ResourceQuota", "team", "shop", spec={"hard": hard}, status=status)
    lost = failure(ask(cluster), "a")["lostPods"]
    assert [(each["pod"], each["code"]) for each in lost] == [("shop/web-0", code)] * bool(code)
    assert ("1 pod that may never return" in words(ask(cluster, output="table"))) == bool(code)


def test_the_pod_of_an_unknown_operator_is_reported_and_needs_room(ask):
    cluster, nodes = zones()
    owner = {"apiVersion": "core.strimzi.io/v1", "kind": "StrimziPodSet", "name": "kafka"}
    for pod in cluster.app("kafka", nodes, cpu=6, kind=None):
        pod["metadata"]["ownerReferences"] = [owner | {"uid": "1", "controller": True}]
    lost = failure(ask(cluster), "a")
    assert (ends(lost["noPlace"]), lost["lostPods"][0]["code"]) == ((1, 1), "unknown_owner")


def test_a_gang_is_down_when_it_loses_one_member(ask):
    cluster = Training(a=8, b=8)
    cluster.train("ring", ["a", "b"], 8)
    assert ask(cluster)["failures"][0]["down"] == ["ml/ring"]


def test_the_headline_names_a_node_that_is_worse_than_any_zone(ask):
    cluster, nodes = zones()
    cluster.app("web", nodes)
    cluster.app("model", [cluster.node("gpu", None, gpu=8)], gpu=8)
    text = words(ask(cluster, output="table"))
    assert "Losing node gpu, the worst, would leave 1 pod with no place and shop/model" in text


def test_csv_has_a_row_for_each_question(ask):
    rows = list(csv.DictReader(io.StringIO(ask(scattered_gpus(), output="csv"))))
    assert [(row["question"], row["nodes"]) for row in rows] == [
        ("node", "1"), ("giveBack", "0"), ("buy", "3"),
    ]  # fmt: skip


@pytest.mark.parametrize("output", ["table", "markdown", "html", "yaml", "csv"])
def test_every_format_keeps_text_from_the_cluster_as_text(ask, output):
    cluster, nodes = zones()
    cluster.node("odd", labels={POOL: "<script>\x1b[31m"})
    cluster.app("web", nodes)
    text = ask(cluster, output=output)
    assert "script" in text
    assert "\x1b" not in text
    assert output != "html" or "<script>" not in text


def test_a_cluster_with_no_pods_and_one_with_one_node_are_answered(ask):
    cluster = Cluster()
    cluster.node("only")
    assert ask(cluster)["giveBack"] is None
    cluster.app("web", ["only"] * 2)
    assert ends(failure(ask(cluster), "only")["noPlace"]) == (2, 2)
