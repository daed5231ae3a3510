"""Room for pods that do not exist yet: `plan -f`."""

import json

import pytest

from tests.cli.invoking import rebalance
from tests.harness.objects import NOW, ZONE, Cluster, joining
from tests.solver.planning import pool


def job(name, gpu, **spec):
    return Cluster().controller("Job", name, 1, gpu=gpu, **spec)


@pytest.fixture
def planning(tmp_path):
    def plan(cluster, *items, status=0):
        manifest, saved = tmp_path / "manifest.json", tmp_path / "plan.json"
        manifest.write_text(json.dumps({"kind": "List", "items": items}))
        snapshot = "--snapshot", cluster.write(tmp_path / "cluster.json")
        done = rebalance("plan", "-f", manifest, *snapshot, "--out", saved).expect(status)
        if status:
            return done.stderr
        rebalance("check", saved, *snapshot).expect(0)
        return json.loads(saved.read_text())

    return plan


def held(plan):
    return [each["node"] for each in plan.get("holds") or ()]


def test_a_small_pod_that_comes_first_is_kept_off_the_room_of_a_large_one(planning):
    plan = planning(pool(2, 1), job("small", 1), job("large", 4))
    assert ([move["source"] for move in plan["moves"]], held(plan)) == (["gpu-1"], ["gpu-1"])


def test_no_room_is_made_that_the_first_pod_would_spoil(planning):
    small = job("small", 1, tolerations=[{"operator": "Exists"}])  # no fence repels it
    plan = planning(pool(2, 1), small, job("large", 4))
    assert (plan["moves"], held(plan)) == ([], [])


def test_a_large_pod_that_joins_a_running_one_still_has_the_first_choice(planning):
    cluster = pool(0, 2, zone="a")
    plan = planning(cluster, job("large", 4, affinity=joining("serve", ZONE)), job("small", 1))
    assert (plan["moves"], plan["blockers"], held(plan)) == ([], [], ["gpu-0"])


def test_room_that_is_coming_is_reserved_and_not_made(planning):
    cluster = pool(1, 1)
    (ghost,) = cluster.app("ghost", [cluster.node("held", gpu=4)], gpu=4, kind=None)
    ghost["metadata"]["deletionTimestamp"] = NOW
    plan = planning(cluster, job("large", 4))
    assert (plan["moves"], held(plan)) == ([], ["held"])


def test_pods_may_need_each_other(planning):
    worker = job("worker", 1, affinity=joining("server", ZONE))
    cluster = pool(1, 1, zone="a")
    plan = planning(cluster, worker, job("server", 0))
    assert (plan["moves"], plan["blockers"], bool(held(plan))) == ([], [], True)


@pytest.mark.parametrize(("claim", "nodes"), [("data-db-0", ["gpu-0"]), ("other", [])])
def test_a_stateful_sets_pod_gets_room_where_its_claim_is(planning, claim, nodes):
    cluster = pool(2, 1, 1, zone="b")
    cluster.find("Node", "gpu-0")["metadata"]["labels"][ZONE] = "a"
    cluster.zonal_claim(claim, "a")
    manifest = Cluster().controller("StatefulSet", "db", 1, gpu=4)
    manifest["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    plan = planning(cluster, manifest)
    assert held(plan) == nodes
    assert [each["code"] for each in plan["blockers"]] == ["volume_unpredictable"] * (not nodes)


def test_pods_that_cannot_be_read_are_not_left_out_in_silence(planning):
    workers = {"Worker": {"template": job("train", 4)["spec"]["template"]}}
    custom = {"kind": "PyTorchJob", "spec": {"pytorchReplicaSpecs": workers}}
    said = planning(pool(1, 1), job("board", 0), custom, status=2)
    assert "the pods of a PyTorchJob cannot be read" in said
