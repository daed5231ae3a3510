"""Nodes that are Ready and have room, and on which a pod would not run well all the same."""

import pytest

from tests.checker.scenes import MOVED, one_way_out, verdict
from tests.cli.invoking import rebalance
from tests.goals.judging import in_state
from tests.harness.objects import (
    LONG_AGO,
    NOW,
    Cluster,
    container,
    on_nodes,
    running,
    spread,
    taint,
    tolerating,
)

A_MINUTE_AGO, TEN_MINUTES_AGO = "2026-01-01T23:59:00Z", "2026-01-01T23:50:00Z"
REBOOT = taint("weave.works/kured-node-reboot", "PreferNoSchedule")
SPOT = "karpenter.sh/capacity-type"


def with_condition(kind, status, node="other"):
    cluster = one_way_out()
    cluster.find("Node", node)["status"]["conditions"].append({"type": kind, "status": status})
    return cluster


@pytest.mark.parametrize(
    "kind",
    ["DiskPressure", "NetworkUnavailable", "KernelDeadlock", "ReadonlyFilesystem", "GpuMemWatch"],
)
def test_a_node_with_a_problem_condition_takes_no_replacement(kind):
    assert verdict(with_condition(kind, "True")) == "sick_node"
    assert verdict(with_condition(kind, "False")) == MOVED


def test_a_condition_is_read_by_what_its_name_says():
    assert verdict(with_condition("AcceleratedHardwareReady", "False")) == "sick_node"
    for kind in ("AcceleratedHardwareReady", "SysctlChanged", "EtcdIsVoter"):
        assert verdict(with_condition(kind, "True")) == MOVED


def test_no_room_is_made_on_a_sick_node_and_a_drain_sends_nothing_to_one():
    assert verdict(with_condition("KernelDeadlock", "True", "home")) == "sick_node"
    assert verdict(with_condition("KernelDeadlock", "True"), "home", command="drain") == "sick_node"
    assert (
        verdict(with_condition("KernelDeadlock", "True", "home"), "home", command="drain") == MOVED
    )


def with_pod(status, since, cluster=None, name="earlier"):
    cluster = cluster or one_way_out()
    (pod,) = cluster.app(name, ["other"], kind=None)
    pod["metadata"]["creationTimestamp"], pod["status"] = since, status
    return cluster


@pytest.mark.parametrize(
    ("reason", "since", "expected"),
    [
        ("UnexpectedAdmissionError", TEN_MINUTES_AGO, "sick_node"),
        ("OutOfnvidia.com/gpu", TEN_MINUTES_AGO, "sick_node"),
        ("UnexpectedAdmissionError", LONG_AGO, MOVED),
        ("Evicted", TEN_MINUTES_AGO, "sick_node"),  # with no container, so it was never admitted
        ("DeadlineExceeded", TEN_MINUTES_AGO, MOVED),
    ],
)
def test_a_kubelet_that_has_lately_rejected_a_pod_gets_no_other(reason, since, expected):
    assert verdict(with_pod({"phase": "Failed", "reason": reason}, since)) == expected


def test_a_node_is_stuck_if_a_pod_has_long_been_creating_and_no_later_one_has_started():
    def creating(since):
        cluster = with_pod({"phase": "Pending"}, since)
        in_state(cluster.find("Pod", "earlier-0"), {"waiting": {"reason": "ContainerCreating"}})
        return cluster

    assert verdict(creating(TEN_MINUTES_AGO)) == "sick_node"
    assert verdict(creating(A_MINUTE_AGO)) == MOVED
    later = with_pod(running(since=A_MINUTE_AGO), A_MINUTE_AGO, creating(TEN_MINUTES_AGO), "later")
    assert verdict(later) == MOVED


def with_leases(namespace="kube-node-lease", **renewed):
    cluster = one_way_out()
    cluster.app("agent", ["full"], namespace="system", kind=None)
    for node, time in renewed.items():
        spec = {"renewTime": time.replace("Z", ".000000Z"), "leaseDurationSeconds": 40}
        cluster.add("coordination.k8s.io/v1", "Lease", node, namespace, spec=spec)
    return cluster


def test_a_node_whose_lease_is_stale_is_sick_and_one_with_no_lease_is_not():
    assert verdict(with_leases(home=NOW, other="2026-01-01T23:59:35Z")) == "sick_node"
    assert verdict(with_leases(home=NOW, other="2026-01-01T23:59:49Z")) == MOVED
    assert verdict(with_leases(home=NOW)) == MOVED
    assert verdict(with_leases("shop", home=NOW, other=LONG_AGO)) == MOVED
    assert verdict(with_leases(home=A_MINUTE_AGO, other=A_MINUTE_AGO)) == MOVED  # listed earlier
    assert verdict(with_leases(home=NOW, full=A_MINUTE_AGO)) == "only_replica"


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(
    ("drivers", "expected"), [(None, MOVED), (["disk.example.com"], MOVED), ([], "node_lacks")]
)
def test_a_node_needs_the_csi_driver_of_each_volume(inline, drivers, expected):
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "files"}}
    written = {"name": "data", "csi": {"driver": "disk.example.com"}}
    cluster = one_way_out(volumes=[written if inline else volume])
    cluster.zonal_claim("files", "a", modes=["ReadWriteMany"])
    if drivers is not None:
        spec = {"drivers": [{"name": name, "nodeID": "other"} for name in drivers]}
        cluster.add("storage.k8s.io/v1", "CSINode", "other", spec=spec)
    assert verdict(cluster) == expected


