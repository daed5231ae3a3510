"""The real API server accepts each selector of the table, and the real scheduler judges it."""

import pytest

from tests.conformance.recording import VerboseScheduler
from tests.harness.admin import collection, concurrently
from tests.harness.controlplane import ControlPlane
from tests.harness.devices import DeviceCluster, claim_for, wanting
from tests.harness.programs import KUBERNETES_VERSION
from tests.harness.selectors import DEVICE, FAILS, REFUSED, RESULTS, our_results

pytestmark = pytest.mark.live


def scene(expressions):
    """One device, and a pod for each selector. With admin access, they can all have it."""
    cluster = DeviceCluster()
    cluster.namespace("shop", {"resource.kubernetes.io/admin-access": "true"})
    cluster.publish(cluster.node("only", cpu=1000, memory=1000, pods=1000), {"devices": [DEVICE]})
    for index, expression in enumerate(expressions):
        devices = claim_for(wanting(1, expression, adminAccess=True))
        cluster.claiming(f"probe-{index}", devices, kind=None)
        entry = {"name": "gpu", "resourceClaimName": f"probe-{index}-0-gpu"}
        cluster.find("Pod", f"probe-{index}-0")["spec"]["resourceClaims"] = [entry]
    return [each for each in cluster.objects if each["kind"] != "ResourceClaimTemplate"]


def result_of(answer):
    if answer.picked:
        return True
    if "CEL runtime error" in answer.refusal:
        return FAILS
    assert "cannot allocate all claims" in answer.refusal
    return False


def test_the_real_scheduler_agrees_on_each_selector(pytestconfig):
    if pytestconfig.option.throwaway_kubeconfig:
        pytest.skip("it reads the log of a scheduler of its own")
    expressions = [*RESULTS, *REFUSED]
    objects = scene(expressions)
    with ControlPlane(KUBERNETES_VERSION) as plane:
        plane.stop("kube-scheduler")
        plane.stop("kube-controller-manager")

        def create(obj):
            meta = {k: v for k, v in obj["metadata"].items() if k not in ("uid", "ownerReferences")}
            plane.admin.call("POST", collection(obj), obj | {"metadata": meta})

        concurrently(create, [obj for obj in objects if obj["kind"] == "Namespace"])
        concurrently(create, [obj for obj in objects if obj["kind"] != "Namespace"])
        with VerboseScheduler(plane, KUBERNETES_VERSION, {}) as scheduler:
            scheduler.await_answers(obj for obj in objects if obj["kind"] == "Pod")
    first = {answer.pod: answer for answer in reversed(scheduler.answers)}
    real = {each: result_of(first[f"shop/probe-{i}-0"]) for i, each in enumerate(expressions)}
    assert real == our_results(RESULTS) | dict.fromkeys(REFUSED, True)
