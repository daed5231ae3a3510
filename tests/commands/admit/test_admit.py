"""`rebalance admit` on a real control plane. tests/kueue has Kueue's own controller."""

import json
import signal
import time

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes.fences import refusals
from rebalance.model.kueue import REACTIVATE_AT
from tests.demand.test_topology import Racks
from tests.execution.test_platforms import forbid
from tests.harness.admin import ApiError, path_of
from tests.harness.kueue_controller import StandIn, ago, definitions
from tests.harness.kueue_objects import (
    GROUP,
    MODEL,
    OURS,
    THEIRS,
    Queued,
    scattered,
    with_preemption_config,
)
from tests.harness.objects import Cluster, on_nodes
from tests.harness.waiting import wait_until

STATUS = "workloads/status"


@pytest.fixture(scope="module")
def installed(session_cluster):
    with session_cluster.keeping(definitions("v1beta2")):
        yield


@pytest.fixture
def kueue(installed, live):
    return StandIn(live)


def one_hole():
    cluster = Queued(now=ago())
    cluster.gpu_node("a")
    return cluster


def decisions(outcome):
    return {d["subject"]: (d["state"], d["reason"]) for d in outcome.json()["decisions"]}


def test_each_state_is_set_once_and_a_dry_run_sets_none(live, kueue, tool, tmp_path):
    cluster = Queued(now=ago())
    cluster.gpu_node("a", used=1)
    cluster.flavor("scaled-to-zero")
    cluster.queue("spot", 8, flavors=["scaled-to-zero"])
    fits = cluster.job("fits", 1, checks={THEIRS: "Pending", OURS: "Pending"})
    huge = cluster.job("huge", 8)
    cluster.job("no-nodes", 8, queue="spot", flavor="scaled-to-zero")
    cluster.job("not-ours", 1, checks={THEIRS: "Pending"})
    cluster.job("queued", 1, state="queued", checks={OURS: "Pending"})
    cluster.now = ago(4000)
    late = cluster.job("late", 4)
    live.load(cluster)
    theirs = kueue.check(fits, THEIRS)
    expected = {
        "ml/fits": ("Ready", "fits"),
        "ml/huge": ("Rejected", "kueue_never_fits"),
        "ml/no-nodes": ("Pending", "constraints_conflict"),
        "ml/late": ("Retry", "short_of_capacity"),
    }

    assert decisions(tool("admit", "-o", "json").expect(0)) == expected
    assert not live.proxy.writes()

    flags = ("--execute", "--journal", "journal", "--metrics-file", "metrics")
    assert decisions(tool("admit", *flags, "-o", "json").expect(0)) == expected
    assert kueue.check(fits)["state"] == "Ready"
    assert kueue.check(fits, THEIRS) == theirs
    assert "the largest node of flavor a100 has 4" in kueue.check(huge)["message"]
    sent_back = live.get(late)
    assert sent_back["spec"]["active"] is False
    assert 0 < int(sent_back["metadata"]["annotations"][REACTIVATE_AT]) - time.time() <= 61
    assert (
        live.get(cluster.find("AdmissionCheck", OURS))["status"]["conditions"][0]["type"]
        == "Active"
    )
    assert "status" not in live.get(cluster.find("AdmissionCheck", THEIRS))
    lines = map(json.loads, (tmp_path / "journal").read_text().splitlines())
    states = sorted(line["state"] for line in lines if line["action"] == "admit")
    assert states == ["Pending", "Ready", "Rejected", "Retry"]
    assert (
        'rebalance_admit_decisions_total{state="Retry"} 1.0' in (tmp_path / "metrics").read_text()
    )

    assert "2 Workloads: 1 Ready, 1 Pending." in tool("admit", "--execute").expect(0).stdout
    assert len(live.proxy.seen("patch", STATUS)) == 3
    assert kueue.events(fits) == ["FitReady"]
    assert not [request for request in live.proxy.writes() if request.resource == "leases"]


def test_it_makes_room_and_the_job_then_starts_there(live, kueue, tool):
    # Kueue does not preempt for a job that waits at a check, so its config must not hold the job.
    cluster = with_preemption_config(scattered(now=ago()))
    train = cluster.job("train")
    live.load(cluster)

    tool("admit", "--execute").expect(0)

    assert sorted(live.evicted()) == ["serve-a-0", "serve-a-1"]
    assert live.nodes_of("serve-a") == ["b", "c"]
    assert kueue.events(train) == ["FitPending", "FitReady"]
    assert not live.taints()
    lease = live.call("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/rebalance")
    assert not lease["spec"].get("holderIdentity")
    kueue.admit(train)
    wait_until(lambda: live.nodes_of("train") == ["a"])