@pytest.mark.parametrize(
    ("policy", "images", "expected"),
    [
        ("Never", ["docker.io/library/pause:3"], "node_lacks"),
        ("Never", ["docker.io/library/my-app:1"], "node_lacks"),
        ("Never", ["docker.io/library/app:1"], MOVED),
        ("Never", [], MOVED),
        ("IfNotPresent", ["docker.io/library/pause:3"], MOVED),
    ],
)
def test_a_node_needs_an_image_that_is_never_pulled(policy, images, expected):
    cluster = one_way_out(containers=[container(gpu=1, imagePullPolicy=policy)])
    cluster.find("Node", "other")["status"]["images"] = [{"names": [each]} for each in images]
    assert verdict(cluster) == expected


def test_no_room_is_made_for_a_pod_on_a_node_that_lacks_what_it_needs():
    cluster = one_way_out()
    cluster.find("Pod", "job-0")["spec"]["containers"][0]["imagePullPolicy"] = "Never"
    cluster.find("Node", "home")["status"]["images"] = [{"names": ["pause:3"]}]
    assert verdict(cluster) == "node_lacks"
    job = cluster.find("Pod", "job-0")  # and no slot either, once it runs elsewhere
    job["spec"]["nodeName"], job["status"] = cluster.node("own", gpu=8), running()
    assert verdict(cluster) != MOVED


def test_no_room_is_reserved_for_a_manifest_on_a_sick_node(tmp_path):
    cluster = Cluster()
    idle = cluster.find("Node", cluster.node("idle", gpu=8))
    cluster.app("web", [cluster.node("plain")])
    manifest = Cluster()
    manifest.controller("Job", "tonight", 1, gpu=8)
    arguments = "-f", manifest.write(tmp_path / "job.json"), "-o", "json"

    def planned():
        plan = rebalance(
            "plan", "--snapshot", cluster.write(tmp_path / "c.json"), *arguments
        ).json()
        return [each["node"] for each in plan["holds"] or ()], [b["code"] for b in plan["blockers"]]

    assert planned() == (["idle"], [])
    idle["status"]["conditions"].append({"type": "KernelDeadlock", "status": "True"})
    assert planned() == ([], ["sick_node"])


def skewed(source_taints=(), **web):
    cluster = Cluster()
    cluster.node("other", "b", taints=[REBOOT])
    nodes = [cluster.node("home", "a", taints=list(source_taints))] * 2
    cluster.app("web", nodes, topologySpreadConstraints=[spread("web")], **web)
    return cluster


def test_a_skew_is_not_mended_onto_a_node_that_asks_to_be_avoided():
    assert verdict(skewed()) == "avoided_node"
    for cluster in (skewed([REBOOT]), skewed(tolerations=[tolerating(REBOOT["key"])])):
        assert [target for _, target in verdict(cluster)] == ["other"]


def test_a_waiting_pod_or_a_drain_uses_such_a_node_as_a_last_resort():
    cluster = one_way_out()
    cluster.find("Node", "other")["spec"]["taints"] = [REBOOT]
    assert verdict(cluster, "home", command="drain") == MOVED
    cluster.node("plain", cpu=2, gpu=1)
    assert verdict(cluster) == verdict(cluster, "home", command="drain") == [("web-0", "plain")]


def quorum(zone_of_other):
    cluster = Cluster()
    nodes = [cluster.node("home", "a", gpu=8), *(cluster.node(z, z, gpu=1) for z in "bc")]
    cluster.node("other", zone_of_other, gpu=4)
    cluster.app("web", nodes, gpu=1, kind="StatefulSet")
    cluster.pdb("web", 3, 1)
    cluster.app("job", [None], gpu=8)
    return cluster


def test_a_stateful_sets_members_stay_in_as_many_zones_unless_a_drain_has_no_other_way():
    assert verdict(quorum("a")) == MOVED
    assert verdict(quorum("b")) == "would_gather"
    assert verdict(quorum("b"), "home", command="drain") == MOVED
    cluster = quorum("b")
    cluster.node("small", "a", cpu=2, gpu=1)
    assert verdict(cluster, "home", command="drain") == [("web-0", "small")]


def test_a_stateful_sets_members_stay_on_as_many_nodes():
    cluster = Cluster()
    nodes = [cluster.node(name, gpu=gpus) for name, gpus in (("home", 8), ("other", 2), ("c", 1))]
    cluster.app("web", nodes, gpu=1, kind="StatefulSet")
    cluster.pdb("web", 3, 1)
    cluster.app("job", [None], gpu=8)
    assert verdict(cluster) == "would_gather"


def test_the_last_replica_on_demand_stays_on_demand_unless_it_prefers_spot():
    on_demand, spot = {SPOT: "on-demand"}, {SPOT: "spot"}
    either, rather = on_nodes(SPOT, "on-demand", "spot"), on_nodes(SPOT, "spot", weight=50)
    assert verdict(one_way_out(on_demand, spot, spot)) == "on_demand"
    assert verdict(one_way_out(on_demand, spot, spot, affinity=either)) == "on_demand"
    assert verdict(one_way_out(on_demand, spot, spot, affinity=rather)) == MOVED
    assert verdict(one_way_out(on_demand, spot, spot), "--allow", "onDemand") == MOVED
