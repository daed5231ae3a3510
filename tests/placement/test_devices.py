import subprocess
import sys

import pytest

from rebalance.policy.upstream.translation import translate
from tests.cli.invoking import rebalance
from tests.harness.devices import (
    API,
    DRIVER,
    MIG,
    NUMA,
    OWN,
    DeviceCluster,
    claim_for,
    partitioned,
    wanting,
)
from tests.harness.objects import GPU
from tests.solver.planning import codes, plan_of, routes

PENDING = {"goals": {"pending": {}}}
H100 = f"{OWN}.productName.lowerAscii().matches('h100')"


def unaligned():
    """Five GPUs are free on `big`, and only the second replica frees a NUMA node."""
    cluster = DeviceCluster()
    cluster.gpu_node("big", 8)
    cluster.gpu_node("small", 2)
    cluster.claiming("serve", claim_for(wanting()), ("big", [0]), ("big", [6]), ("big", [3]))
    cluster.claiming("train", claim_for(wanting(4, f"{OWN}.productName == 'A100'"), aligned=NUMA))
    return cluster


def one_in_the_way(serve=None, used=(0,), memory=40, **options):
    cluster = DeviceCluster()
    cluster.gpu_node("big", 4, memory)
    cluster.gpu_node("small", 2)
    cluster.claiming("serve", serve or claim_for(wanting()), ("big", used), **options)
    cluster.claiming("train", claim_for(wanting(4)))
    return cluster


def test_of_like_replicas_the_one_that_frees_a_numa_node_goes():
    assert routes(plan_of(unaligned(), **PENDING)) == [("serve-1", "big", "small")]


def test_explain_names_the_constraint_and_status_counts_the_devices(tmp_path):
    path = unaligned().write(tmp_path / "cluster.json")
    (answer,) = rebalance("explain", "shop/train", "--snapshot", path, "-o", "json").json()[
        "answers"
    ]
    assert {each["reason"]: each["nodes"] for each in answer["funnel"]} == {
        f"cannot meet the device constraint on {NUMA}": 1,
        "cannot allocate the device request gpu": 1,
    }
    (pool,) = rebalance("status", "--snapshot", path, "-o", "json").json()["pools"]
    assert (pool["resource"], pool["total"], pool["free"]) == (f"{DRIVER}/device", 10, 7)


def test_a_saved_and_redacted_snapshot_gives_the_same_plan_and_hides_the_selectors(tmp_path):
    path, saved = unaligned().write(tmp_path / "cluster.json"), tmp_path / "saved.json"
    rebalance("snapshot", "--snapshot", path, "--redact", "--out", saved).expect(0)
    assert not any(word in saved.read_text() for word in ("A100", "numa", "serve-"))
    plans = [rebalance("plan", "--snapshot", each, "-o", "json").json() for each in (path, saved)]
    assert [[m["requests"] for m in plan["moves"]] for plan in plans] == [
        [plans[0]["moves"][0]["requests"]]
    ] * 2


def test_no_proof_rests_on_which_partition_a_replacement_gets():
    def plan(resident):
        cluster = DeviceCluster()
        for name in ("a", "b"):
            cluster.publish(cluster.node(name), partitioned(0))
        for name, size, place in (
            ("half", 2, ("a", ["gpu-0-2g-0"])),
            ("quarter", 1, ("a", ["gpu-0-1g-2"])),
        ):
            cluster.claiming(name, claim_for(wanting(1, f"{OWN}.size == {size}", of=MIG)), place)
        cluster.claiming("fixed", claim_for(wanting(1, of=MIG)), ("b", [resident]), kind=None)
        cluster.claiming("train", claim_for(wanting()))
        return plan_of(cluster, **PENDING)

    # The quarter could spoil the half's only place, so the half must go first.
    assert routes(plan("gpu-0-1g-0")) == [("half-0", "a", "b"), ("quarter-0", "a", "b")]
    assert not plan("gpu-0-2g-0").moves


