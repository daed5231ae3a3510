"""From Kubernetes objects to the model."""

import json

import pytest

from rebalance.model.errors import InputError
from rebalance.model.nodes import Fence
from rebalance.model.pods import HostPort
from rebalance.model.requests import requests
from rebalance.model.snapshot import Origin
from rebalance.snapshot.builder import ListPage, SnapshotBuilder
from rebalance.snapshot.kinds import NODE, POD
from tests.harness.objects import Cluster, taint
from tests.inputs import from_objects


def pod_object(name="web", status=None, meta=None, **spec):
    spec.setdefault("containers", [{"name": "main"}])
    metadata = {"name": name, "namespace": "shop", **(meta or {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def decoded_pod(**parts):
    return from_objects([pod_object(**parts)]).pods[0]


def test_pods_that_differ_in_node_and_token_volume_share_one_spec():
    def real(suffix):
        token = f"kube-api-access-{suffix}"
        return pod_object(
            f"web-{suffix}",
            meta={"labels": {"app": "web"}},
            nodeName=f"node-{suffix}",
            containers=[{"name": "main", "volumeMounts": [{"name": token, "mountPath": "/t"}]}],
            volumes=[{"name": token, "projected": {}}, {"name": "scratch", "emptyDir": {}}],
        )

    first, second = from_objects([real("a"), real("b")]).pods
    assert first.spec is second.spec
    assert first.labels is second.labels
    assert (
        first.node,
        second.node,
    ) == ("node-a", "node-b")
    assert [each.name for each in first.spec.local_volumes] == ["scratch"]


def test_a_limit_becomes_the_request_of_a_pod_but_not_of_a_template():
    cluster = Cluster()
    resources = {"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"memory": 0}}
    cluster.app("web", [None], containers=[{"name": "main", "resources": resources}])
    snapshot = from_objects(cluster.as_list()["items"])
    template = snapshot.workloads["ReplicaSet", "shop", "web"].template
    assert snapshot.pods[0].spec.containers[0].requests == {"cpu": 2000, "memory": 0}
    assert template.spec.containers[0].requests == {"memory": 0}


def test_pod_level_requests_default_to_the_containers_sum_or_else_the_limit():
    main = {"name": "main", "resources": {"requests": {"cpu": 1}}}
    pod = decoded_pod(containers=[main], resources={"limits": {"cpu": 4, "memory": 100}})
    assert requests(pod) == {"cpu": 1000, "memory": 100}


def test_on_the_host_network_every_port_is_a_host_port():
    containers = [{"name": "main", "ports": [{"containerPort": 53, "protocol": "UDP"}]}]
    assert decoded_pod(containers=containers).spec.containers[0].host_ports == ()
    on_host = decoded_pod(containers=containers, hostNetwork=True)
    assert on_host.spec.containers[0].host_ports == (HostPort(53, "UDP"),)


@pytest.mark.parametrize(
    ("wanted", "actual", "reason", "used"),
    [
        (1, 3, "", 3000),
        (3, 1, "Deferred", 3000),
        (3, 1, "Infeasible", 1000),
        (2, "2000m", "", 2000),
    ],
)
def test_a_resizing_pod_uses_the_larger_amount_unless_it_is_infeasible(
    wanted, actual, reason, used
):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": actual}}}],
    }
    main = {"name": "main", "resources": {"requests": {"cpu": wanted}}}
    assert requests(decoded_pod(containers=[main], status=status)) == {"cpu": used}


def test_only_annotations_that_a_rule_reads_are_kept():
    annotations = {"karpenter.sh/do-not-disrupt": "true", "vault.example/token": "s3cret"}
    pod = decoded_pod(meta={"annotations": annotations})
    assert pod.annotations == {"karpenter.sh/do-not-disrupt": "true"}


def test_null_is_read_as_absent():
    pod = decoded_pod(meta={"labels": None}, tolerations=None, affinity={"nodeAffinity": None})
    assert pod == decoded_pod()


def test_our_fence_is_an_expiry_and_not_a_taint():
    cluster = Cluster()
    cluster.node("a", taints=[taint("rebalance/fence", "PreferNoSchedule", "1800"), taint("own")])
    cluster.node("b", taints=[taint("rebalance/fence", "PreferNoSchedule", "inf")])
    cluster.node("c")
    nodes = from_objects(cluster.as_list()["items"]).nodes
    assert [node.fence for node in nodes] == [Fence(1800), Fence(0), None]
    assert [each.key for node in nodes for each in node.taints] == ["own"]


@pytest.mark.parametrize(
    ("status", "unobserved"),
    [(None, False), ({"observedGeneration": 1}, True), ({"observedGeneration": 2}, False)],
)
def test_a_controller_is_unobserved_only_if_it_reports_an_older_generation(status, unobserved):
    metadata = {"name": "web", "generation": 2}
    found = from_objects([{"kind": "ReplicaSet", "metadata": metadata, "status": status}]).workloads
    assert found["ReplicaSet", "default", "web"].unobserved is unobserved


def test_a_namesake_from_another_api_group_is_not_read():
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "train"}}
    assert from_objects([job, pod_object()]).workloads == {}


def test_the_clock_is_the_latest_time_that_cannot_lie_ahead():
    meta = {
        "creationTimestamp": "1970-01-01T00:01:00Z",
        "deletionTimestamp": "2030-01-01T00:00:00Z",
    }
    pod = pod_object(meta=meta, status={"startTime": "1970-01-01T01:02:00+01:00"})
    assert from_objects([pod]).taken_at == 120


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"overhead": {"memory": "1GB"}}, "Pod shop/web: memory: '1GB' is not a quantity"),
        ({"overhead": {"cpu": -1}}, "cpu: -1 is negative"),
        ({"priority": "high"}, r"got `str` - at `\$.spec.priority`"),
        ({"status": {"startTime": "2026-01-01"}}, "'2026-01-01' is not a time"),
    ],
)
def test_a_bad_value_is_reported_with_its_object(parts, message):
    with pytest.raises(InputError, match=message):
        decoded_pod(**parts)


