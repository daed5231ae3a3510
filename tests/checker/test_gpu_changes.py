"""A pod goes only to a GPU that is known to stand in for its own."""

import json

import pytest

from tests.checker.scenes import MOVED, one_way_out, verdict
from tests.cli.invoking import rebalance
from tests.harness.devices import DRIVER, DeviceCluster, claim_for, gpu, wanting
from tests.harness.objects import GPU, Cluster, on_nodes, spread
from tests.solver.planning import plan_of

pytestmark = pytest.mark.one_mode  # these are about the checker

PRODUCT, TYPE = f"{GPU}.product", "node.kubernetes.io/instance-type"
GKE, AZURE = "cloud.google.com/gke-", "karpenter.azure.com/sku-gpu-name"
DRIVER_MAJOR = "nvidia.com/cuda.driver-version.major"


def nvidia(product, memory=None, compute=None, **more):
    labels = {"product": product, "memory": memory}
    labels |= dict(zip(("compute.major", "compute.minor"), compute or (), strict=False))
    labels |= {name.replace("_", "-"): value for name, value in more.items()}
    return {f"{GPU}.{name}": str(value) for name, value in labels.items() if value is not None}


def aws(name, memory):
    prefix = "karpenter.k8s.aws/instance-gpu"
    return {f"{prefix}-name": name, f"{prefix}-memory": str(memory)}


def amd(name, vram, **more):
    labels = {"product-name": name, "vram": vram} | more
    return {f"amd.com/gpu.{key.replace('_', '-')}": value for key, value in labels.items()}


A100, A100_80 = nvidia("A100-40GB", 40960, (8, 0)), nvidia("A100-80GB", 81920, (8, 0))
T4 = nvidia("Tesla-T4", 15360, (7, 5))
L4 = {f"{GKE}accelerator": "nvidia-l4"}
REFUSED = {
    "less memory": (A100_80, A100),
    "more memory on an older chip": (T4, nvidia("Tesla-P40", 24576, (6, 1))),
    "an older driver": (A100 | {DRIVER_MAJOR: "570"}, A100 | {DRIVER_MAJOR: "535"}),
    "an older driver, by the earlier label": (
        A100 | {"nvidia.com/cuda.driver-version.full": "570.86.15"},
        A100 | {"nvidia.com/cuda.driver.major": "470"},
    ),
    "a MIG slice": (A100, nvidia("A100-80GB-MIG-7g.80gb", 81920, (8, 0))),
    "time slices": (A100, A100 | nvidia("A100-40GB", sharing_strategy="time-slicing", replicas=4)),
    "time slices, by the product alone": (nvidia("L4"), nvidia("L4-SHARED")),
    "time slices, by the count alone": (A100, A100 | {f"{GPU}.count": "1"}),
    "MPS": (A100, A100 | nvidia("A100-40GB", sharing_strategy="mps")),
    "only a name": (nvidia("V100"), nvidia("T4")),
    "more memory on an unknown chip": (nvidia("T4", 15360), nvidia("P40", 24576)),
    "no label": (A100, {}),
    "another instance type": ({TYPE: "p4d.24xlarge"}, {TYPE: "g4dn.12xlarge"}),
    "GKE's T4": (L4, {f"{GKE}accelerator": "nvidia-tesla-t4"}),
    "GKE's time sharing": (L4, L4 | {f"{GKE}gpu-sharing-strategy": "time-sharing"}),
    "GKE's partitions": (L4, L4 | {f"{GKE}gpu-partition-size": "1g.5gb"}),
    "GKE's older driver": tuple(
        L4 | {f"{GKE}gpu-driver-version": v} for v in ("latest", "default")
    ),
    "the smaller A100 of EKS": (aws("a100", 81920), aws("a100", 40960)),
    "another size of Azure's A100": (
        {AZURE: "A100", TYPE: "ND96amsr"},
        {AZURE: "A100", TYPE: "ND96asr"},
    ),
    "another size under one name on EKS": tuple(
        {"k8s.amazonaws.com/accelerator": "nvidia-tesla-a100", TYPE: each}
        for each in ("p4de", "p4d")
    ),
    "no label, on k3s": (A100 | {TYPE: "k3s"}, {TYPE: "k3s"}),
    "a smaller AMD": (amd("MI300X", "192G"), amd("MI210", "64G")),
    "an older AMD driver": (
        amd("MI300X", "192G", driver_version="6.8.5"),
        amd("MI300X", "192G", driver_version="5.7.0"),
    ),
}
ALLOWED = {
    "no labels at all": ({}, {}),
    "one instance type": ({TYPE: "g5.12xlarge"}, {TYPE: "g5.12xlarge"}),
    "one model on two instance types": (A100 | {TYPE: "large"}, A100 | {TYPE: "small"}),
    "one model as two drivers count it": (A100_80, nvidia("A100-80GB", 81251, (8, 0))),
    "a newer driver": (A100 | {DRIVER_MAJOR: "535"}, A100 | {DRIVER_MAJOR: "570"}),
    "sharing that is off": (A100, A100 | nvidia("A100-40GB", sharing_strategy="none", replicas=1)),
    "the newer GPU of one size": (A100_80, nvidia("H100-80GB", 81559, (9, 0))),
    "more memory": (A100, A100_80),
    "GKE's A100": (
        {f"{GKE}accelerator": "nvidia-tesla-t4"},
        {f"{GKE}accelerator": "nvidia-a100-80gb"},
    ),
    "the A10G of EKS": (aws("t4", 16384), aws("a10g", 24576)),
}


