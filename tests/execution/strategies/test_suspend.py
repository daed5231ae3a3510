"""A suspension, and its one ending: whatever becomes of the run, the job is resumed."""

import shlex
import signal

import pytest

from rebalance.cluster.access import to_evict
from tests.execution.running import codes, shorten_lease
from tests.execution.test_jobs import JOBS, is_real, job
from tests.harness.jobs import FRAGILE, PENDING, SUSPEND, in_the_way, split_ring
from tests.harness.proxy import status_body
from tests.harness.waiting import wait_until

RECORD = "rebalance/suspended"


def marks(live, name="ring"):
    """Whether the Job is suspended, whether it has our record, and the retries that it spent."""
    found = job(live, name)
    has_record = RECORD in found["metadata"].get("annotations", {})
    return found["spec"]["suspend"], has_record, found["status"].get("failed", 0)


def sets(value):
    return lambda r: is_real(r) and r.body.get("spec", {}).get("suspend") is value


def start(tool):
    return tool.start("run", "--execute", "--policy", tool.policy(**PENDING, **SUSPEND))


def assert_both_run(live):
    live.wait_ready("ring", 2)
    (cleared,) = live.nodes_of("large")
    assert (live.nodes_of("ring"), marks(live)) == (
        [*{"a", "b"} - {cleared}] * 2,
        (False, False, 0),
    )


def test_it_is_resumed_once_its_old_pods_are_gone_and_the_waiting_pod_is_placed(live, runner):
    live.load(split_ring(FRAGILE))
    live.kubelet.stop_seconds, seen = 1, []
    old = "/api/v1/pods?labelSelector=app%3Dring"
    live.proxy.on("patch", "jobs", where=sets(False)).before(
        lambda _: seen.extend([live.items(old), None in live.nodes_of("large")])
    )
    run = runner(**PENDING, **SUSPEND)
    assert (run.halt, seen, live.evicted()) == (None, [[], False], [])
    assert {(each.strategy, each.result, each.settled) for each in run.evictions} == {
        ("suspend", "evicted", True)
    }
    assert runner.memory.recall().spent[0].evictions == 2
    assert_both_run(live)


@pytest.mark.parametrize(
    ("suspend", "when", "mender"),
    [(True, "after", "run"), (False, "before", "release"), (False, "after", "run")],
    ids=["as it is suspended", "before it is resumed", "as it is resumed"],
)
def test_after_a_kill_it_is_resumed(live, tool, suspend, when, mender):
    live.load(split_ring(FRAGILE))
    moment = live.proxy.on("patch", "jobs", where=sets(suspend))
    getattr(moment, when)(lambda _: killed.signal(signal.SIGKILL))
    if when == "before":
        moment.drop_request()
    killed = start(tool)
    killed.wait()
    assert marks(live)[:2] == (suspend or when == "before",) * 2
    shorten_lease(live)
    (start(tool).wait() if mender == "run" else tool("release")).expect(0)
    assert_both_run(live)


def test_a_run_that_is_paused_still_resumes_what_a_killed_one_left(live, tool, runner):
    live.load(in_the_way(terms=FRAGILE))
    left = {"metadata": {"annotations": {RECORD: "0-1"}}, "spec": {"suspend": True}}
    live.call("PATCH", f"{JOBS}/small", left)
    assert "has suspended Job ml/small" in " ".join(tool("plan").expect(0).stdout.split())
    assert tool("status", "-o", "json").json()["suspendedJobs"] == ["Job ml/small"]
    runner.memory.stop("someone")
    assert (runner(**PENDING).halt.code, marks(live, "small")) == ("stopped", (False, False, 0))


def test_a_signal_resumes_it_before_the_run_ends(live, tool):
    live.load(split_ring(FRAGILE))
    live.proxy.on("patch", "jobs", where=sets(True)).after(lambda _: running.signal(signal.SIGTERM))
    running = start(tool)
    running.wait().expect(3)
    assert_both_run(live)


def test_a_lost_reply_does_not_leave_it_suspended(live, runner):
    live.load(split_ring(FRAGILE))
    live.proxy.on("patch", "jobs", where=sets(True)).drop_reply()
    assert runner(**PENDING, **SUSPEND).halt is None
    assert_both_run(live)


def test_what_someone_else_has_suspended_is_never_resumed(live, tool):
    cluster = in_the_way(terms=FRAGILE)
    cluster.train("paused", ["b"], 1)
    live.load(cluster)
    left = {"metadata": {"annotations": {RECORD: "0-1"}}, "spec": {"suspend": True}}
    live.call("PATCH", f"{JOBS}/small?fieldManager=rebalance", left)
    for name, value in (("small", False), ("small", True), ("paused", True)):
        live.call("PATCH", f"{JOBS}/{name}?fieldManager=person", {"spec": {"suspend": value}})
    assert "Job ml/small is left as someone else has set it" in tool("release").expect(0).stdout
    assert [marks(live, name)[:2] for name in ("small", "paused")] == [(True, False)] * 2


def test_without_the_right_nothing_stops_and_the_blocker_names_the_role(live, runner):
    live.load(split_ring(FRAGILE))
    reading = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    written = ["nodes", "leases", "configmaps", "events", *(p.resource for p in to_evict()[1:])]
    writing = {"apiGroups": ["*"], "resources": written, "verbs": ["create", "patch"]}
    runner.kubeconfig = live.kubeconfig_with({"token": live.account([reading, writing])})
    run = runner(**PENDING, **SUSPEND)
    assert (codes(run.skipped), live.kubelet.left) == (["suspension_refused"], [])
    assert "rbac.suspend" in run.skipped[0].remedy


def test_a_run_that_cannot_resume_it_fails_and_says_so(live, tool):
    live.load(split_ring(FRAGILE))
    refusing = live.proxy.on("patch", "jobs", where=sets(False), times=2)
    refusing.answer(403, status_body(403, "no"))
    said = start(tool).wait().expect(1).stderr
    release = "release", "--context", "test", "--policy", str(tool.folder / "policy.json")
    assert f"Job ml/ring stays suspended; `rebalance {shlex.join(release)}` resumes it" in said
    tool(*release).expect(0)
    wait_until(lambda: marks(live) == (False, False, 0))