def page(*objects, kind=POD, first=True):
    return ListPage(kind, json.dumps({"items": objects}).encode(), first)


def event(kind, changed):
    return json.dumps({"type": kind, "object": changed}).encode()


def test_watch_events_change_later_snapshots_and_leave_earlier_ones():
    builder = SnapshotBuilder(keep=True)
    builder.replace([page(pod_object("b")), page({"metadata": {"name": "n"}}, kind=NODE)])
    before = builder.build(Origin(), 1)

    assert builder.apply_event(POD, event("ADDED", pod_object("a"))).old is None
    _, old, new = builder.apply_event(POD, event("MODIFIED", pod_object("a", nodeName="n")))
    assert (old.node, new.node) == ("", "n")
    assert builder.apply_event(POD, event("BOOKMARK", {"metadata": {}})) == (POD, None, None)
    assert builder.apply_event(POD, event("DELETED", pod_object("b")))[1:] == (before.pods[0], None)

    after = builder.build(Origin(), 2)
    assert ([pod.name for pod in before.pods], after.pods) == (["b"], (new,))
    assert after.nodes is before.nodes
    assert [json.loads(each)["metadata"]["name"] for each in builder.trimmed(POD)] == ["a"]


def test_a_new_listing_tells_only_what_differs():
    builder = SnapshotBuilder()
    builder.replace([page(pod_object("gone"), pod_object("same"))])
    changes = builder.replace([page(pod_object("same")), page(pod_object("new"), first=False)])
    names = [(old and old.name, new and new.name) for _, old, new in changes]
    assert names == [("gone", None), (None, "new")]


def test_a_page_may_have_nulls_and_names_the_object_at_fault():
    builder = SnapshotBuilder()
    builder.replace([page(pod_object("plain"), pod_object("nulled", tolerations=None))])
    assert [pod.name for pod in builder.build(Origin(), 1).pods] == ["nulled", "plain"]
    with pytest.raises(InputError, match=r"Pod \S*bad: .*priority"):
        builder.replace([page(pod_object("good"), pod_object("bad", priority="high"))])
    assert [pod.name for pod in builder.build(Origin(), 1).pods] == ["nulled", "plain"]
