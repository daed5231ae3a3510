"""What `capacity` says of failures, of nodes to give back, and of nodes to buy."""

import csv
import io

import pytest

from tests.cli.invoking import rebalance
from tests.commands.test_one_answer import printed_commands
from tests.harness.objects import ZONE, Cluster, spread, taint

POOL = "karpenter.sh/nodepool"


@pytest.fixture
def ask(tmp_path):
    def ask(cluster, *flags, output="json"):
        ask.dump = cluster.write(tmp_path / "cluster.json")
        done = rebalance("capacity", "--snapshot", ask.dump, *flags, "-o", output).expect(0)
        return done.json() if output == "json" else done.stdout

    return ask


def zones(each=1, cpu=8):
    cluster = Cluster()
    return cluster, [cluster.node(f"{z}{n}", z, cpu=cpu) for n in range(each) for z in "abc"]


def failure(found, name, pool=None):
    rows = [each for each in found["failures"] if each["name"] == name]
    return next(each for each in rows if pool in (None, each["pool"]))


def ends(pods):
    return pods["least"], pods["most"]


def words(text):
    return " ".join(text.split())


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
    assert [(w["zone"], ends(w["before"]), ends(w["after"])) for w in weakens] == [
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


def scattered_gpus():
    """Six whole-node pods wait, and three evictions would empty three of the four nodes."""
    cluster = Cluster()
    cluster.app("serve", [cluster.node(f"gpu-{n}", gpu=8) for n in range(4)], gpu=1)
    cluster.app("train", [None] * 6, gpu=8)
    return cluster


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