def test_a_pod_does_not_fall_to_a_worse_choice():
    choices = claim_for(wanting(1, H100), wanting())

    def plan(used):
        cluster = one_in_the_way(choices, memory=80, request=used)
        return plan_of(cluster, gpus={"allowModelChange": "any"}, **PENDING)

    assert (plan("gpu/choice-0").moves, codes(plan("gpu/choice-0"))) == (
        (),
        {"shop/train-0": "worse_device"},
    )
    assert plan("gpu/choice-1").moves


@pytest.mark.parametrize(
    "expression",
    [
        f"{OWN}.missing == 1",
        f"{OWN}.driverVersion == '580.126.20'",
        f"'580.126.20' != {OWN}.?driverVersion.orValue('')",
        "!('x' in device.attributes) && !has(device.attributes['x'].y)",
        "device.(",
        "'text'",
        "[0,0,0,0,0,0,0,0,0,0].all(x, " * 9 + "true" + ")" * 9,
        "cel.bind(a, 'xx', " + "cel.bind(a, a + a, " * 20 + "a != ''" + ")" * 21,
    ],
)
def test_a_selector_that_fails_or_costs_too_much_is_a_blocker(expression):
    plan = plan_of(one_in_the_way(claim_for(wanting(1, expression))), **PENDING)
    assert (plan.moves, "a selector that fails" in plan.blockers[0].message) == ((), True)


@pytest.mark.parametrize(
    ("expression", "moves"),
    [
        ("'nvlink.example.com' in device.attributes", 0),
        ("size(device.attributes) > 2 || 'x' in device.capacity", 0),
        ("!('nvlink.example.com' in device.attributes)", 1),
        ("!has(device.attributes['nvlink.example.com'].clique)", 1),
        ("cel.bind(all, device.attributes, !has(all['net.example.com'].rdma))", 1),
        ("device.driver != 'x' || device.attributes['net.example.com'].driverVersion == '24'", 1),
        (f"{OWN}.driverVersion == semver('580.126.20') || {OWN}.type == 'mig'", 1),
        ("device.attributes.exists(domain, domain == 'gpu.nvidia.com')", 1),
    ],
)
def test_an_unknown_domain_reads_as_empty_but_is_not_in_the_map(expression, moves):
    plan = plan_of(one_in_the_way(claim_for(wanting(1, expression))), **PENDING)
    assert (len(plan.moves), "fails" in str(plan.blockers)) == (moves, False)


def test_a_capacity_with_its_drivers_name_survives_redaction(tmp_path):
    serve = claim_for(wanting(capacity={"requests": {f"{DRIVER}/memory": "20Gi"}}))
    path = one_in_the_way(serve).write(tmp_path / "cluster.json")
    done = rebalance("plan", "--snapshot", path, "--allow", "onlyReplica", "--redact", "-o", "json")
    assert len(done.json()["moves"]) == 1


def test_gpus_that_small_partitions_spoil_are_fragmented(tmp_path):
    cluster = DeviceCluster()
    for name in "ab":
        cluster.publish(cluster.node(name), partitioned(0))
    places = [(name, ["gpu-0-1g-0"]) for name in "ab"]
    cluster.claiming("serve", claim_for(wanting(1, f"{OWN}.size == 1", of=MIG)), *places)
    cluster.claiming("one", claim_for(wanting()))
    cluster.claiming("two", claim_for(wanting()), (None, ()), (None, ()), kind="Job")
    path = cluster.write(tmp_path / "cluster.json")
    answers = (
        rebalance("explain", name, "--snapshot", path, "-o", "json").json()["answers"]
        for name in ("shop/one", "shop/two")
    )
    assert [each[0]["verdict"] for each in answers] == ["fragmented", "short_of_capacity"]


