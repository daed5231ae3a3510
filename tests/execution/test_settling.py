"""Ready is not enough: a replacement has to stay so, and a waiting pod has to run."""

import threading

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads import polling
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.reads.reading import Reading
from rebalance.execution.guards.health import HealthCheck
from rebalance.kubelet.node_health import silent_nodes
from tests.execution.clusters import served, skewed, stranded, two_ways
from tests.execution.running import EVICTION, codes, detached, fenced, results, shorten_lease
from tests.execution.strategies.test_surge import SURGE
from tests.harness.objects import NEVER_READY
from tests.harness.waiting import wait_until

SETTLING = "stay Ready"
LONG = {"settle": "60s"}  # never reached: these runs halt


def once_settling(action):
    """A display that calls `action` once, when a replacement is first waiting to settle."""
    done = []

    def display(statuses):
        if not done and any(SETTLING in each.waits_for for each in statuses):
            done.append(action())

    return display


def newest(live, index=-1):
    placed = live.kubelet.landed[index]
    return live.pod(placed.name, placed.namespace)


def test_a_workload_waits_for_its_first_replacement_and_others_go_on_meanwhile(live, runner):
    live.load(skewed("web", "cart", replicas=6, pdb=3))
    order = []
    live.proxy.on(*EVICTION, times=None).before(lambda request: order.append(request.name))
    # Settling does not count against the time-out.
    run = runner(guards={"settle": "4s", "readyTimeout": "3s"})
    assert (run.halt, [each.settled for each in run.evictions]) == (None, [True] * 8)
    assert {name.partition("-")[0] for name in order[:2]} == {"web", "cart"}
    for workload in ("shop/web", "shop/cart"):
        first, second, *_ = (each for each in run.evictions if each.workload == workload)
        assert second.at >= first.at + first.seconds_to_ready + 4
    assert run.ended >= run.evictions[-1].at + run.evictions[-1].seconds_to_ready + 4
    assert live.zones_of("web") == live.zones_of("cart") == dict.fromkeys("abc", 2)


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("crash", "restarted", "has exited with status 1"),
        ("make_unready", "turned_unready", "has stopped being Ready"),
    ],
)
def test_a_replacement_that_does_not_last_costs_one_pod(live, runner, fault, code, words):
    live.load(skewed(replicas=9, pdb=3))
    spoil = once_settling(lambda: getattr(live.kubelet, fault)(newest(live)))
    run = runner(guards=LONG, display=spoil)
    (move,) = live.kubelet.moves
    assert (run.halt.code, run.halt.subject) == (code, f"shop/{move.replacement}")
    assert words in run.halt.message
    assert (run.evictions[0].settled, fenced(live)) == (False, [])


def test_a_replacement_that_had_settled_is_still_watched(live, runner):
    live.load(skewed(replicas=9))
    live.proxy.on(*EVICTION, skip=1).before(lambda _: live.kubelet.crash(newest(live, 0)))
    run = runner(guards={"settle": "1s"})
    assert (run.halt.code, run.halt.subject) == ("restarted", run.evictions[0].replacement)
    assert (len(live.evicted()), run.evictions[0].settled) == (2, False)


def test_a_replacement_that_is_scaled_away_while_it_settles_is_no_fault(live, runner):
    live.load(skewed(replicas=2))
    replica_set = "/apis/apps/v1/namespaces/shop/replicasets/web"
    scale = once_settling(lambda: live.call("PATCH", replica_set, {"spec": {"replicas": 0}}))
    run = runner(guards=LONG, display=scale)
    assert (run.halt, run.evictions[0].not_needed) == (None, True)


def test_a_jobs_replacement_that_finishes_while_it_settles_is_no_fault(live, runner):
    live.load(two_ways("batch", kind="Job"))
    finish = once_settling(lambda: live.kubelet.succeed(newest(live)))
    run = runner(goals={"taints": {}}, protect={"jobs": False}, guards=LONG, display=finish)
    assert (run.halt, run.evictions[0].settled) == (None, True)


def test_a_rejected_replacement_is_named_and_its_node_is_not_tried_again(live, runner):
    live.load(two_ways("cart", "web"))
    live.kubelet.rejects = {"empty": 1}
    policy = {"goals": {"taints": {}}, "scheduler": "default"}
    run = runner(**policy, budgets={"total": 1})
    assert run.halt.code == "rejected"
    assert "the kubelet of empty with UnexpectedAdmissionError" in run.halt.message
    live.kubelet.settle()
    assert [each.landed_on for each in runner(**policy).evictions] == ["half"]


def test_a_rejection_that_leaves_no_failed_pod_pauses_later_runs(live, runner):
    live.load(two_ways("cart", "web", kind="StatefulSet"))
    live.kubelet.rejects = {"empty": 1}
    policy = {"goals": {"taints": {}}, "scheduler": "default"}
    assert runner(**policy, budgets={"total": 1}).halt.code == "rejected"
    live.wait_ready(live.evicted()[0].partition("-")[0], 1)
    assert runner(**policy).halt.code == "earlier_halt"
    live.patch(live.node("empty"), {"spec": {"unschedulable": True}})
    live.catch_up()
    assert [each.landed_on for each in runner(**policy).evictions] == ["half"]