@pytest.mark.parametrize("change", REFUSED)
def test_a_pod_does_not_go_to_a_gpu_that_is_weaker_or_unknown(change):
    assert verdict(one_way_out(*REFUSED[change])) == "model_change"


@pytest.mark.parametrize("change", ALLOWED)
def test_a_pod_goes_to_a_gpu_that_is_no_weaker(change):
    assert verdict(one_way_out(*ALLOWED[change])) == MOVED


def test_a_pod_on_a_gke_partition_goes_only_to_one_as_large():
    def drained_to(size):
        home = {f"{GKE}accelerator": "nvidia-tesla-a100", f"{GKE}gpu-partition-size": "3g.20gb"}
        other = {f"{GKE}accelerator": "nvidia-h100-80gb", f"{GKE}gpu-partition-size": size}
        return verdict(one_way_out(home, other), "home", command="drain")

    assert (drained_to("1g.10gb"), drained_to("3g.40gb")) == ("model_change", MOVED)


def test_the_policy_may_ask_for_the_same_model_or_allow_any():
    same, anything = (f"gpus: {{allowModelChange: {each}}}" for each in ("false", "any"))
    assert verdict(one_way_out(A100, A100_80), policy=same) == "model_change"
    assert verdict(one_way_out(A100, A100), policy=same) == MOVED
    assert verdict(one_way_out(A100, T4), policy=anything) == MOVED


def test_what_an_earlier_release_wrote_out_does_not_allow_a_weaker_gpu():
    written = {"apiVersion": "rebalance/v1", "gpus": {"allowModelChange": True}}
    assert plan_of(one_way_out(A100, T4), **written).moves == ()


@pytest.mark.parametrize(("target", "expected"), [(nvidia("G2"), MOVED), (T4, "model_change")])
def test_the_pod_or_a_sibling_vouches_for_an_unknown_gpu_but_not_a_weaker(target, expected):
    naming = on_nodes(PRODUCT, A100[PRODUCT], target[PRODUCT])
    assert verdict(one_way_out(A100, target, affinity=naming)) == expected
    assert verdict(one_way_out(A100, target, sibling=target)) == expected


def test_a_name_that_both_gpus_have_vouches_for_neither():
    family = {f"{GPU}.family": "ampere"}
    cluster = one_way_out(nvidia("A100") | family, nvidia("A10") | family, nodeSelector=family)
    assert verdict(cluster) == "model_change"


def test_a_gpu_under_another_resource_name_is_compared_too():
    def renamed(cluster):
        text = json.dumps(cluster.objects).replace(f'"{GPU}"', '"volcano.sh/vgpu-number"')
        cluster.objects = json.loads(text)
        return cluster

    assert verdict(renamed(one_way_out(A100, T4))) == "model_change"
    assert verdict(renamed(one_way_out(A100, A100))) == MOVED


