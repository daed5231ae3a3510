"""When a surge's victim must stay after all, and what giving it back may not cost."""

import signal

import pytest

from tests.execution.clusters import QUICK, served, skewed
from tests.execution.running import EVICTION, codes, detached, results, shorten_lease
from tests.execution.test_surge import DEPLOYMENT, SURGE, on_detach, once_landed
from tests.harness.objects import Cluster, taint
from tests.harness.proxy import status_body
from tests.solver.planning import slots

DENIED = 'admission webhook "keep.example.com" denied the request'


def names(live, app):
    return sorted(pod["metadata"]["name"] for pod in live.pods(app))


@pytest.mark.parametrize("kind", ["StatefulSet", "ReplicaSet", None])
def test_a_pod_that_someone_else_has_labelled_is_left_alone(live, runner, tool, kind):
    cluster = Cluster()
    for index, value in enumerate(["true", "needed", "wave-1", ""]):
        labels = {"rebalance/surge": value}
        cluster.app(f"db-{index}", [cluster.node(f"n{index}")], kind=kind, labels=labels, **QUICK)
    live.load(cluster)
    assert runner().halt is None
    tool("release").expect(0)
    assert (live.evicted(), live.proxy.seen("patch", "pods")) == ([], [])


def test_an_undo_evicts_a_ready_newcomer_or_the_replica_set_would_delete_an_old_pod(live, runner):
    live.load(skewed(kind="Deployment", owner={"minReadySeconds": 60}))
    before, stopped = names(live, "web"), []

    def stop_once_ready(statuses):
        if not stopped and any("stay Ready" in each.waits_for for each in statuses):
            stopped.append(runner.memory.stop("a test"))

    run = runner(surge="always", display=stop_once_ready, budgets={"total": 1})
    assert (results(run), names(live, "web")) == (["undone"], before)
    assert [f"shop/{name}" for name in live.evicted()] == [run.evictions[0].replacement]


def test_where_no_pod_may_be_evicted_one_stays_detached_and_no_second_joins_it(live, runner):
    live.load(skewed(kind="Deployment", replicas=6))
    before = names(live, "web")
    live.proxy.on(*EVICTION, times=None).answer(403, status_body(403, DENIED))
    assert runner(surge="always").halt.code == "failed"
    assert "surge_refused" in codes(runner(surge="always").skipped)
    assert (len(detached(live)), set(before) - set(names(live, "web"))) == (1, set())

    live.proxy.heal()
    runner(goals={"pending": {}})
    assert (detached(live), len(names(live, "web"))) == ([], 6)


def test_a_deployment_scaled_to_zero_under_a_pdb_leaves_no_orphan(live, runner):
    live.load(served())
    display = once_landed(live, lambda _: live.call("PATCH", DEPLOYMENT, {"spec": {"replicas": 0}}))
    runner(display=display, guards={"readyTimeout": "5s"}, **SURGE)
    live.wait_ready("train", 1)
    assert (names(live, "model"), live.nodes_of("train")) == ([], ["big"])


CHANGES = {
    "the victim opts out": (
        "/api/v1/namespaces/shop/pods/model-0",
        {"metadata": {"annotations": {"rebalance/evict": "false"}}},
    ),
    "the target is being removed": (
        "/api/v1/nodes/small",
        {"spec": {"taints": [taint("aws-node-termination-handler/spot-itn")]}},
    ),
    "the target dies": (
        "/api/v1/nodes/small/status",
        {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_victim_stays_though_its_replacement_is_ready(live, runner, change):
    live.load(served())

    def act(replacement):
        live.call("PATCH", *CHANGES[change])
        live.kubelet.make_ready(replacement)
        live.catch_up()

    run = runner(display=once_landed(live, act), **SURGE)
    assert (results(run), live.evicted(), names(live, "model")) == (["undone"], [], ["model-0"])


def test_a_second_replacement_has_its_landing_verified(live, runner):
    live.load(served())

    def take_its_place(replacement):
        squatter = Cluster()
        squatter.app("squatter", ["small"], gpu=2, kind=None)
        live.load(squatter)
        live.delete(replacement)

    run = runner(display=once_landed(live, take_its_place), replan=False, **SURGE)
    (move,) = run.evictions
    assert (move.result, move.landed_on, move.missed) == ("undone", "big", True)
    assert (codes(run.skipped), live.evicted()) == (["missed_landing"], [])


@pytest.mark.parametrize("status", [404, 429, 500])
def test_a_webhooks_denial_of_the_detach_costs_only_its_fix(live, runner, status):
    live.load(served())
    live.proxy.on("patch", "pods", times=None).answer(status, status_body(status, DENIED))
    run = runner(**SURGE)
    assert (run.halt, codes(run.skipped)) == (None, ["surge_refused"])


def test_a_stopped_run_gives_back_what_a_killed_one_left_and_evicts_nothing(live, runner, tool):
    live.load(served())
    on_detach(live).after(lambda _: killed.signal(signal.SIGKILL))
    killed = tool.start("run", "--execute", "--policy", tool.policy(**SURGE))
    killed.wait()
    live.wait_ready("model", 2)
    shorten_lease(live)
    runner.memory.stop("a test")
    assert (runner(**SURGE).halt.code, live.evicted(), detached(live)) == ("stopped", [], [])


def test_a_slot_whose_last_surge_was_undone_is_unfinished_and_not_refilled(live, runner):
    cluster = Cluster()
    big, _ = cluster.node("big", gpu=4), cluster.node("small", gpu=2)
    for app in ("one", "two"):
        cluster.app(app, [big], gpu=1, kind="Deployment", **QUICK)
    live.load(cluster)
    live.proxy.on(*EVICTION).before(lambda _: setattr(live.kubelet, "start_seconds", 600))
    run = runner(surge="always", goals=slots(keepFree=1), guards={"readyTimeout": "5s"})
    assert results(run) == ["evicted", "undone"]
    assert [room.outcome for room in runner.memory.recall().rooms] == ["unfinished"]


def test_a_leftover_on_a_node_that_is_being_removed_is_finished(live, tool):
    cluster = Cluster()
    dying, _ = cluster.node("dying"), cluster.node("safe")
    cluster.app("web", [dying] * 2, kind="Deployment", **QUICK)
    live.load(cluster)
    on_detach(live).after(lambda _: killed.signal(signal.SIGKILL))
    killed = tool.start("drain", dying, "--execute", "--surge", "always")
    killed.wait()
    live.wait_ready("web", 3)
    live.patch(live.node(dying), CHANGES["the target is being removed"][1])
    tool("release").expect(0)
    assert live.nodes_of("web") == ["dying", "safe"]
