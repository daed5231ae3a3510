"""A run that knows the pod that it runs in."""

import time

from tests.execution.clusters import QUICK, add_own_pod, beside_own_pod, skewed
from tests.execution.running import EVICTION, fenced
from tests.harness.objects import NEVER_TERMINATES, Cluster, spread
from tests.harness.waiting import wait_until

JSON = "-o", "json"


def inside(live):
    return {"REBALANCE_POD_UID": live.pod("run-0", "ops")["metadata"]["uid"]}


def end_own_pod(live):
    live.kubelet.succeed(live.pod("run-0", "ops"))


def test_the_run_makes_the_room_and_ends_so_that_the_waiting_pod_can_start(live, tool):
    cluster = beside_own_pod()
    cluster.app("web", ["far"] * 2, topologySpreadConstraints=[spread("web")], **QUICK)
    cluster.node("other", "b")
    live.load(cluster)
    live.kubelet.start_seconds, live.kubelet.stop_seconds = 2, 0
    done = tool("run", "--execute", *JSON, "--save-to", "runs", env=inside(live)).expect(0).json()
    run, diff = done["run"], done["diff"]

    assert (live.evicted(), live.nodes_of("train"), fenced(live)) == (["serve-0"], [None], [])
    assert (diff["startingAfterRun"], diff["verdict"]["helped"]) == (["shop/train-0"], False)
    assert [(each["code"], each["goal"]) for each in run["skipped"]] == [("out_of_time", "spread")]
    end_own_pod(live)
    live.wait_ready("train", 1)
    assert live.nodes_of("train") == ["near"]
    assert tool("status", *JSON).expect(0).json()["rooms"]["jobsStarted"] == 1

    saved = "--snapshot", tool.folder / "runs" / run["id"] / "before.json.gz"
    tool("check", saved[1].with_name("plan.json"), *saved).expect(0)
    redacted = tool("plan", *saved, "--redact", *JSON).expect(0).json()
    assert redacted["fixes"][0]["goal"] == "pending"


def test_a_job_of_several_pods_gets_all_its_nodes_although_one_has_the_runs_own_pod(live, tool):
    cluster = Cluster()
    nodes = [cluster.node(f"gpu-{index}", gpu=4) for index in range(2)]
    cluster.app("serve", [*nodes, cluster.node("small", gpu=3)], gpu=1, **QUICK)
    cluster.node("tiny", gpu=1)
    add_own_pod(cluster, "gpu-0")
    cluster.app("train", [None] * 2, 31, gpu=4, kind="Job")
    live.load(cluster)
    run = tool("run", "--execute", *JSON, env=inside(live)).expect(0).json()["run"]
    assert (sorted(live.evicted()), run["skipped"]) == (["serve-0", "serve-1"], [])
    assert live.nodes_of("train") == ["gpu-1", None]
    end_own_pod(live)
    live.wait_ready("train", 2)


def test_a_drain_of_its_own_node_does_not_wait_for_its_own_pod(live, tool):
    live.load(beside_own_pod(train_cpu=0))
    done = tool("drain", "near", "--execute", env=inside(live)).expect(0)
    assert (live.evicted(), live.nodes_of("serve")) == (["serve-0"], ["far", "far"])
    assert "but for this run's own pod on near" in done.stdout


def test_a_run_whose_pod_is_being_deleted_halts_with_no_signal(live, tool):
    cluster = skewed()
    add_own_pod(cluster, "b", labels={NEVER_TERMINATES: ""})
    live.load(cluster)
    env, own = inside(live), live.pod("run-0", "ops") | {"apiVersion": "v1", "kind": "Pod"}
    live.proxy.on(*EVICTION).before(lambda _: live.delete(own))
    halt = tool("run", "--execute", *JSON, env=env).expect(3).json()["run"]["halt"]
    assert (halt["code"], halt["subject"], len(live.evicted())) == ("interrupted", "ops/run-0", 1)


def test_no_fix_begins_once_too_little_is_left_of_the_jobs_deadline(live, tool):
    cluster = skewed()
    add_own_pod(cluster, "b", deadline=1000)
    live.load(cluster)
    time.sleep(2)
    # The move takes 1 s, so it would fit in the whole deadline, and does not in what is left.
    flags = "--ready-timeout", "999s", *JSON
    done = tool("run", "--execute", *flags, env=inside(live)).expect(0).json()
    assert (len(done["plan"]["moves"]), live.evicted()) == (2, [])
    assert {each["code"] for each in done["run"]["skipped"]} == {"out_of_time"}
    tool("run", "--execute", "--ready-timeout", "500s", env=inside(live)).expect(0)
    wait_until(lambda: live.nodes_of("web") == ["a", "b", "c"])
