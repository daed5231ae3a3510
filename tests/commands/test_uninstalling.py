"""`release --uninstall`."""

from tests.execution.clusters import served, skewed
from tests.execution.running import LEASE, MEMORY, detached, fenced
from tests.harness.waiting import wait_until


def stored(live):
    return [bool(live.admin.call_if_present("GET", path)) for path in (LEASE, MEMORY)]


def test_a_run_in_mid_surge_is_stopped_and_nothing_is_left(live, tool):
    live.load(served())
    live.kubelet.start_seconds = 600
    running = tool.start("run", "--execute", "--surge", "needed")
    wait_until(lambda: live.kubelet.landed)
    assert (detached(live), stored(live)) == (["model-0"], [True, True])
    tool("release", "--uninstall").expect(0)
    assert "being removed" in running.wait().expect(3).stderr
    assert (detached(live), fenced(live), stored(live)) == ([], [], [False, False])
    assert (live.nodes_of("model"), live.evicted()) == (["big"], [])


def test_a_stop_that_someone_has_set_still_pauses_runs(live, tool):
    live.load(skewed())
    tool("stop", "--reason", "checkout is failing").expect(0)
    assert "checkout is failing" in tool("release", "--uninstall").expect(0).stdout
    assert stored(live) == [False, True]
    tool("run", "--execute").expect(3)
    assert live.evicted() == []


def test_a_halt_still_pauses_runs_and_the_stop_for_the_removal_is_lifted(live, tool):
    live.load(skewed())
    live.kubelet.start_seconds = 600
    tool("run", "--execute", "--ready-timeout", "1s").expect(3)
    tool("release", "--uninstall").expect(0)
    pauses = tool("status", "-o", "json").expect(0).json()["runsHeld"]
    assert [each["code"] for each in pauses] == ["not_ready"]


def test_the_hook_keeps_the_stop_until_a_pod_that_is_still_planning_has_ended(live, tool):
    cluster, ours = skewed(), {"app.kubernetes.io/name": "rebalance"}
    for name in ("run", "release"):
        labels = ours | {"app.kubernetes.io/component": name}
        cluster.app(name, ["a"], namespace="ops", kind=None, labels=labels)
    live.load(cluster)
    env = {"REBALANCE_POD_UID": live.pod("release-0", "ops")["metadata"]["uid"]}
    hook = tool.start("release", "--uninstall", env=env)
    wait_until(lambda: len(live.proxy.seen("list", "pods")) >= 3)
    tool("run", "--execute").expect(3)
    live.kubelet.succeed(live.pod("run-0", "ops"))
    hook.wait().expect(0)
    assert (live.evicted(), stored(live)) == ([], [False, False])
