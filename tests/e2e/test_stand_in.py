"""The stand-in kubelet of the other tests reports what a real one does."""

import pytest

from tests.e2e.cluster import SECONDS, SHOP, name_of
from tests.harness import pod_statuses as stand_in
from tests.harness.admin import path_of
from tests.harness.objects import is_ready

_RUNS = "trap 'exit {}' TERM; sleep 999 & wait"


def seen(status):
    """What rebalance reads of a pod's status."""

    def cause(state):
        return [(kind, each.get("reason"), each.get("exitCode")) for kind, each in state.items()]

    containers = [
        (cause(each["state"]), cause(each.get("lastState", {})), each["restartCount"])
        for each in status.get("containerStatuses", ())
    ]
    return status["phase"], status.get("reason"), is_ready({"status": status}), containers


def reports(cluster, pod):
    """Each status that the pod's kubelet writes."""
    path, version = f"/api/v1/namespaces/{SHOP}/pods", pod["metadata"]["resourceVersion"]
    statuses = (event["object"]["status"] for event in cluster.admin.watch(path, version, SECONDS))
    return (each for each in statuses if "startTime" in each)


def create(cluster, script, restart="Always", gpus=0):
    containers = [cluster.container(script, gpus)]
    spec = {"containers": containers, "restartPolicy": restart, "nodeName": cluster.nodes[0]}
    return cluster.create("v1", "Pod", "watched", spec=spec)


def assert_reported(cluster, pod, patches):
    """A kubelet may skip a state that passes quickly, so it reports some of these, in order."""
    expected = list(map(seen, patches))
    for status in map(seen, reports(cluster, pod)):
        assert status in expected
        expected = expected[expected.index(status) :]
        if len(expected) == 1:
            return
    pytest.fail(f"it never reported {expected[-1]}")


def test_a_pod_that_crashes_and_is_restarted(cluster):
    pod = create(cluster, "sleep 5; exit 1")
    start = stand_in.creating(pod), stand_in.running(pod)
    assert_reported(cluster, pod, [*start, stand_in.exited(pod, 1), stand_in.restarted(pod, True)])


def test_a_pod_that_completes(cluster):
    pod = create(cluster, "sleep 5", "Never")
    start = stand_in.creating(pod), stand_in.running(pod)
    assert_reported(cluster, pod, [*start, stand_in.exited(pod, 0), stand_in.ended(pod, 0)])


def test_a_pod_that_is_rejected(cluster):
    pod = create(cluster, "sleep 5", gpus=cluster.gpus + 1)
    phase, reason, *rest = seen(next(reports(cluster, pod)))
    # The reason depends on whether the GPUs come from a device plugin.
    assert reason in (stand_in.rejected(pod)["reason"], "OutOfnvidia.com/gpu")
    assert seen(stand_in.rejected(pod) | {"reason": reason}) == (phase, reason, *rest)


@pytest.mark.parametrize("code", [0, 143])
def test_a_pod_that_is_evicted(cluster, code):
    pod = create(cluster, _RUNS.format(code))
    statuses = reports(cluster, pod)
    next(each for each in statuses if each["phase"] == "Running")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    cluster.call("POST", f"{path_of(pod)}/eviction", eviction)
    last = next(each for each in statuses if each["phase"] != "Running")
    assert seen(last) == seen(stand_in.ended(pod, code))
    assert "DisruptionTarget" in [each["type"] for each in last["conditions"]]
