"""What a run does with the surges and fences of a killed run, and of another installation."""

import signal
import time

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes.fences import fence
from rebalance.cluster.writes.lease import Lease
from rebalance.model.nodes import HOLD, Fence
from rebalance.policy.schema import Guards
from tests.execution.clusters import add_namesake, pulled_back, served
from tests.execution.running import LEASE, codes, detached, fenced, results, shorten_lease
from tests.execution.strategies.test_surge import DEPLOYMENT, SURGE, on_detach, once_landed
from tests.execution.strategies.test_surge_endings import DENIED, names, slow_to_settle
from tests.harness import objects
from tests.harness.objects import taint
from tests.harness.proxy import status_body
from tests.harness.waiting import wait_until

OPT_OUT = {"metadata": {"annotations": {"rebalance/evict": "false"}}}
OTHER = {"name": "other"}


def kill_in_a_surge(live, tool, *, ready=True, **keys):
    live.kubelet.start_seconds = 0 if ready else 600
    on_detach(live).after(lambda _: killed.signal(signal.SIGKILL))
    killed = tool.start("run", "--execute", "--policy", tool.policy(**SURGE | keys))
    killed.wait()
    wait_until(lambda: live.kubelet.landed)
    if ready:  # and for long enough to have settled
        live.wait_ready("model", 2)
        live.patch(live.pod(live.kubelet.landed[0].name), {"status": objects.running()}, "status")
    shorten_lease(live)


def test_a_leftover_that_is_finished_is_reported_charged_and_has_an_event(live, runner, tool):
    live.load(served())
    kill_in_a_surge(live, tool)
    report = tool("run", "--execute", "--journal", "j", "--policy", tool.policy(**SURGE)).expect(0)
    assert "1 eviction, 1 Ready again" in report.stdout
    assert ("landed elsewhere" in report.stdout, "(detached)" in report.stdout) == (False, False)
    assert '"action":"evict"' in (tool.folder / "j").read_text()
    told = [each.body["regarding"]["name"] for each in live.proxy.seen("create", "events")]
    assert (told, live.evicted()) == (["model-0", "model"], ["model-0"])
    assert runner.memory.recall().spent[-1].evictions == 1
    assert (live.nodes_of("model"), live.nodes_of("train")) == (["small"], ["big"])


SHUT = {
    "opted_out": {},
    "budget_day": {"budgets": {"perDay": 1}},
    "health_unknown": {"guards": {"health": [{"name": "errors", "query": "up", "max": 1}]}},
    "stopped": {},
}


@pytest.mark.parametrize("code", SHUT)
def test_where_the_gate_is_shut_a_leftover_is_undone(live, runner, tool, code):
    live.load(served())
    kill_in_a_surge(live, tool)
    keys = SURGE | SHUT[code]
    if code == "opted_out":
        live.patch(live.pod("model-0"), OPT_OUT)
    elif code == "stopped":
        runner.memory.stop("a test")
    elif code == "health_unknown":  # the API server's proxy is no Prometheus
        keys["prometheus"] = {"url": live.proxy.url}
    run = runner(replan=False, **keys)
    assert code in codes([*run.skipped, *filter(None, [run.halt])])
    assert (results(run), live.evicted(), names(live, "model")) == (["undone"], [], ["model-0"])
    assert runner.memory.recall().halt is None


def test_a_stateful_set_of_the_same_name_is_no_replica(live, runner, tool):
    cluster = served(protected=False)
    add_namesake(cluster, "model", "small")
    live.load(cluster)
    kill_in_a_surge(live, tool, ready=False)
    run = runner(replan=False, **SURGE)
    assert (results(run), live.evicted()) == (["undone"], [])
    assert (names(live, "model"), names(live, "namesake")) == (["model-0"], ["model-1"])


def test_a_leftover_on_a_node_that_is_being_removed_is_not_given_back(live, runner, tool):
    live.load(served())
    kill_in_a_surge(live, tool)
    live.patch(live.node("big"), {"spec": {"taints": [taint("karpenter.sh/disrupted")]}})
    assert "it or its node is failing" in tool("release").expect(1).stderr
    assert (detached(live), live.nodes_of("model")) == (["model-0"], ["big", "small"])
    assert (results(runner(**SURGE)), live.nodes_of("model")) == (["evicted"], ["small"])


def test_a_second_installation_leaves_a_live_surge_alone(live, runner, tool):
    live.load(served())
    policy = tool.policy(guards=OTHER, **SURGE)

    def second_installation(newcomer):
        tool("run", "--execute", "--policy", policy).expect(0)
        tool("release", "--policy", policy).expect(0)
        assert detached(live) == ["model-0"]
        live.kubelet.make_ready(newcomer)

    run = runner(display=once_landed(live, second_installation), **SURGE)
    assert (run.halt, results(run), live.nodes_of("model")) == (None, ["evicted"], ["small"])


