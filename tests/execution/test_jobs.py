"""Jobs and gangs beside the real Job controller, which backs off 10 s after an eviction."""

import pytest

from tests.execution.running import EVICTION, codes, fenced
from tests.harness.jobs import FRAGILE, PENDING, SUSPEND, Training, in_the_way, split_ring
from tests.harness.objects import HOST, NEVER_TERMINATES, on_nodes
from tests.harness.proxy import status_body
from tests.harness.waiting import wait_until

JOBS = "/apis/batch/v1/namespaces/ml/jobs"
DENIED = status_body(403, 'admission webhook "guard.example.com" denied the request: not now')


def is_real(request):
    return "dryRun" not in request.query


def job(live, name):
    return live.call("GET", f"{JOBS}/{name}")


def test_a_ring_is_evicted_whole_and_returns_on_one_node(live, runner):
    live.load(split_ring(checkpoint="10m"))
    run = runner(**PENDING)
    (cleared,) = live.nodes_of("large")
    (other,) = {"a", "b"} - {cleared}
    assert (run.halt, run.skipped, live.nodes_of("ring")) == (None, (), [other] * 2)
    assert (sorted(live.evicted()), job(live, "ring")["status"].get("failed", 0)) == (
        ["ring-0", "ring-1"],
        0,
    )
    lines = [(each["unit"], each["lostGpuSeconds"]) for each in runner.journal("evict")]
    assert (lines, run.lost_gpu_seconds) == ([("Job ml/ring", 2400)] * 2, 4800)


@pytest.mark.parametrize("policy", [{}, SUSPEND], ids=["evict", "suspend"])
def test_no_member_stops_if_a_webhook_would_refuse_one(live, runner, policy):
    live.load(split_ring())
    live.proxy.on(*EVICTION, where=lambda r: r.name == "ring-1", times=99).answer(403, DENIED)
    run = runner(**PENDING, **policy)
    assert (codes(run.skipped), live.kubelet.left) == (["eviction_refused"], [])


def test_a_refusal_after_the_first_member_halts_and_says_that_the_gang_is_split(live, runner):
    live.load(split_ring())
    live.proxy.on(*EVICTION, where=is_real, skip=1, times=99).answer(403, DENIED)
    run = runner(**PENDING)
    assert (run.halt.code, len(live.evicted())) == ("gang_split", 1)
    assert "1 of the 2 members of Job ml/ring were evicted" in run.halt.message


def test_a_job_that_takes_a_clean_exit_for_success_halts_this_run_and_the_next(live, runner):
    cluster = in_the_way()
    cluster.find("Pod", "small-0")["metadata"]["labels"][NEVER_TERMINATES] = ""
    live.load(cluster)
    victim = live.pod("small-0", "ml")
    live.proxy.on(*EVICTION).after(lambda _: live.kubelet.succeed(victim))
    halt = runner(**PENDING).halt
    assert (halt.code, "ml/small took a clean exit for success" in halt.message) == (
        "job_ended",
        True,
    )
    assert runner(**PENDING).halt.code == "earlier_halt"


def test_late_replacements_overlap_and_none_takes_a_node_that_is_being_cleared(live, runner):
    cluster = Training(a=8, b=8, c=8, spare=7)
    for index, node in enumerate("abbccc"):
        cluster.train(f"small-{index}", [node], 1, terms=FRAGILE)
    for name in ("one", "two", "three"):
        cluster.waits(name)
    live.load(cluster)
    live.kubelet.stop_seconds = 1.5
    run = runner(**PENDING, **SUSPEND)
    assert (run.halt, run.skipped, fenced(live)) == (None, (), [])
    assert [live.nodes_of(f"small-{index}") for index in range(6)] == [["spare"]] * 6
    assert sorted(live.nodes_of(name)[0] for name in ("one", "two", "three")) == ["a", "b", "c"]
    away, most = 0, 0
    for entry in runner.journal("suspend", "landed"):
        away += 1 if entry["action"] == "suspend" else -1
        most = max(most, away)
    assert most >= 2


def test_a_drain_restarts_the_whole_gang_and_moves_the_other_pods_first(live, tool):
    cluster = Training(a=8, b=8, spare=8)
    cluster.train("ring", ["a", "b"], 8, terms=FRAGILE)
    cluster.app("web", ["a", "b"])
    live.load(cluster)
    said = tool("drain", "a", "--execute", "--policy", tool.policy(**SUSPEND)).expect(0).stdout
    wait_until(lambda: live.nodes_of("ring") == ["b", "spare"])
    assert live.kubelet.left[0].name == "web-0"
    assert (live.evicted(), "no work lost" in said) == (["web-0"], True)


def test_a_halted_run_keeps_its_fences_until_the_job_is_back(live, runner):
    live.load(in_the_way(terms=FRAGILE, affinity=on_nodes(HOST, "a", weight=1)))
    live.kubelet.stop_seconds = 2

    def stop(_):
        live.delete(job(live, "large"))  # so only the fence keeps the replacement off node a
        live.delete(live.pod("large-0", "ml"))
        runner.memory.stop("someone")

    live.proxy.on("patch", "jobs", where=is_real).after(stop)
    run = runner(**PENDING, **SUSPEND)
    assert (run.halt.code, live.nodes_of("small"), fenced(live)) == ("stopped", ["b"], [])