def test_a_run_leaves_a_job_to_kueues_preemption_unless_it_is_named(live, kueue, tool):
    cluster = with_preemption_config(Racks(1, 3, now=ago()))
    cluster.waiting("train")
    live.load(cluster)

    assert "kueue_may_preempt" in tool("run", "--execute").expect(0).stdout
    assert not live.evicted()

    named = tool("run", "--execute", "--for", "ml/train").expect(0)
    assert "room is made for ml/train, although Kueue may preempt" in named.stderr
    assert (live.evicted(), live.nodes_of("serve-n0")) == (["serve-n0-0"], ["n1"])


def test_when_an_admitted_pod_takes_the_room_it_makes_more_before_saying_ready(live, kueue, tool):
    cluster = Queued(now=ago())
    for name in "abc":
        cluster.gpu_node(name, used=1)
    cluster.job("rival", state="admitted", nodes=[None])
    train = cluster.job("train")
    live.load(cluster)

    tool("admit", "--execute").expect(0)

    kueue.admit(train)
    wait_until(lambda: all(live.nodes_of("train") or [None]))
    served = {node for name in "abc" for node in live.nodes_of(f"serve-{name}")}
    assert sorted([*served, *live.nodes_of("rival"), *live.nodes_of("train")]) == ["a", "b", "c"]
    assert len(live.evicted()) == 2


@pytest.mark.parametrize("reason", ["budget_total", "outside_window", "stopped"])
def test_a_guard_keeps_it_pending_and_nothing_is_evicted(live, kueue, tool, reason):
    cluster = scattered(now=ago())
    train = cluster.job("train")
    if reason == "stopped":
        cluster.add("v1", "ConfigMap", "rebalance", "kube-system", data={"stop": "an incident"})
    live.load(cluster)
    past = {"start": ago(7200)[11:16], "end": ago(3600)[11:16]}
    keys = {
        "budget_total": {"budgets": {"total": 1}},
        "outside_window": {"guards": {"windows": [past]}},
    }

    tool("admit", "--execute", "--policy", tool.policy(**keys.get(reason, {}))).expect(0)

    assert kueue.check(train)["state"] == "Pending"
    assert kueue.check(train)["message"].startswith(f"{reason}: ")
    assert not live.evicted()


def test_one_hole_is_promised_once_through_repeats_a_crash_and_admission(live, kueue, tool):
    cluster = one_hole()
    first, second = cluster.job("first", priority=1), cluster.job("second")
    live.load(cluster)
    running = tool.start("admit", "--execute", "--watch")
    kueue.await_state(first, "Ready")
    kueue.await_state(second, "Pending", "short_of_capacity")
    wait_until(lambda: kueue.events(second))
    running.signal(signal.SIGKILL)
    running.wait()

    live.patch(second, {"spec": {"priority": 9}})
    running = tool.start("admit", "--execute", "--watch")
    wait_until(lambda: "deciding" in running.stderr)
    live.proxy.cut_watches()
    live.patch(first, {"metadata": {"labels": {"touched": "again"}}})
    kueue.admit(first, start=False)
    later = Queued(now=ago())
    marker = later.job("marker", 8)
    live.load([later.find("Job", "marker"), marker])
    kueue.await_state(marker, "Rejected")
    assert kueue.check(second)["state"] == "Pending"
    assert (kueue.events(first), kueue.events(second)) == (["FitReady"], ["FitPending"])

    kueue.take_quota_back(first)
    kueue.await_state(second, "Ready")
    assert kueue.check(first)["message"] == "Reset"
    running.signal(signal.SIGTERM)
    running.wait().expect(0)


def test_ready_is_withdrawn_when_its_node_is_lost_before_admission(live, kueue, tool):
    cluster = one_hole()
    train = cluster.job("train")
    live.load(cluster)
    running = tool.start("admit", "--execute", "--watch")
    kueue.await_state(train, "Ready")

    live.delete(cluster.find("Node", "a"))

    kueue.await_state(train, "Pending", "short_of_capacity")
    running.signal(signal.SIGTERM)
    running.wait().expect(0)
    # The search for room has no other reason to give, so the Workload is not written again.
    tool("admit", "--execute").expect(0)
    assert kueue.events(train) == ["FitReady", "FitWithdrawn"]


def test_a_write_that_races_kueue_is_not_applied(live, kueue, tool):
    cluster = one_hole()
    first = cluster.job("first", priority=1)
    second = cluster.job("second", checks={OURS: "Pending", THEIRS: "Pending"})
    live.load(cluster)
    live.proxy.on("patch", STATUS).before(lambda *_: kueue.take_quota_back(first))

    tool("admit", "--execute").expect(0)

    assert kueue.check(first)["message"] == "Reset"
    assert kueue.check(second)["state"] == "Ready"


