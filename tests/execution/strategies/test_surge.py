import signal
import threading

import pytest

from tests.execution.clusters import served
from tests.execution.running import (
    EVICTION,
    check_requests,
    codes,
    detached,
    results,
    shorten_lease,
)
from tests.harness import objects
from tests.harness.controlplane import SERVING_CONTROLLERS
from tests.harness.endpoints import Endpoints
from tests.harness.objects import Cluster, is_ready
from tests.harness.waiting import wait_until

SURGE = {"surge": "needed", "protect": {"onlyReplica": True}, "goals": {"pending": {}}}
DEPLOYMENT = "/apis/apps/v1/namespaces/shop/deployments/model"
PDB = "/apis/policy/v1/namespaces/shop/poddisruptionbudgets/model"


@pytest.fixture(scope="module", autouse=True)
def _with_endpoints_and_garbage_collection(session_cluster):
    with session_cluster.running_controllers(SERVING_CONTROLLERS):
        yield


def serve(live, cluster=None):
    live.load(cluster or served())
    return Endpoints(live.admin, "model")


def on_detach(live):
    return live.proxy.on("patch", "pods", where=lambda request: "dryRun" not in request.query)


def once_landed(live, action):
    """Acts while the replacement is bound and not Ready, and returns a display for the run."""
    live.kubelet.start_seconds, done = 600, []

    def display(_):
        if live.kubelet.landed and not done:
            done.append(live.pod(live.kubelet.landed[0].name))
            live.kubelet.start_seconds = 0.3
            action(done[0])

    return display


def assert_kept(live, endpoints):
    """The victim is its ReplicaSet's only pod again."""
    wait_until(lambda: [pod["metadata"]["name"] for pod in live.pods("model")] == ["model-0"])
    meta = live.pod("model-0")["metadata"]
    assert meta["labels"] == {"app": "model", "pod-template-hash": "7d4b9c"}
    assert [each["kind"] for each in meta["ownerReferences"]] == ["ReplicaSet"]
    assert (live.evicted(), endpoints.fewest) == ([], 1)


def test_the_replacement_serves_for_its_min_ready_seconds_before_the_victim_goes(live, runner):
    endpoints = serve(live, served(owner={"minReadySeconds": 2}))
    before, ready = live.call("GET", DEPLOYMENT), []
    live.proxy.on(*EVICTION).before(lambda _: ready.extend(map(is_ready, live.pods("model"))))
    run = runner(**SURGE)
    assert (run.halt, results(run), run.evictions[0].strategy) == (None, ["evicted"], "surge")
    assert (live.nodes_of("model"), live.nodes_of("train")) == (["small"], ["big"])
    assert (ready, endpoints.fewest, endpoints.most) == ([True, True], 1, 2)
    assert live.proxy.seen(*EVICTION)[0].at - live.proxy.seen("patch", "pods")[-1].at > 2
    assert [each["action"] for each in runner.journal("detach", "evict")] == ["detach", "evict"]
    assert (
        live.call("GET", DEPLOYMENT)["metadata"]["generation"] == before["metadata"]["generation"]
    )


def test_a_replacement_that_never_starts_is_taken_back_and_pauses_no_later_run(live, runner):
    endpoints = serve(live)
    live.kubelet.start_seconds = 600
    run = runner(guards={"readyTimeout": "4s"}, **SURGE)
    assert (run.halt.code, results(run)) == ("not_ready", ["undone"])
    assert_kept(live, endpoints)
    assert runner.memory.recall().halt is None
    assert [each.workload for each in runner.memory.recall().cooldowns.values()] == ["shop/model"]


def test_a_missed_landing_is_taken_back(live, runner):
    endpoints = serve(live)
    live.kubelet.start_seconds = 600
    squatter = Cluster()
    squatter.app("squatter", ["small"], gpu=2, kind=None)
    on_detach(live).before(lambda _: live.load(squatter))
    run = runner(replan=False, **SURGE)
    assert (results(run), codes(run.skipped)) == (["undone"], ["missed_landing"])
    assert [each.node for each in live.kubelet.landed if each.app == "model"] == ["big"]
    assert_kept(live, endpoints)


@pytest.mark.parametrize("order", ["stopped", "interrupted"])
def test_stop_and_a_signal_take_it_back(live, runner, order):
    endpoints, signalled = serve(live), threading.Event()
    display = once_landed(
        live, lambda _: signalled.set() if order == "interrupted" else runner.memory.stop("a test")
    )
    run = runner(display=display, interrupted=signalled, **SURGE)
    assert (run.halt.code, results(run)) == (order, ["undone"])
    assert_kept(live, endpoints)