def test_it_ends_the_surge_of_one_that_is_dead(live, runner, tool):
    live.load(served())
    kill_in_a_surge(live, tool, guards=OTHER)
    live.call("PATCH", LEASE.replace("/rebalance", "/other"), {"spec": {"leaseDurationSeconds": 1}})
    assert (results(runner(**SURGE)), live.nodes_of("model")) == (["evicted"], ["small"])


def test_a_run_steers_around_the_fences_of_another_and_lifts_them_once_it_is_dead(live, runner):
    live.load(pulled_back())
    api, theirs = connect(live.direct_kubeconfig), Guards(**OTHER).installation
    passing = Fence(round(time.time() + 600), installation=theirs)
    hold = Fence(passing.expires, HOLD, installation=theirs)
    with Lease(api, "kube-system", "other", "their run"):
        fence(api, {"fast": passing}, theirs)
        assert runner(budgets={"total": 1}).halt is None
        assert (live.nodes_of("web").count("fast"), fenced(live)) == (2, ["fast"])
    fence(api, {"slow-0": hold}, theirs)
    assert runner(goals={"pending": {}}).expired_fences == 1
    assert fenced(live) == ["slow-0"]


def test_a_newcomer_that_has_restarted_does_not_replace_a_victim_whose_node_may_go(
    live, runner, tool
):
    live.load(served())
    kill_in_a_surge(live, tool)
    soft = taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")
    live.patch(live.node("big"), {"spec": {"taints": [soft]}})
    live.kubelet.crash(live.pod(live.kubelet.landed[0].name), ready=True)
    assert (results(runner(replan=False, **SURGE)), names(live, "model")) == (
        ["undone"],
        ["model-0"],
    )


def test_a_rollout_does_not_hide_a_newcomer_that_has_restarted(live, runner, tool):
    live.load(served())
    kill_in_a_surge(live, tool)
    live.kubelet.crash(live.pod(live.kubelet.landed[0].name), ready=True)
    live.kubelet.start_seconds = 600
    live.call("PATCH", DEPLOYMENT, {"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}})
    wait_until(lambda: len(live.pods("model")) == 3)
    runner(replan=False, **SURGE)
    assert (live.evicted(), "model-0" in names(live, "model")) == ([], True)


def test_a_ready_newcomer_is_given_the_time_to_settle(live, runner, tool):
    live.load(served())
    kill_in_a_surge(live, tool)
    live.kubelet.make_ready(live.pod(live.kubelet.landed[0].name))
    run = runner(guards={"settle": "3s"}, **SURGE)
    assert (results(run), live.nodes_of("model")) == (["evicted"], ["small"])


def test_a_leftover_whose_newcomer_is_outside_its_landing_set_is_undone(live, runner, tool):
    live.load(served())
    kill_in_a_surge(live, tool)
    live.patch(live.node("small"), {"spec": {"unschedulable": True}})
    live.catch_up()
    live.delete(live.pod(live.kubelet.landed[0].name))
    wait_until(lambda: live.nodes_of("model") == ["big", "big"])
    live.wait_ready("model", 2)
    assert (results(runner(replan=False, **SURGE)), names(live, "model")) == (
        ["undone"],
        ["model-0"],
    )


def test_two_pods_that_an_earlier_release_detached_cost_only_their_newcomers(live, tool):
    live.load(slow_to_settle())
    before = names(live, "web")
    for name in before[:2]:
        labels = {"pod-template-hash": None, "rebalance/surge": "7d4b9c"}
        live.patch(live.pod(name), {"metadata": {"labels": labels}})
    live.wait_ready("web", 5)
    tool("release").expect(0)
    wait_until(lambda: len(live.pods("web")) == 3)
    assert names(live, "web") == before


@pytest.mark.parametrize("mender", ["release", "run"])
def test_a_fence_that_cannot_be_lifted_keeps_no_surge_from_ending(live, runner, tool, mender):
    live.load(served())
    kill_in_a_surge(live, tool, ready=False)
    fence(connect(live.direct_kubeconfig), {"small": Fence(1)}, 0)
    live.proxy.on("patch", "nodes", times=None).answer(403, status_body(403, DENIED))
    if mender == "release":
        tool("release").expect(1)
    else:
        assert "small" in runner(goals={"spread": {}}).fences_left
    assert detached(live) == []
