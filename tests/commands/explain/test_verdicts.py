"""One verdict for each way that a pod can fail to start."""

import pytest

from tests.demand.waiting import rows_of, verdicts_in
from tests.harness.kueue_objects import MODEL
from tests.harness.objects import GPU, ZONE, Cluster, avoiding, on_nodes, taint
from tests.inputs import from_objects


@pytest.fixture
def cluster():
    made = Cluster()
    made.app("serve", [made.node(name, name, gpu=4) for name in "ab"] * 2, gpu=1)
    return made


def only_verdict(cluster):
    (judged,) = verdicts_in(from_objects(cluster.objects))
    return judged.verdict


@pytest.mark.parametrize(
    ("pod", "kind", "words"),
    [
        ({"gpu": 2}, "fits", "fits on a, b"),
        ({"gpu": 4}, "fragmented", f"have 4 {GPU} free in total"),
        ({"gpu": 4, "nodeSelector": {ZONE: "a"}}, "short_of_capacity", f"2 {GPU} free"),
        ({"gpu": 8}, "short_of_capacity", "even when empty"),
        (
            {"nodeSelector": {"disk": "ssd"}},
            "constraints_conflict",
            "no node meets nodeSelector disk",
        ),
        ({"affinity": avoiding("serve")}, "constraints_conflict", "anti-affinity to app=serve"),
        ({"schedulingGates": [{"name": "example.com/wait"}]}, "gated", "example.com/wait"),
        ({"schedulerName": "volcano"}, "unknown_scheduler", "volcano"),
        (
            {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}]},
            "volume_not_ready",
            '"gone" not found',
        ),
    ],
)
def test_a_waiting_pod_gets_the_verdict_of_its_cause(cluster, pod, kind, words):
    cluster.app("train", [None], **pod)
    found = only_verdict(cluster)
    assert found.code == kind
    assert words in found.message


def test_a_taint_is_blamed_when_the_open_nodes_are_too_small(cluster):
    cluster.node("big", gpu=8, taints=[taint("team", value="ml")])
    cluster.app("train", [None], gpu=8)

    found = only_verdict(cluster)

    assert found.code == "taint"
    assert "team=ml:NoSchedule on big" in found.message
    funnel = {each.reason: each.nodes for each in found.funnel}
    assert funnel == {"node(s) had untolerated taint(s)": 1, f"Insufficient {GPU}": 2}


def test_only_the_smallest_conflicting_set_is_named(cluster):
    cluster.node("c", "c", cpu=1, taints=[taint("other")])
    volumes = [cluster.zonal_claim("data", "b")]
    affinity = on_nodes(ZONE, "a", "b")
    cluster.app("db", [None], cpu=2, nodeSelector={ZONE: "a"}, affinity=affinity, volumes=volumes)

    assert only_verdict(cluster).message.endswith(
        f"in common: nodeSelector {ZONE}=a against volume data in {ZONE}=b"
    )


@pytest.mark.parametrize(
    ("capacity", "kind"), [(0, "gpu_not_advertised"), (8, "gpu_not_allocatable")]
)
def test_a_node_that_has_gpus_and_offers_none_is_named(cluster, capacity, kind):
    cluster.node("broken", gpu=capacity, labels={MODEL: "H100"})
    cluster.find("Node", "broken")["status"]["allocatable"].pop(GPU, None)
    cluster.app("train", [None], gpu=8)

    found = only_verdict(cluster)

    assert found.code == kind
    assert "broken" in found.message


def test_a_nominated_pod_is_left_to_preemption(cluster):
    (pod,) = cluster.app("urgent", [None], gpu=4)
    pod["status"]["nominatedNodeName"] = "a"
    assert only_verdict(cluster).code == "preempting"


def test_a_bound_pod_that_does_not_start_shows_its_state(cluster):
    (pod,) = cluster.app("web", ["a"])
    state = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    pod["status"] = {"phase": "Pending", "containerStatuses": [state]}

    (found,) = rows_of(cluster)

    assert found.verdict == "not_starting"
    assert "ImagePullBackOff" in found.message


def test_pods_that_a_quota_refuses_are_counted_although_they_do_not_exist(cluster):
    cluster.find("ReplicaSet", "serve")["spec"]["replicas"] = 7
    cluster.add("v1", "ResourceQuota", "gpus", "shop", spec={"hard": {f"requests.{GPU}": 4}})

    (stalled,) = rows_of(cluster)

    assert (stalled.subject, stalled.pods, stalled.verdict) == (
        "shop/serve",
        3,
        "quota_exceeded",
    )


def test_the_pods_that_fit_take_their_room_before_the_others_are_judged(cluster):
    cluster.app("batch", [None] * 3, gpu=2, kind="Job")
    cluster.app("web", [None] * 3, gpu=2, kind="Deployment")

    rows = [(s.subject, s.pods, s.verdict) for s in rows_of(cluster)]

    assert rows == [
        ("shop/batch", 1, "short_of_capacity"),
        ("shop/web", 3, "short_of_capacity"),
        ("shop/batch", 2, "fits"),
    ]