def test_in_a_rollout_the_victim_serves_until_the_new_version_does(live, runner):
    endpoints = serve(live)
    change = {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
    display = once_landed(live, lambda _: live.call("PATCH", DEPLOYMENT, change))
    run = runner(display=display, replan=False, **SURGE)
    assert (results(run), detached(live), endpoints.fewest) == (["evicted"], [], 1)
    assert [pod["metadata"]["labels"].get("version") for pod in live.pods("model")] == ["2"]


@pytest.mark.parametrize("replicas", [0, 2])
def test_a_deployment_that_is_scaled_meanwhile_ends_with_what_it_wants(live, runner, replicas):
    endpoints = serve(live, served(protected=False))

    def scale(replacement):
        live.call("PATCH", DEPLOYMENT, {"spec": {"replicas": replicas}})
        live.kubelet.make_ready(replacement) if replicas else None

    run = runner(display=once_landed(live, scale), replan=False, **SURGE)
    assert (run.halt, results(run), detached(live)) == (None, ["evicted"], [])
    live.wait_ready("model", replicas)
    assert endpoints.fewest >= min(replicas, 1)


def test_deleting_the_deployment_collects_the_detached_pod_with_no_help_from_us(live, tool):
    serve(live)
    live.kubelet.start_seconds = 600
    on_detach(live).after(lambda _: running.signal(signal.SIGKILL))
    running = tool.start("run", "--execute", "--policy", tool.policy(**SURGE))
    running.wait()
    wait_until(lambda: live.kubelet.landed)
    assert detached(live) == ["model-0"]
    live.call("DELETE", DEPLOYMENT, {"propagationPolicy": "Background"})
    wait_until(lambda: not live.pods("model"), what="the garbage collector")
    assert live.evicted() == []


def test_a_run_whose_deployment_is_deleted_ends_and_leaves_nothing(live, runner):
    serve(live)
    display = once_landed(live, lambda _: live.call("DELETE", DEPLOYMENT))
    assert runner(display=display, **SURGE).halt is None
    wait_until(lambda: not live.pods("model"))


def test_a_victim_that_dies_meanwhile_is_not_counted_as_evicted(live, runner):
    serve(live)

    def die(replacement):
        live.delete(live.pod("model-0"))
        wait_until(lambda: live.kubelet.left)
        live.kubelet.make_ready(replacement)

    run = runner(display=once_landed(live, die), **SURGE)
    assert (run.halt, results(run), live.evicted()) == (None, ["pod_gone"], [])
    assert (live.nodes_of("model"), live.nodes_of("train")) == (["small"], ["big"])


def test_a_pdb_that_comes_to_refuse_leaves_one_pod_serving(live, runner):
    endpoints = serve(live)

    def tighten(replacement):
        live.call("PATCH", PDB, {"spec": {"minAvailable": 2}})
        live.kubelet.make_ready(replacement)

    run = runner(display=once_landed(live, tighten), guards={"readyTimeout": "5s"}, **SURGE)
    assert (results(run), codes(run.skipped)) == (["undone"], ["pdb_exhausted"])
    assert (len(live.pods("model")), detached(live), live.evicted()) == (1, [], [])
    assert endpoints.fewest == 1


@pytest.mark.parametrize(("ready", "mender"), [(True, "release"), (False, "run"), (True, "run")])
def test_after_a_kill_the_surge_is_undone_or_finished(live, tool, runner, ready, mender):
    endpoints = serve(live)
    live.kubelet.start_seconds = 0 if ready else 600
    on_detach(live).after(lambda _: running.signal(signal.SIGKILL))
    running = tool.start("run", "--execute", "--journal", "j", "--policy", tool.policy(**SURGE))
    assert running.wait().status == -signal.SIGKILL
    assert '"action":"detach"' in (tool.folder / "j").read_text()
    wait_until(lambda: live.kubelet.landed)
    live.wait_ready("model", 1 + ready)
    if ready:  # and long enough to have settled
        live.patch(live.pod(live.kubelet.landed[0].name), {"status": objects.running()}, "status")
    if mender == "release":
        assert tool("status", "-o", "json").expect(0).json()["detachedPods"] == ["shop/model-0"]
        assert "detached: shop/model-0" in tool("doctor").expect(0).stdout
        tool("release").expect(0)
    else:
        shorten_lease(live)
        assert runner(protect={"onlyReplica": True}).halt is None
    if ready and mender == "run":
        assert (live.nodes_of("model"), endpoints.fewest) == (["small"], 1)
    else:
        assert_kept(live, endpoints)
    check_requests(live)
