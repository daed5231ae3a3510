"""The harness itself: if it races or leaks, every live test lies."""

import subprocess
import sys

from tests.harness.admin import path_of
from tests.harness.objects import LONG_AGO, NEVER_READY, NEVER_TERMINATES, Cluster
from tests.harness.waiting import wait_until

KINDS = ["ReplicaSet", "Deployment", "StatefulSet", "Job", "ReplicationController", "DaemonSet"]


def test_loaded_pods_stay_where_they_were_put_and_belong_to_their_owners(live):
    cluster = Cluster()
    nodes = [cluster.node("a-0"), cluster.node("b-0", "b")]
    for kind in KINDS:
        cluster.app(kind.lower(), nodes, kind=kind)
    cluster.app("db", nodes, kind="StatefulSet", claim_zones="ab")
    cluster.app("huge", [None], cpu=100)
    pdb = cluster.pdb("deployment", 2, 1)
    live.load(cluster)
    live.kubelet.settle(0.5)

    def placement(pods):
        owners = [pod["metadata"]["ownerReferences"][0]["name"] for pod in pods]
        places = [(pod["metadata"]["name"], pod["spec"].get("nodeName")) for pod in pods]
        return dict(zip(places, owners, strict=True))

    assert placement(live.pods()) == placement([o for o in cluster.objects if o["kind"] == "Pod"])
    assert live.kubelet.left == live.kubelet.landed == []
    assert live.get(pdb)["status"]["disruptionsAllowed"] == 1
    assert live.get(cluster.find("StatefulSet", "db"))["status"]["updatedReplicas"] == 2
    assert live.get(cluster.find("Deployment", "deployment"))["status"]["updatedReplicas"] == 2

    live.reset()
    assert live.pods() == live.items("/api/v1/nodes") == []
    assert live.items("/api/v1/persistentvolumes") == []


def test_loading_a_waiting_pod_keeps_the_reason_that_a_quick_scheduler_gave(live, monkeypatch):
    cluster, call = Cluster(), live.admin.call
    cluster.node("a-0")
    (pod,) = cluster.app("huge", [None], cpu=100, kind=None)

    def after_the_scheduler(method, path, *rest):
        if (method, path) == ("PATCH", f"{path_of(pod)}/status"):
            wait_until(lambda: live.get(pod)["status"].get("conditions"))
        return call(method, path, *rest)

    monkeypatch.setattr(live.admin, "call", after_the_scheduler)
    live.load(cluster)
    (condition,) = live.get(pod)["status"]["conditions"]
    assert "Insufficient cpu" in condition["message"]
    assert condition["lastTransitionTime"] == LONG_AGO


def test_the_kubelet_records_where_a_replacement_lands_and_obeys_its_labels(live):
    cluster = Cluster()
    full = cluster.node("full", unschedulable=True)
    cluster.node("open")
    (web,) = cluster.app("web", [full])
    (stuck,) = cluster.app("stuck", [full], labels={NEVER_READY: "", NEVER_TERMINATES: ""})
    live.load(cluster)
    live.delete(stuck)
    live.delete(web)
    live.wait_ready("web", 1)
    wait_until(lambda: not live.admin.call_if_present("GET", path_of(web)))
    wait_until(lambda: len(live.kubelet.landed) == 2)

    moves = [(move.victim, move.source, move.target) for move in live.kubelet.moves]
    assert moves == [("stuck-0", "full", "open"), ("web-0", "full", "open")]
    assert "deletionTimestamp" in live.get(stuck)["metadata"]
    assert [pod["status"]["phase"] for pod in live.pods("stuck")] == ["Pending"]


def run_tests_on(kubeconfig, pytestconfig):
    test = f"{__file__}::test_the_kubelet_records_where_a_replacement_lands_and_obeys_its_labels"
    command = [sys.executable, "-m", "pytest", test, f"--throwaway-kubeconfig={kubeconfig}"]
    return subprocess.run(
        command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False
    )


def test_the_tests_run_on_a_control_plane_that_they_did_not_start(live, pytestconfig):
    done = run_tests_on(live.plane.kubeconfig, pytestconfig)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
    assert [pod.name for pod in live.kubelet.left[:2]] == ["stuck-0", "web-0"]
    assert live.pods() == live.items("/api/v1/nodes") == []


def test_a_cluster_that_is_not_empty_is_refused_and_left_alone(live, pytestconfig):
    cluster = Cluster()
    cluster.app("precious", [cluster.node("real")])
    live.load(cluster)
    done = run_tests_on(live.kubeconfig, pytestconfig)
    assert done.returncode == 4
    assert "is not an empty cluster: it has 1 Node, 1 ReplicaSet, 1 Pod" in done.stdout
    assert live.proxy.writes() == []
