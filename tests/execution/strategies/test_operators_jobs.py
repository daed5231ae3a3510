"""The kinds of job whose operators a stand-in plays, suspended under the chart's confined role."""

import time

import pytest

from rebalance.model.suspensions import SUSPENSION_RECORD
from tests.deploy.confined import confined, denials, rights
from tests.harness import job_kinds
from tests.harness.job_kinds import NAME, ROLE
from tests.harness.job_operators import operating
from tests.harness.objects import NEVER_TERMINATES, Cluster
from tests.harness.waiting import wait_until
from tests.operators.scenes import moves, start_run

PODS = {"PyTorchJob": 3, "MPIJob": 3, "TrainJob": 3, "RayJob": 4}


@pytest.fixture(scope="module", autouse=True)
def _installed(session_cluster):
    with session_cluster.keeping(
        [*job_kinds.definitions(*PODS, "JobSet", "RayCluster"), *rights()]
    ):
        yield


@pytest.fixture
def job(live, request):
    """It runs on `large`. Its leading pod holds no GPU, and ends only when the test says so."""
    cluster, kind = Cluster(), request.param
    cluster.namespace("shop")
    cluster.node("large", gpu=4)
    live.load(cluster)
    live.kubelet.stop_seconds = 0.1
    with operating(live, job_kinds.job(kind)) as made:
        live.wait_ready(NAME, PODS[kind])
        live.patch(lead(live), {"metadata": {"labels": {NEVER_TERMINATES: ""}}})
        yield made


def lead(live):
    (pod,) = live.items(f"/api/v1/pods?labelSelector={ROLE}%3Dlead")
    return pod


def assert_resumed_only_after_its_last_pod(live, job, seconds):
    time.sleep(seconds)
    assert SUSPENSION_RECORD in live.get(job)["metadata"]["annotations"]
    live.kubelet.remove(lead(live))
    live.wait_ready(NAME, PODS[job["kind"]])
    assert SUSPENSION_RECORD not in live.get(job)["metadata"]["annotations"]


def by_name(pods):
    """Each pod's role and node."""
    return {
        pod["metadata"]["name"]: (pod["metadata"]["labels"][ROLE], pod["spec"]["nodeName"])
        for pod in pods
    }


@pytest.mark.parametrize("job", PODS, indirect=True)
def test_it_is_resumed_once_its_old_pods_are_gone_and_its_new_ones_are_known(live, tool, job):
    cluster, old = Cluster(), by_name(live.pods(NAME))
    for name in ("small-0", "small-1"):
        cluster.node(name, gpu=2)
    cluster.app("waiter", [None], gpu=4, kind=None)
    live.load(cluster)
    run = start_run(tool, "--kubeconfig", confined(live, job), suspend=True)
    wait_until(lambda: live.nodes_of("waiter") == ["large"] or run.process.poll() is not None)
    assert live.nodes_of("waiter") == ["large"], run.wait()
    assert_resumed_only_after_its_last_pod(live, job, 0.5)

    moved, new = moves(run.wait().expect(0).json()), by_name(live.pods(NAME))
    assert sorted(node for role, node in new.values() if role == "worker") == ["small-0", "small-1"]
    assert moved.keys() == old.keys()
    assert {each[:2] for each in moved.values()} == {("suspend", "large")}
    assert {name: (old[was][0], node) for was, (*_, name, node) in moved.items()} == new
    if job["kind"] == "PyTorchJob":
        assert all(was == name for was, (*_, name, _) in moved.items())
    assert (live.evicted(), denials(live), live.taints()) == ([], [], {})
    patched = {r.resource for r in live.proxy.writes()} - {
        "nodes",
        "leases",
        "configmaps",
        "events",
    }
    assert patched == {f"{job['kind'].lower()}s"}


@pytest.mark.parametrize("job", ["RayJob"], indirect=True)
def test_release_waits_for_the_pods_of_a_ray_cluster_that_is_gone(live, tool, job):
    left = {"metadata": {"annotations": {SUSPENSION_RECORD: "0-1"}}, "spec": {"suspend": True}}
    live.patch(job, left)
    wait_until(lambda: not live.pods(NAME))
    release = tool.start("release", "--kubeconfig", confined(live, job))
    wait_until(lambda: live.proxy.seen("list", "pods"))
    assert_resumed_only_after_its_last_pod(live, job, 0.5)
    assert "RayJob shop/train is resumed" in release.wait().expect(0).stdout
