"""Kueue's own controller, with its webhooks, on a control plane of its own for each test.

KUEUE_SOURCE names a checkout in which `go build -o bin/manager ./cmd/kueue` has been run.
"""

import os

import pytest

from tests.harness.live import live_cluster
from tests.harness.operators import Operator

SOURCE = os.environ.get("KUEUE_SOURCE")
collect_ignore_glob = [] if SOURCE else ["test_*.py"]
_HOOKED = {"jobs", "pods", "deployments", "workloads", "workloads/status", "clusterqueues"}
_CONFIGURATION = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "namespace": "kube-system",
    "integrations": {"frameworks": ["batch/job", "pod", "deployment"]},
    "featureGates": {"VisibilityOnDemand": False},
}


@pytest.fixture
def live(tmp_path_factory):
    with live_cluster() as cluster:
        kueue = Operator(cluster, "kueue", SOURCE, tmp_path_factory.mktemp("kueue"))
        definitions = kueue.manifests("config/components/crd/bases/*.yaml")
        kueue.define([_with_conversion(each, kueue.url) for each in definitions])
        secrets = "/api/v1/namespaces/kube-system/secrets"
        cluster.call("POST", secrets, {"metadata": {"name": "kueue-webhook-server-cert"}})
        hooks = kueue.manifests("config/components/webhook/manifests.yaml")
        with kueue.running(_CONFIGURATION, map(_only_hooked, hooks)):
            yield cluster


def _with_conversion(definition, url):
    """Kueue starts only once it has written a CA there. With one version, none is ever called."""
    spec = definition["spec"]
    spec["versions"] = [each for each in spec["versions"] if each["storage"]]
    webhook = {"clientConfig": {"url": f"{url}/convert"}, "conversionReviewVersions": ["v1"]}
    spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return definition


def _only_hooked(hooks):
    kept = [each for each in hooks["webhooks"] if _HOOKED & {*each["rules"][0]["resources"]}]
    return hooks | {"webhooks": kept}
