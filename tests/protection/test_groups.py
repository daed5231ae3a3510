"""Gangs and Kueue's pods, as victims and as demand."""

import pytest

from rebalance.protection.protections import Protections
from tests.harness.kueue_objects import GROUP, Queued, find_demand, scheduler_for
from tests.harness.objects import HOST, Cluster
from tests.policies import lenient_policy

LWS = "leaderworkerset.sigs.k8s.io"
MARKERS = [
    {"labels": {"scheduling.x-k8s.io/pod-group": "ring"}},
    {"labels": {"pod-group.scheduling.sigs.k8s.io": "ring"}},
    {"labels": {"pod-group.scheduling.sigs.k8s.io/name": "ring"}},
    {"annotations": {"gang.scheduling.koordinator.sh/name": "ring"}},
    {"annotations": {"scheduling.k8s.io/group-name": "ring"}},
    {"annotations": {"scheduling.volcano.sh/group-name": "ring"}},
    {"annotations": {"pod-group-name": "ring"}},
    {"labels": {f"{GROUP}/pod-group-name": "ring"}},
    {"annotations": {f"{GROUP}/pod-group-name": "ring"}},
    {"labels": {f"{LWS}/name": "ring", f"{LWS}/group-index": "0"}},
    {"labels": {"jobset.sigs.k8s.io/jobset-name": "ring"}},
    {"labels": {"training.kubeflow.org/job-name": "ring"}},
    {"labels": {"ray.io/cluster": "ring"}},
    {"schedulingGroup": {"podGroupName": "ring"}},
]


def refusals(cluster):
    placement = scheduler_for(cluster).placement
    protections = Protections(placement, lenient_policy(protect={"jobs": False}))
    found = {pod.name: protections.refusal(pod) for pod in placement.pods()}
    return {name: each and each.code for name, each in found.items()}


@pytest.mark.parametrize("marker", MARKERS, ids=str)
def test_two_members_are_a_gang_and_one_is_not(marker):
    cluster = Cluster()
    cluster.app("pair", [cluster.node("a")] * 2, **marker)
    cluster.app("alone", ["a"], namespace="other", **marker)

    assert refusals(cluster) == {"pair-0": "gang_member", "pair-1": "gang_member", "alone-0": None}


def test_a_declared_size_outranks_the_count():
    cluster = Cluster()
    node, volcano = cluster.node("a"), "scheduling.volcano.sh"
    for name, minimum, members in (("loose", 1, 2), ("tight", 2, 1)):
        cluster.add(f"{volcano}/v1beta1", "PodGroup", name, "shop", spec={"minMember": minimum})
        cluster.app(name, [node] * members, annotations={f"{volcano}/group-name": name})
    for index in "01":
        labels = {f"{LWS}/name": "llm", f"{LWS}/group-index": index}
        cluster.app(f"llm{index}", [node], labels=labels, annotations={f"{LWS}/size": "1"})

    assert [name for name, code in refusals(cluster).items() if code] == ["tight-0"]


def test_each_of_kueues_bonds_has_its_own_code():
    cluster = Queued()
    cluster.gpu_node("a", gpu=8)
    for name, count in (("single", 1), ("multi", 2), ("pinned", 1), ("drifting", 1), ("lost", 1)):
        cluster.job(name, 1, count, state="admitted", nodes=["a"] * count)
    (assigned,) = cluster.find("Workload", "job-pinned")["status"]["admission"]["podSetAssignments"]
    assigned["topologyAssignment"] = {"levels": [HOST], "domains": [{"values": ["a"], "count": 1}]}
    del cluster.find("Job", "drifting")["spec"]["template"]["spec"]["nodeSelector"]
    cluster.objects.remove(cluster.find("Workload", "job-lost"))
    cluster.app("web", ["a"], labels={f"{GROUP}/managed": "true"})

    assert refusals(cluster) == {
        "single-0": None,
        "multi-0": "multi_pod_workload",
        "multi-1": "multi_pod_workload",
        "pinned-0": "topology_pinned",
        "drifting-0": "leaves_flavor",
        "lost-0": "kueue_unknown",
        "web-0": "would_requeue",
    }


def test_a_gang_or_a_job_is_one_demand_and_each_replica_is_its_own():
    cluster = Cluster()
    cluster.node("a")
    ray = {"ray.io/cluster": "ray"}
    cluster.app("head", [None], labels=ray)
    cluster.app("worker", [None] * 2, labels=ray)
    cluster.app("batch", [None] * 2, kind="Job")
    cluster.app("web", [None] * 2, kind="Deployment")
    cluster.app("gated", [None] * 2, schedulingGates=[{"name": "example.com/wait"}])
    koordinator = "gang.scheduling.koordinator.sh"
    marks = {f"{koordinator}/name": "short", f"{koordinator}/min-available": "3"}
    cluster.app("short", [None] * 2, annotations=marks)

    demands, blockers = find_demand(scheduler_for(cluster))

    sizes = {each.subject: len(each.pods) for each in demands}
    assert sizes == {"shop/ray": 3, "shop/batch": 2, "shop/web-0": 1, "shop/web-1": 1}
    assert [(b.subject, b.code) for b in blockers] == [
        ("shop/gated", "gated"),
        ("shop/short", "gang_incomplete"),
    ]