def test_a_named_claim_that_was_not_read_may_use_any_device_of_its_node():
    cluster = DeviceCluster()
    cluster.find("DeviceClass", DRIVER)["spec"]["extendedResourceName"] = GPU
    cluster.gpu_node("small", 2)
    cluster.app("serve", [cluster.node("big", gpu=4)], gpu=1)
    cluster.app("train", [None], gpu=4)
    policy = PENDING | {"gpus": {"allowModelChange": "any"}}
    assert routes(plan_of(cluster, **policy)) == [("serve-0", "big", "small")]
    cluster.app("holder", ["small"], resourceClaims=[{"name": "g", "resourceClaimName": "both"}])
    assert not plan_of(cluster, **policy).moves


def earlier_version(cluster):
    for each in cluster.objects:
        each["apiVersion"] = each["apiVersion"].replace(API, f"{API}beta1")


def without(cluster, kind, name=None):
    cluster.objects = [
        o
        for o in cluster.objects
        if (o["kind"], name or o["metadata"]["name"]) != (kind, o["metadata"]["name"])
    ]


def named(cluster):
    for spec in (
        cluster.find("Pod", "serve-0")["spec"],
        cluster.find("ReplicaSet", "serve")["spec"]["template"]["spec"],
    ):
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": "serve-0-gpu"}]


def full_quota(cluster):
    amounts = {f"{DRIVER}.deviceclass.resource.k8s.io/devices": "5"}
    status = {"hard": amounts, "used": amounts}
    cluster.add("v1", "ResourceQuota", "gpus", "shop", spec={"hard": amounts}, status=status)


def tainted(cluster):
    spec = {"deviceSelector": {"pool": "small"}, "taint": {"key": "ecc", "effect": "NoSchedule"}}
    cluster.add(API, "DeviceTaintRule", "ecc", spec=spec)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda cluster: without(cluster, "ResourceClaimTemplate", "serve"), "is gone"),
        (lambda cluster: without(cluster, "ResourceClaim"), "the snapshot lacks"),
        (lambda cluster: without(cluster, "ResourceSlice"), "the snapshot lacks"),
        (lambda cluster: cluster.publish("small", {"devices": []}, generation=2), "has 3 gpu"),
        (earlier_version, "the snapshot lacks"),
        (named, "names its claim"),
        (full_quota, "ResourceQuota gpus"),
        (tainted, "is in the way"),
    ],
)
def test_what_stands_against_a_new_claim_is_a_blocker(change, cause):
    cluster = one_in_the_way()
    assert routes(plan_of(cluster, **PENDING)) == [("serve-0", "big", "small")]
    change(cluster)
    plan = plan_of(cluster, **PENDING)
    assert (plan.moves, cause in plan.blockers[0].message) == ((), True), plan.blockers


def test_a_class_may_serve_an_extended_resource():
    cluster = one_in_the_way()
    cluster.find("DeviceClass", DRIVER)["spec"]["extendedResourceName"] = GPU
    without(cluster, "Pod", "train-0")
    cluster.app("plain", [None], gpu=4)
    assert plan_of(cluster, **PENDING).fixes[0].serves == ("shop/plain-0",)


def test_a_cluster_without_dra_does_not_import_cel():
    script = (
        "import sys; from tests.solver.planning import four_by_one, plan_of;"
        "assert plan_of(four_by_one()); sys.exit('cel_expr_python' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_upstreams_protection_of_pods_with_claims_is_honoured():
    evictor = {"podProtections": {"extraEnabled": ["PodsWithResourceClaims"]}}
    profile = {
        "pluginConfig": [{"name": "DefaultEvictor", "args": evictor}],
        "plugins": {"balance": {"enabled": ["RemoveDuplicates"]}},
    }
    assert translate({"profiles": [profile]}).policy.protect.resource_claims
    plan = plan_of(one_in_the_way(), protect={"resourceClaims": True}, **PENDING)
    assert (plan.moves, codes(plan)) == ((), {"shop/train-0": "device_claim"})
