"""Jobs that are moved by deactivating their Workloads, beside Kueue's own controller."""

import signal

import pytest

from rebalance.model.suspensions import SUSPENSION_RECORD
from tests.deploy.confined import confined, denials, rights
from tests.execution.running import shorten_lease
from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until
from tests.kueue.test_beside_kueue import GROUP, JOBS, QUEUE, RACK, await_topology, racks, workload

SUSPENDING = {"goals": {"pending": {}}, "jobs": {"suspend": True}}


def submit(live, name, gpu, pods=1, level="", saves=False):
    """A Job with no retries. With `saves`, it writes a checkpoint when it is stopped."""
    job = Cluster().controller("Job", name, pods, gpu=gpu)
    job["metadata"] = {"name": name, "labels": QUEUE}
    job["spec"]["backoffLimit"] = 0
    notes = job["spec"]["template"]["metadata"]["annotations"] = {}
    if level:
        notes[f"{GROUP}/podset-required-topology"] = level
    if saves:
        notes["rebalance/checkpoint"] = "on-stop"
    live.call("POST", JOBS, job)


def start_on(live, node, name, gpu, pods=1, **fields):
    """The other nodes are cordoned meanwhile, so the Job itself names no node."""
    others = [each for each in live.items("/api/v1/nodes") if each["metadata"]["name"] != node]
    for each in others:
        live.patch(each, {"spec": {"unschedulable": True}})
    live.catch_up()
    submit(live, name, gpu, pods, **fields)
    live.wait_ready(name, pods)
    for each in others:
        live.patch(each, {"spec": {"unschedulable": False}})
    assert live.nodes_of(name) == [node] * pods


def small_in_the_way(live, topology=True):
    """`train` needs a whole node, and only `small` may move."""
    live.load(racks([0, 0], topology=topology))
    start_on(live, "n0", "small", 1, saves=True)
    start_on(live, "n1", "medium", 2)
    submit(live, "train", 4)
    if topology:
        await_topology(live, "train")
    else:
        wait_until(lambda: live.nodes_of("train") == [None])
        live.catch_up()
    live.kubelet.forget()


def run(tool, *flags):
    policy = tool.policy(**SUSPENDING)
    return (
        tool("run", "--execute", "--policy", policy, "-o", "json", *flags).expect(0).json()["run"]
    )


def landings(run):
    assert not run["skipped"]
    return sorted((e["strategy"], e["source"], e["landedOn"]) for e in run["evictions"])


def activations(live):
    """What the tool has written to `active`, in order."""
    patches = (r for r in live.proxy.writes() if (r.resource, r.status) == ("workloads", 200))
    return [request.body["spec"]["active"] for request in patches]


def assert_unharmed(live, name):
    job, queued = live.call("GET", f"{JOBS}/{name}"), workload(live, name)
    assert (job["spec"]["suspend"], job["status"].get("failed", 0)) == (False, 0)
    assert queued["spec"]["active"]
    assert SUSPENSION_RECORD not in queued["metadata"].get("annotations", {})
    assert (live.evicted(), live.taints()) == ([], {})


@pytest.mark.parametrize("topology", [True, False], ids=["pinned", "without topology"])
def test_a_job_gives_its_node_to_a_larger_one_and_comes_back_on_another(live, tool, topology):
    small_in_the_way(live, topology)
    live.load(rights())
    kubeconfig = confined(live, workload(live, "small"))
    assert landings(run(tool, "--kubeconfig", kubeconfig)) == [("suspend", "n0", "n1")]
    live.wait_ready("train", 1)
    assert [(each.app, each.node) for each in live.kubelet.landed] == [
        ("train", "n0"),
        ("small", "n1"),
    ]
    assert [each.app for each in live.kubelet.left] == ["small"]
    assert (activations(live), denials(live)) == ([False, True], [])
    assert_unharmed(live, "small")


def test_a_gang_gives_its_rack_to_a_larger_one_and_comes_back_in_another(live, tool):
    cluster = racks([0, 0, 0, 0])
    cluster.app("fixed", ["n2", "n3"], gpu=2, annotations={"rebalance/evict": "false"})
    live.load(cluster)
    start_on(live, "n0", "group", 2, pods=2, level=RACK, saves=True)
    submit(live, "train", 4, pods=2, level=RACK)
    await_topology(live, "train")
    assert landings(run(tool)) == [("suspend", "n0", "n2"), ("suspend", "n0", "n3")]
    live.wait_ready("train", 2)
    assert (live.nodes_of("train"), live.nodes_of("group")) == (["n0", "n1"], ["n2", "n3"])
    assert activations(live) == [False, True]
    assert_unharmed(live, "group")


@pytest.mark.parametrize("mender", ["run", "release"])
def test_a_workload_that_a_killed_run_has_left_inactive_comes_back(live, tool, mender):
    small_in_the_way(live)
    kill = live.proxy.on("patch", "workloads", where=lambda request: "dryRun" not in request.query)
    kill.after(lambda _: killed.signal(signal.SIGKILL))
    killed = tool.start("run", "--execute", "--policy", tool.policy(**SUSPENDING))
    assert killed.wait().status == -signal.SIGKILL
    live.wait_ready("train", 1)
    assert (workload(live, "small")["spec"]["active"], live.nodes_of("small")) == (False, [])
    if mender == "run":
        shorten_lease(live)
        assert landings(run(tool)) == []
    else:
        assert "is resumed" in tool("release").expect(0).stdout
    live.wait_ready("small", 1)
    assert (live.nodes_of("train"), live.nodes_of("small")) == (["n0"], ["n1"])
    assert_unharmed(live, "small")
