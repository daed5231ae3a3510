"""When a surge's victim must stay after all, and what giving it back may not cost."""

import json

import pytest

from tests.execution.clusters import QUICK, served, skewed
from tests.execution.running import COST, EVICTION, codes, detached, results
from tests.execution.strategies.test_surge import DEPLOYMENT, SURGE, once_landed
from tests.harness.admin import ApiError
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


def refuse_marks(live):
    """As the role of an earlier release does."""
    live.proxy.on(
        "patch", "pods", times=None, where=lambda r: COST in r.body["metadata"]["annotations"]
    ).answer(403, status_body(403, DENIED))


def once_ready(action):
    """A display that acts once a surge's newcomer is Ready."""
    done = []

    def display(statuses):
        if not done and any("stay Ready" in each.waits_for for each in statuses):
            done.append(action())

    return display


def slow_to_settle():
    """Its old pods are those that their ReplicaSet would delete first."""
    cluster = skewed(kind="Deployment", owner={"minReadySeconds": 60})
    for pod in (each for each in cluster.objects if each["kind"] == "Pod"):
        pod["metadata"]["annotations"] = {COST: "-5"}
    return cluster


def test_an_undo_costs_the_newcomer_whatever_the_deletion_costs_say(live, runner):
    live.load(slow_to_settle())
    before, stop = names(live, "web"), once_ready(lambda: runner.memory.stop("a test"))
    run = runner(surge="always", display=stop, budgets={"total": 1})
    assert (results(run), names(live, "web"), live.evicted()) == (["undone"], before, [])
    assert runner.journal("undo")[0]["surplus"] == [run.evictions[0].replacement]
    assert {json.dumps(pod["metadata"]["annotations"]) for pod in live.pods("web")} == {
        json.dumps({COST: "-5"})
    }


@pytest.mark.parametrize("cause", ["the mark is refused", "a sibling is unready"])
def test_a_newcomer_that_the_replica_set_would_spare_is_evicted_at_the_gate(live, runner, cause):
    live.load(slow_to_settle())
    before = names(live, "web")

    def lose_the_target():
        live.kubelet.start_seconds = 600
        if cause == "the mark is refused":
            refuse_marks(live)
        else:
            (sibling, *_) = set(before) - set(detached(live))
            live.kubelet.make_unready(live.pod(sibling))
        target = live.node(live.kubelet.landed[0].node)
        live.patch(target, CHANGES["the target is being removed"][1])

    run = runner(
        surge="always", display=once_ready(lose_the_target), budgets={"total": 1}, replan=False
    )
    newcomer = run.evictions[0].replacement
    assert (results(run), names(live, "web")) == (["undone", "evicted"], before)
    assert [each["pod"] for each in runner.journal("evict")] == [newcomer]
    assert runner.memory.recall().spent[-1].evictions == 1
    told = [each.body["regarding"]["name"] for each in live.proxy.seen("create", "events")]
    assert told == [newcomer.removeprefix("shop/"), "web"]  # and not the victim, which stays


def test_where_no_pod_may_go_one_stays_detached_and_no_second_joins_it(live, runner):
    live.load(skewed(kind="Deployment", replicas=6))
    before = names(live, "web")
    live.proxy.on(*EVICTION, times=None).answer(403, status_body(403, DENIED))
    refuse_marks(live)
    assert runner(surge="always").halt.code == "failed"
    assert "surge_refused" in codes(runner(surge="always").skipped)
    assert (len(detached(live)), set(before) - set(names(live, "web"))) == (1, set())

    live.proxy.heal()
    runner(goals={"pending": {}})
    assert (detached(live), len(names(live, "web"))) == ([], 6)


def test_an_eviction_that_got_no_answer_cannot_land_after_the_undo(live, runner):
    live.load(served(protected=False))
    live.proxy.on(*EVICTION, times=None).drop_request()
    run = runner(guards={"readyTimeout": "3s"}, **SURGE)
    assert (run.halt.code, results(run), names(live, "model")) == (
        "failed",
        ["undone"],
        ["model-0"],
    )
    for late in live.proxy.seen(*EVICTION):
        with pytest.raises(ApiError, match="ResourceVersion"):
            live.call("POST", late.path, late.body)
    assert names(live, "model") == ["model-0"]


def test_one_that_lands_just_before_the_undo_leaves_the_newcomer(live, runner):
    live.load(served(protected=False))
    live.proxy.on(*EVICTION, times=None).drop_request()

    def land(_):
        late = live.proxy.seen(*EVICTION)[-1]
        live.call("POST", late.path, late.body)

    live.proxy.on("patch", "pods", where=lambda r: "resourceVersion" in r.body["metadata"]).before(
        land
    )
    run = runner(guards={"readyTimeout": "3s"}, **SURGE)
    assert (results(run), live.nodes_of("model"), live.kubelet.outages) == (
        ["evicted"],
        ["small"],
        [],
    )
    assert COST not in live.pods("model")[0]["metadata"].get("annotations", {})


def test_after_a_scale_down_a_victim_that_opts_out_is_not_given_back_to_be_deleted(live, runner):
    live.load(slow_to_settle())
    before = names(live, "web")

    def scale_down(_):
        live.patch(live.pod(*detached(live)), CHANGES["the victim opts out"][1])
        live.call("PATCH", DEPLOYMENT.replace("model", "web"), {"spec": {"replicas": 2}})

    run = runner(surge="always", display=once_landed(live, scale_down), budgets={"total": 1})
    assert (results(run), names(live, "web")) == (["detached"], before)


def test_no_pod_is_detached_that_may_not_be_given_an_owner(live, runner):
    everything = {"apiGroups": ["*"], "resources": ["*"]}
    token = live.account([everything | {"verbs": ["get", "list", "watch", "create", "patch"]}])
    runner.kubeconfig = live.kubeconfig_with({"token": token})
    live.load(served())
    live.plane.start_api_server("OwnerReferencesPermissionEnforcement")
    try:
        (skipped,) = runner(**SURGE).skipped
    finally:
        live.plane.start_api_server()
    assert (skipped.code, "GitOps" in skipped.message) == ("surge_refused", True)
    assert [request.query for request in live.proxy.seen("patch", "pods")] == [{"dryRun": "All"}]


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