def test_another_controllers_change_survives_and_a_lost_reply_is_recorded_once(live, kueue, tool):
    cluster = one_hole()
    train = cluster.job("train", checks={OURS: "Pending", THEIRS: "Pending"})
    live.load(cluster)
    live.proxy.on("patch", STATUS).before(lambda *_: kueue.set_check(train, THEIRS, state="Ready"))
    live.proxy.on("patch", STATUS).drop_reply()

    tool("admit", "--execute").expect(0)

    assert [kueue.check(train, name)["state"] for name in (OURS, THEIRS)] == ["Ready", "Ready"]
    assert kueue.events(train) == ["FitReady"]


def test_it_stops_evicting_when_the_quota_is_taken_back(live, kueue, tool):
    cluster = scattered(now=ago())
    train = cluster.job("train")
    live.load(cluster)
    live.proxy.on("create", "pods/eviction").before(lambda *_: kueue.take_quota_back(train))

    tool("admit", "--execute").expect(0)

    assert live.evicted() == ["serve-a-0"]
    assert kueue.check(train)["message"] == "Reset"
    assert not live.taints()


def test_a_run_killed_between_evictions_is_finished_by_the_next(live, kueue, tool):
    cluster = scattered(now=ago())
    train = cluster.job("train")
    live.load(cluster)
    live.proxy.on("create", "pods/eviction").after(lambda *_: running.signal(signal.SIGKILL))
    running = tool.start("admit", "--execute", "--watch")
    running.wait()
    live.kubelet.settle()
    live.wait_ready("serve-a", 2)
    assert kueue.check(train)["message"].startswith("making_room: ")
    # As if the dead holder's Lease had run out.
    live.call("DELETE", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/rebalance")

    tool("admit", "--execute").expect(0)

    assert live.evicted() == ["serve-a-0", "serve-a-1"]
    assert kueue.check(train)["state"] == "Ready"
    assert not live.taints()


def test_where_fences_are_refused_room_is_made_with_moves_that_need_none(live, kueue, tool):
    cluster = Queued(now=ago())
    cluster.gpu_node("a", used=1)
    cluster.gpu_node("b")
    cluster.node("c", gpu=3, labels={MODEL: "a100", "kind": "busy"})
    cluster.app("fixed", ["c"], gpu=1, kind=None)
    cluster.app("eager", ["b"] * 2, gpu=1, affinity=on_nodes("kind", "busy", weight=100))
    train = cluster.job("train", checks={"fits": "Pending"})
    live.load(cluster)
    forbid(live, ["nodes"], "has(object.spec.taints)")
    wait_until(lambda: refusals(connect(live.kubeconfig), ["a"]))

    tool("admit", "--execute", "--policy", tool.policy(scheduler="default")).expect(0)

    assert (live.nodes_of("eager"), kueue.check(train)["state"]) == (["c", "c"], "Ready")


def deny_writes_to(name):
    """As Kueue's webhook does, with 403."""
    made, api = Cluster(), "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["UPDATE"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["workloads", STATUS]}]},
        "validations": [{"expression": f"object.metadata.name != '{name}'", "reason": "Forbidden"}],
    }
    made.add(api, "ValidatingAdmissionPolicy", name, spec=spec)
    spec = {"policyName": name, "validationActions": ["Deny"]}
    made.add(api, "ValidatingAdmissionPolicyBinding", name, spec=spec)
    return made


@pytest.mark.parametrize(("state", "gpus"), [("Pending", 1), ("Ready", 8)])
def test_a_workload_that_admission_guards_stalls_no_other(live, kueue, tool, state, gpus):
    cluster = one_hole()
    frozen = cluster.job(f"frozen-{gpus}", gpus, checks={OURS: state}, priority=1)
    second = cluster.job("second", 1)
    live.load(cluster)
    live.load(deny_writes_to(frozen["metadata"]["name"]))

    def is_denied():
        try:
            live.call("PATCH", f"{path_of(frozen)}?dryRun=All", {"spec": {"priority": 2}})
        except ApiError as error:
            return error.status == 403
        return False

    wait_until(is_denied)
    assert f"job-frozen-{gpus} keeps its state" in tool("admit", "--execute").expect(0).stderr
    assert (kueue.check(frozen)["state"], kueue.check(second)["state"]) == (state, "Ready")


def test_a_deactivated_job_returns_to_its_queue_once_its_back_off_is_over(live, kueue, tool):
    cluster = one_hole()
    jobs = [cluster.job(name, state="queued") for name in ("due", "later", "by-hand")]
    for job, at in zip(jobs, (time.time() - 5, time.time() + 3600, None), strict=True):
        job["spec"]["active"] = False
        job["metadata"]["annotations"] = {REACTIVATE_AT: str(int(at))} if at else {}
    live.load(cluster)
    tool("admit", "--execute").expect(0)
    assert [live.get(job)["spec"]["active"] for job in jobs] == [True, False, False]
    assert REACTIVATE_AT not in live.get(jobs[0])["metadata"].get("annotations", {})
