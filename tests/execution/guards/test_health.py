"""A run halts for harm that it may have done, and not for a cluster's usual life."""

import pytest

from tests.execution.clusters import skewed
from tests.execution.running import EVICTION
from tests.harness.objects import taint
from tests.harness.waiting import wait_until


def set_ready(live, name, status="Unknown"):
    conditions = [{"type": "Ready", "status": status}]
    live.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"conditions": conditions}})


def after_the_first_landing(live, change):
    def act(_):
        wait_until(lambda: live.kubelet.moves and live.kubelet.moves[0].target)
        change(live.kubelet.moves[0])
        live.catch_up()

    live.proxy.on(*EVICTION).after(act)


def with_bystanders(count):
    cluster = skewed()
    names = [cluster.node(f"other-{index}", "a", unschedulable=True) for index in range(count)]
    return cluster, names


@pytest.mark.parametrize("removed", [False, True])
def test_nodes_that_fail_together_halt_the_run_unless_they_are_being_removed(live, runner, removed):
    cluster, others = with_bystanders(3)
    live.load(cluster)

    def fail(_):
        for name in others:
            taints = [taint("karpenter.sh/disrupted")] if removed else []
            live.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": taints}})
            set_ready(live, name)

    after_the_first_landing(live, fail)
    run = runner()
    assert (run.halt and run.halt.code) == (None if removed else "nodes_unready")
    assert len(live.evicted()) == (2 if removed else 1)


def test_a_node_that_we_sent_a_pod_to_pauses_runs_while_it_is_down(live, runner, tool):
    live.load(skewed())
    after_the_first_landing(live, lambda move: set_ready(live, move.target))
    run, target = runner(), live.kubelet.moves[0].target
    assert (run.halt.code, run.halt.subject) == ("nodes_unready", target)
    (pause,) = tool("status", "-o", "json").expect(0).json()["runsHeld"]
    assert (pause["code"], pause["until"]) == ("nodes_unready", "its cause has gone")
    assert f"runs are paused since {pause['since']}" in tool("status").stdout
    assert runner().halt.code == "earlier_halt"

    set_ready(live, target, "True")
    live.wait_ready("web", 3)
    assert tool("status", "-o", "json").json()["runsHeld"] == []
    assert (runner().halt, live.nodes_of("web")) == (None, list("abc"))


def test_a_workload_that_someone_scales_past_the_room_halts_nothing(live, runner):
    cluster = skewed(cpu=10)
    live.load(cluster)

    def outgrow(_):
        live.patch(cluster.find("ReplicaSet", "web"), {"spec": {"replicas": 10}})
        wait_until(lambda: len(live.pods("web")) == 10)

    after_the_first_landing(live, outgrow)
    assert (runner(guards={"readyTimeout": "4s"}).halt, len(live.evicted())) == (None, 1)
