"""What `status` shows of the last run, whose pod and log may be gone."""

import signal

from rebalance.results.run import Run
from tests.execution.clusters import skewed
from tests.execution.offline import FakeClock, store_of
from tests.execution.running import LEASE
from tests.harness.objects import LONG_AGO
from tests.harness.waiting import wait_until


def last_run(tool):
    return tool("status", "-o", "json").expect(0).json()["lastRun"]


def in_mid_run(live, tool):
    live.load(skewed())
    live.kubelet.start_seconds = 600
    running = tool.start("run", "--execute")
    wait_until(lambda: live.kubelet.landed)
    return running, f"shop/{live.evicted()[0]}"


def test_neither_a_dry_run_nor_a_paused_one_is_recorded(live, tool):
    live.load(skewed())
    tool("run").expect(0)
    assert last_run(tool) is None
    run = tool("run", "--execute", "-o", "json").expect(0).json()["run"]
    last = last_run(tool)
    assert (last["id"], last["outcome"], last["evictions"]) == (run["id"], "finished", 2)
    tool("stop").expect(0)
    tool("run", "--execute").expect(3)
    assert last_run(tool) == last


def test_a_run_that_a_signal_ends_leaves_its_halt_and_its_pod_in_flight(live, tool):
    running, victim = in_mid_run(live, tool)
    assert last_run(tool)["outcome"] == "running"
    running.signal(signal.SIGTERM)
    running.wait().expect(3)
    last = last_run(tool)
    assert (last["outcome"], last["halt"]["code"]) == ("halted", "interrupted")
    assert (last["evictions"], last["inFlight"]) == (1, [victim])
    report = " ".join(tool("status").expect(0).stdout.split())
    assert "interrupted: a signal told the run to stop" in report
    assert f"in flight: {victim}" in report


def test_a_run_that_is_killed_is_told_by_its_lease(live, tool):
    running, victim = in_mid_run(live, tool)
    running.signal(signal.SIGKILL)
    running.wait()
    live.call("PATCH", LEASE, {"spec": {"renewTime": LONG_AGO.replace("Z", ".000000Z")}})
    last = last_run(tool)
    assert (last["outcome"], last["evictions"], last["inFlight"]) == ("killed", 1, [victim])


def test_a_run_that_lost_the_lease_does_not_overwrite_its_successor():
    store = store_of({}, FakeClock())
    first, second = (Run(id=name, started=0, ended=0) for name in ("first", "second"))
    store.begin(first)
    store.begin(second)
    store.end(first)
    assert (store.recall().last_run.id, store.recall().last_run.outcome) == ("second", "running")