def test_a_sibling_that_is_not_sound_vouches_for_nothing():
    cluster = one_way_out(A100, nvidia("G2"), sibling=nvidia("G2"))
    cluster.find("Node", "full")["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
    assert verdict(cluster, "--allow", "onlyReplica") == "model_change"


def test_a_pod_with_no_gpu_goes_to_any_model():
    cluster = Cluster()
    home, _ = (
        cluster.node("home", "a", gpu=1, labels=A100),
        cluster.node("other", "b", gpu=1, labels=T4),
    )
    cluster.app("web", [home] * 2, topologySpreadConstraints=[spread("web")])
    assert [target for _, target in verdict(cluster)] == ["other"]


def with_devices(*others, selectors=()):
    cluster = DeviceCluster()
    for name, count in (("home", 4), ("full", 1)):
        cluster.gpu_node(name, count, memory=80)
    cluster.publish(cluster.node("other"), {"devices": list(others)})
    cluster.claiming("web", claim_for(wanting(1, *selectors)), ("home", [0]), ("full", [0]))
    cluster.claiming("job", claim_for(wanting(4)))
    return cluster


def test_dra_devices_are_compared_by_their_attributes():
    older = gpu(0, 80)
    older["attributes"]["driverVersion"] = {"version": "535.1.0"}
    assert verdict(with_devices(gpu(0, 80))) == MOVED
    assert verdict(with_devices(gpu(0, 40))) == verdict(with_devices(older)) == "model_change"
    assert verdict(with_devices(gpu(0, 80), gpu(1, 40))) == "model_change"  # it may get either


@pytest.mark.parametrize(("least", "expected"), [("32Gi", "model_change"), ("64Gi", MOVED)])
def test_a_selector_can_rule_a_weaker_device_out_but_is_no_consent_to_one(least, expected):
    enough = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('{least}')) >= 0"
    assert verdict(with_devices(gpu(0, 80), gpu(1, 40), selectors=[enough])) == expected


def test_a_dra_device_of_another_model_needs_a_known_compute_capability():
    cluster = with_devices(gpu(0, 141))
    slices = [each for each in cluster.objects if each["kind"] == "ResourceSlice"]
    slices[-1]["spec"]["devices"][0]["attributes"]["productName"] = {"string": "H200"}
    assert verdict(cluster) == "model_change"
    for device in (device for each in slices for device in each["spec"]["devices"]):
        device["attributes"][f"{DRIVER}/cudaComputeCapability"] = {"version": "9.0.0"}
    assert verdict(cluster) == MOVED


def test_pods_keep_their_model_on_a_large_cluster_unless_the_fences_run_out():
    cluster = one_way_out(nvidia("V100"), nvidia("V100"))
    for index in range(600):  # every sample that the scheduler takes holds some of each model
        model, cores = ("T4", 96) if index % 5 < 2 else ("V100", 8)
        cluster.node(f"n{index:03}", cpu=cores, memory=4 * cores, gpu=2, labels=nvidia(model))
    (move,) = plan_of(cluster, goals={"pending": {}}).moves
    assert (move.other_models, len(move.fences) > 200) == ((), True)
    (blocked,) = plan_of(cluster, goals={"pending": {}}, guards={"maxFences": 200}).blockers
    assert "guards.maxFences" in blocked.remedy


SLICED = [
    nvidia("L4-SHARED"),
    L4 | {f"{GKE}gpu-sharing-strategy": "mps"},
    nvidia("A100-MIG-1g.5gb"),
]


def thinly_used(labels, waiting):
    """Each of three nodes of four units has one in use, and a job asks for four."""
    cluster = Cluster()
    nodes = [cluster.node(f"n{index}", gpu=4, labels=labels) for index in range(3)]
    cluster.app("web", nodes, gpu=1)
    cluster.app("job", [None if waiting else cluster.node("whole", gpu=4)], gpu=4, kind=None)
    return cluster


@pytest.mark.parametrize("waiting", [False, True])
def test_slices_make_no_room_for_a_pod_of_several_gpus(waiting):
    assert len(verdict(thinly_used(L4, waiting))) == 1
    for labels in SLICED:
        assert verdict(thinly_used(labels, waiting)) == ("node_lacks" if waiting else [])


@pytest.mark.parametrize("labels", SLICED)
def test_slices_are_not_added_to_whole_gpus(labels, tmp_path):
    cluster = thinly_used(labels, waiting=False)
    cluster.node("idle", gpu=4, labels=L4)
    dump = cluster.write(tmp_path / "dump.json")
    assert "4 of 8 GPUs are free." in " ".join(
        rebalance("status", "--snapshot", dump).stdout.split()
    )
    pools = rebalance("status", "--snapshot", dump, "-o", "json").json()["pools"]
    (sliced,) = (pool for pool in pools if pool["sharing"])
    assert (sliced["free"], sliced["freeSlices"], sliced["nodes"]) == (0, 9, 3)
