"""JobSet's and LeaderWorkerSet's own controllers, on a control plane of its own for each test.

JOBSET_SOURCE and LWS_SOURCE each name a checkout in which `bin/manager` has been built.
"""

import contextlib
import os

import pytest

from tests.harness.admin import collection, path_of
from tests.harness.kubelet import HARNESS_NAMESPACE
from tests.harness.live import live_cluster
from tests.harness.objects import Cluster, owned_by
from tests.harness.operators import Operator
from tests.harness.waiting import wait_until

JOBSET_SOURCE, LWS_SOURCE = os.environ.get("JOBSET_SOURCE"), os.environ.get("LWS_SOURCE")
_SOURCES = {"test_jobset*.py": JOBSET_SOURCE, "test_lws*.py": LWS_SOURCE}
collect_ignore_glob = [files for files, source in _SOURCES.items() if not source]


@pytest.fixture
def live():
    with live_cluster() as cluster:
        yield cluster
        if errors := cluster.proxy.errors:
            raise errors[0]


@pytest.fixture
def jobset_controller(live, tmp_path_factory):
    operator = Operator(live, "jobset", JOBSET_SOURCE, tmp_path_factory.mktemp("jobset"))
    version, label = "config.jobset.x-k8s.io/v1alpha1", "jobset.sigs.k8s.io/jobset-name"
    with _installed(live, operator, "config/components", version, label):
        yield operator


@pytest.fixture
def lws_controller(live, tmp_path_factory):
    operator = Operator(live, "lws", LWS_SOURCE, tmp_path_factory.mktemp("lws"))
    version, label = "config.lws.x-k8s.io/v1alpha1", "leaderworkerset.sigs.k8s.io/name"
    with _installed(live, operator, "config", version, label):
        yield operator


@contextlib.contextmanager
def _installed(live, operator, manifests, version, pod_label):
    operator.define(operator.manifests(f"{manifests}/crd/bases/*.yaml"))
    # The garbage collector looks for new kinds only twice a minute, so it starts after the CRDs.
    live.plane.start_controllers("garbagecollector")
    hooks = operator.manifests(f"{manifests}/webhook/manifests.yaml")
    configuration = {"apiVersion": version, "internalCertManagement": {"enable": False}}
    with operator.running(configuration, [_for_own_pods(each, pod_label) for each in hooks]):
        _await_garbage_collector(live)
        yield


def _for_own_pods(hooks, label):
    """As in each project's release, its webhooks see only the pods that have its label."""
    for hook in hooks["webhooks"]:
        if hook["rules"][0]["resources"] == ["pods"]:
            hook["objectSelector"] = {"matchExpressions": [{"key": label, "operator": "Exists"}]}
    return hooks


def _await_garbage_collector(live):
    """It runs once it has deleted an object whose owner never existed."""
    cluster = Cluster()
    meta = {"ownerReferences": owned_by(cluster.add("v1", "ConfigMap", "absent"))}
    orphan = cluster.add("v1", "ConfigMap", "orphan", HARNESS_NAMESPACE, meta)
    live.call("POST", collection(orphan), orphan)
    wait_until(
        lambda: not live.admin.call_if_present("GET", path_of(orphan)), what="the garbage collector"
    )
