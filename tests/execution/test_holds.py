import time

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes.fences import fence
from rebalance.model.nodes import HOLD, Fence
from tests.execution.running import fenced, held
from tests.harness.objects import Cluster
from tests.solver.planning import pool, slots

HOLDING = slots(hold=True, keepFree=1, emptyingNodes=0)


def arrive(live, name, replicas, gpu):
    cluster = Cluster()
    cluster.controller("ReplicaSet", name, replicas, gpu=gpu)
    live.load(cluster)
    live.wait_ready(name, replicas)
    return live.nodes_of(name)


def test_a_held_slot_outlasts_small_pods_and_its_job_is_counted(live, runner, tool):
    live.load(pool(1, 2, 2))
    assert runner(goals=HOLDING).halt is None
    assert (live.evicted(), list(first := held(live))) == (["serve-0"], ["gpu-0"])
    assert "gpu-0" not in arrive(live, "small", 3, 1)
    assert arrive(live, "train", 1, 4) == ["gpu-0"]
    time.sleep(1)  # an expiry is in whole seconds
    run = runner(goals=HOLDING)
    assert (run.evictions, run.expired_fences, run.rooms.evictions_per_job) == ((), 0, 1)
    assert held(live)["gpu-0"] > first["gpu-0"]
    status = tool("status", "-o", "json", "--metrics-file", "m").expect(0).json()
    assert (list(status["heldNodes"]), status["rooms"]["slots"]) == (["gpu-0"], {"used": 1})
    assert "rebalance_evictions_per_job_started 1.0" in (tool.folder / "m").read_text()
    assert "held: gpu-0" in tool("doctor").expect(0).stdout
    tool("release").expect(0)
    assert fenced(live) == []


def test_a_small_pod_takes_a_held_node_rather_than_wait(live, runner):
    live.load(pool(0, 4))
    runner(goals=HOLDING)
    assert (list(held(live)), arrive(live, "small", 1, 1)) == (["gpu-0"], ["gpu-0"])


def test_without_hold_a_run_backs_off_from_a_slot_that_was_refilled(live, runner, tool):
    live.load(pool(1, 2, 2))
    goals = slots(keepFree=1)
    runner(goals=goals)
    assert arrive(live, "small", 1, 1) == ["gpu-0"]
    policy = tool.policy(goals=goals, protect={"onlyReplica": False})
    result = tool("run", "--execute", "--policy", policy, "-o", "json").expect(0).json()
    assert [each["code"] for each in result["plan"]["blockers"]] == ["slots_refilled"]
    assert (live.evicted(), result["run"]["rooms"]["slots"]) == (["serve-0"], {"refilled": 1})


def test_any_run_lifts_an_expired_hold_and_lends_a_live_one_to_a_move(live, runner):
    cluster = pool(1, 3, 4)
    cluster.app("train", [None], gpu=4)
    live.load(cluster)
    standing = Fence(round(time.time() + 600), HOLD)
    fence(connect(live.direct_kubeconfig), {"gpu-1": standing, "gpu-2": Fence(1, HOLD)}, 0)
    run = runner(goals={"pending": {}})
    assert [(each.landed_on, each.missed) for each in run.evictions] == [("gpu-1", False)]
    assert held(live) == {"gpu-1": str(standing)}