def test_a_surges_victim_stays_if_the_newcomer_crashes_during_the_last_health_query(
    live, runner, monkeypatch
):
    def slow_query(*_):
        if live.kubelet.landed:
            live.kubelet.crash(newest(live))
            live.catch_up()

    live.load(served(protected=False))
    monkeypatch.setattr(HealthCheck, "check_queries", slow_query)
    run = runner(**SURGE)
    assert (run.halt.code, results(run), live.kubelet.outages) == ("restarted", ["undone"], [])


def test_a_surges_victim_stays_if_the_newcomer_crashes_after_ready(live, runner):
    live.load(served())
    flicker = once_settling(lambda: live.kubelet.crash(newest(live), ready=True))
    run = runner(**SURGE, guards=LONG, display=flicker)
    assert (run.halt.code, results(run)) == ("restarted", ["undone"])
    assert "its victim kept running" in run.halt.message
    assert ("model-0" in [pod["metadata"]["name"] for pod in live.pods()], detached(live)) == (
        True,
        [],
    )


def test_a_killed_runs_surge_is_undone_if_its_newcomer_crashes_before_it_settles(
    live, runner, tool
):
    live.load(served())
    running_command = tool.start("run", "--execute", "--policy", tool.policy(**SURGE, guards=LONG))
    wait_until(lambda: detached(live))
    live.wait_ready("model", 2)
    running_command.process.kill()
    running_command.wait()
    shorten_lease(live)
    crash = threading.Timer(4, live.kubelet.crash, [newest(live)])
    crash.start()
    runner(goals={}, guards=LONG)
    crash.join()
    assert ("model-0" in live.evicted(), detached(live)) == (False, [])


def test_a_job_that_its_kubelet_rejects_has_not_started(live, tool):
    cluster = served(protected=False)
    cluster.objects = [o for o in cluster.objects if not o["metadata"]["name"].startswith("train")]
    cluster.app("train", [None], gpu=4, kind=None)
    live.load(cluster)
    live.kubelet.rejects = {"big": 1}
    result = tool("run", "--execute", "--policy", tool.policy(), "-o", "json").expect(3).json()
    diff = result["diff"]
    assert (result["run"]["halt"]["code"], result["run"]["rooms"]["jobsStarted"]) == ("rejected", 0)
    assert (diff["verdict"]["helped"], diff["started"]) == (False, [])
    assert diff["notStarted"] == [
        {"pod": "shop/train-0", "node": "big", "reason": "UnexpectedAdmissionError"}
    ]


def test_a_job_that_is_bound_and_never_runs_has_not_started(live, runner):
    cluster = stranded()
    cluster.find("Pod", "train-0")["metadata"]["labels"][NEVER_READY] = "yes"
    live.load(cluster)
    fences = []
    run = runner(
        goals={"pending": {}},
        guards={"readyTimeout": "2s"},
        display=lambda _: fences.append(fenced(live)),
    )
    assert fences[-2] == [], "no fence should stand while the run only watches"
    assert (run.halt, codes(run.skipped), run.rooms.jobs_started) == (None, ["not_started"], 0)
    assert "is not Running" in run.skipped[0].message


def test_a_live_plan_reads_the_kubelets_leases(live, tool):
    live.load(skewed(replicas=2))
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
    try:
        for node, minute in (("a", 10), ("b", 0), ("c", 10)):
            spec = {
                "renewTime": f"2026-01-01T00:{minute:02}:00.000000Z",
                "leaseDurationSeconds": 40,
            }
            live.call("POST", leases, {"metadata": {"name": node}, "spec": spec})
        (move,) = tool("plan", "-o", "json").expect(0).json()["moves"]
    finally:
        live.call("DELETE", leases)
    assert move["landingSet"] == ["c"]


def test_the_leases_are_listed_again_even_after_a_listing_that_fails(live, monkeypatch, caplog):
    monkeypatch.setattr(polling, "_SECONDS", 0.1)
    monkeypatch.setattr(polling.log, "handlers", [caplog.handler])  # whatever a command has set up
    live.load(skewed())
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
    with Informer(Reading(connect(live.kubeconfig))) as informer:
        live.proxy.on("list", "leases").answer(403)
        wait_until(lambda: "an earlier listing is used" in caplog.text)
        spec = {"renewTime": "2026-01-01T00:00:00.000000Z", "leaseDurationSeconds": 40}
        live.call("POST", leases, {"metadata": {"name": "b"}, "spec": spec})
        try:
            wait_until(lambda: (informer.drain(), silent_nodes(informer.snapshot()))[1] == ["b"])
        finally:
            live.call("DELETE", leases)
