"""The figures of a pool, as docs/gpus.md defines them."""

import json

import pytest

from rebalance.model.gpus.sharing import HAMI_REGISTER
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Gpus, Policy
from rebalance.results.pools import measure_pools
from rebalance.results.result import Result
from rebalance.results.stranding import gpus_by_node
from tests.cli.invoking import rebalance
from tests.harness.objects import GPU, HOST, NOW, Cluster, container, taint
from tests.inputs import from_objects

PRODUCT, COUNT, REPLICAS = (f"{GPU}.{key}" for key in ("product", "count", "replicas"))
PRICED = Policy(gpus=Gpus(hourly_prices={GPU: 2.5}))
GANG = {"training.kubeflow.org/job-name": "sft"}


def pools(cluster, policy=PRICED):
    return measure_pools(Placement(from_objects(cluster.objects)), policy)


def figures(pool, names):
    return tuple(getattr(pool, name) for name in names.split())


def gpu_nodes(cluster, count, model="H100", **fields):
    names = (f"{model.lower()}-{index}" for index in range(count))
    return [cluster.node(name, gpu=8, labels={PRODUCT: model}, **fields) for name in names]


def offering(cluster, name, resources, labels=None, **fields):
    cluster.node(name, labels=labels, **fields)
    for amounts in ("capacity", "allocatable"):
        cluster.find("Node", name)["status"][amounts] |= {k: str(n) for k, n in resources.items()}
    return name


def asking(resources):
    main = container()
    main["resources"]["requests"] |= {name: str(amount) for name, amount in resources.items()}
    return [main]


def half_used(nodes=4, waiting=0):
    """Nodes that each have 4 of their 8 GPUs free, and pods that wait for 8."""
    cluster = Cluster()
    cluster.app("small", gpu_nodes(cluster, nodes) * 4, gpu=1)
    cluster.app("large", [None] * waiting, gpu=8)
    return cluster


@pytest.mark.parametrize(
    ("node", "pod", "unusable"),
    [
        ({}, {"cpu": 15}, 6),
        ({}, {"cpu": 8}, 4),
        ({}, {"memory": 60}, 6),
        ({"pods": 2}, {}, 6),
        ({"pods": 3}, {}, 0),
        ({}, {"cpu": 0, "memory": 0}, 0),
    ],
)
def test_gpus_with_nothing_left_beside_them_are_unusable_and_lost(node, pod, unusable):
    cluster = Cluster()
    cluster.app("infer", gpu_nodes(cluster, 1, **node) * 2, gpu=1, **pod)
    (pool,) = pools(cluster)
    assert figures(pool, "free unusable stranded lost") == (6, unusable, unusable, unusable)
    assert figures(pool, "largest_job stranded_hourly_cost") == (6 - unusable, 2.5 * unusable)
    assert pool.slots[0].count <= 6 - unusable


def test_a_full_node_strands_its_gpus_even_if_no_pod_uses_one():
    cluster = Cluster()
    cluster.app("batch", gpu_nodes(cluster, 2)[:1], cpu=32)
    assert figures(pools(cluster)[0], "free unusable") == (16, 8)


def test_the_leanest_use_is_that_of_the_pool_and_of_the_pods_that_wait():
    cluster = Cluster()
    cluster.app("heavy", gpu_nodes(cluster, 1) * 2, gpu=1, cpu=15)
    cluster.app("light", gpu_nodes(cluster, 1, "L4"), gpu=1, cpu=0.1)
    assert pools(cluster)[0].unusable == 6
    cluster.app("queued", [None], gpu=8, cpu=4, memory=16)
    heavy, _ = gpus_by_node(Placement(from_objects(cluster.objects)), PRICED)
    assert heavy.lean == {GPU: 1, "cpu": 500, "memory": 2**30}
    assert (heavy.unusable.tolist(), heavy.scattered.tolist()) == ([2, 0], [4, 0])


def test_a_diff_and_its_map_judge_both_sides_by_the_first():
    def scene(*light):
        cluster = Cluster()
        nodes = gpu_nodes(cluster, 2)
        cluster.app("heavy", nodes[:1] * 2, gpu=1, cpu=15)
        cluster.app("light", light, gpu=1, cpu=1)
        return from_objects(cluster.objects)

    result = Result(scene("h100-1"), PRICED, after=scene())
    assert [each.unusable for each in result.diff.pools_before + result.diff.pools_after] == [4, 4]
    for layout in result.layouts:
        tile = layout.tiles[GPU, "H100"]["h100-0"]
        assert (tile.used, tile.usable, tile.unusable) == (2, 2, 4)


def test_a_shape_that_only_the_second_snapshot_has_strands_nothing_in_a_diff():
    before, after = (from_objects(half_used(waiting=count).objects) for count in (0, 1))
    assert Result(before, PRICED, after=after).diff.pools_after[0].scattered == 0


@pytest.mark.parametrize(("waiting", "lost"), [(1, 8), (2, 16), (5, 16)])
def test_scattered_gpus_are_lost_as_far_as_waiting_pods_would_use_them(waiting, lost):
    (pool,) = pools(half_used(waiting=waiting))
    assert figures(pool, "free scattered unusable lost") == (16, 16, 0, lost)
    assert pool.stranded_hourly_cost == 2.5 * lost


def test_scattered_gpus_cost_nothing_while_nothing_waits():
    cluster = half_used()
    cluster.app("large", [cluster.node("full", gpu=8, labels={PRODUCT: "H100"})], gpu=8)
    assert figures(pools(cluster)[0], "scattered lost stranded_hourly_cost") == (16, 0, 0)


@pytest.mark.parametrize(
    "spec",
    [
        {"gpu": 16},
        {"gpu": 8, "cpu": 64},
        {"gpu": 8, "nodeSelector": {PRODUCT: "L4"}},
        {"gpu": 8, "nodeSelector": {HOST: "h100-0"}},
        {"gpu": 8, "schedulingGates": [{"name": "example.com/later"}]},
    ],
)
def test_a_pod_that_lacks_more_than_room_together_loses_nothing(spec):
    cluster = half_used()
    cluster.app("large", [cluster.node("full", gpu=8, labels={PRODUCT: "H100"})], gpu=8)
    cluster.app("other", [None], **spec)
    assert figures(pools(cluster)[0], "scattered lost") == (16, 0)


def test_a_gang_that_the_free_gpus_would_not_cover_loses_nothing():
    cluster = half_used()
    cluster.app("sft", [None] * 3, gpu=8, labels=GANG)
    assert pools(cluster)[0].lost == 0


def test_pods_that_fit_now_take_their_gpus_first():
    cluster = half_used(nodes=2, waiting=1)
    assert pools(cluster)[0].lost == 8
    cluster.app("quick", [None], gpu=1)
    assert pools(cluster)[0].lost == 0


def test_a_waiting_pod_costs_one_pool_and_only_one_that_it_may_use():
    cluster = half_used(waiting=1)
    cluster.app("more", gpu_nodes(cluster, 4, "L4") * 4, gpu=1)
    cluster.app("apart", gpu_nodes(cluster, 4, "A100", taints=[taint("team")]) * 4, gpu=1)
    assert {pool.model: pool.lost for pool in pools(cluster)} == {"A100": 0, "H100": 8, "L4": 0}


@pytest.mark.parametrize(("notebooks", "idle", "lost"), [(2, 24, 32), (1, 0, 0)])
def test_a_half_started_gang_holds_its_gpus_idle_unless_the_rest_fits(notebooks, idle, lost):
    cluster = Cluster()
    nodes = gpu_nodes(cluster, 5)
    cluster.app("sft", [*nodes[:3], None], gpu=8, labels=GANG)
    cluster.app("notebook", nodes[3 : 3 + notebooks], gpu=1)
    assert figures(pools(cluster)[0], "idle lost") == (idle, lost)


@pytest.mark.parametrize(("minimum", "idle"), [(2, 0), (3, 8)])
def test_an_elastic_gang_is_not_idle_if_its_minimum_fits(minimum, idle):
    cluster, prefix = Cluster(), "gang.scheduling.koordinator.sh"
    marks = {f"{prefix}/name": "sft", f"{prefix}/min-available": str(minimum)}
    cluster.app("sft", [gpu_nodes(cluster, 2)[0], None, None], gpu=8, annotations=marks)
    assert pools(cluster)[0].idle == idle


@pytest.mark.parametrize(
    ("labels", "sharing", "total"),
    [
        ({PRODUCT: "L4-SHARED", REPLICAS: "4", COUNT: "2"}, "time-sliced", 2),
        ({REPLICAS: "8", f"{GPU}.sharing-strategy": "mps"}, "MPS", 1),
        ({PRODUCT: "L4-SHARED"}, "time-sliced", 0),
        ({PRODUCT: "A30-MIG-1g.6gb", COUNT: "8"}, "MIG", 0),
        ({PRODUCT: "A30-MIG-1g.6gb", COUNT: "8", "karpenter.k8s.aws/instance-gpu-count": "2"},
         "MIG", 2),
    ],
)  # fmt: skip
def test_slices_are_not_gpus(labels, sharing, total):
    cluster = Cluster()
    cluster.app("notebook", [cluster.node("n", gpu=8, labels=labels)], gpu=1, cpu=32)
    (pool,) = pools(cluster)
    assert figures(pool, "sharing total slices free_slices") == (sharing, total, 8, 7)
    assert not any(figures(pool, "used free stranded unusable scattered lost largest_job"))


def test_a_node_with_whole_gpus_and_several_mig_profiles_counts_each_gpu_once():
    cluster = Cluster()
    resources = {GPU: 5, "nvidia.com/mig-1g.10gb": 14, "nvidia.com/mig-3g.40gb": 2}
    offering(cluster, "n", resources, {PRODUCT: "A100", COUNT: "8"})
    found = [figures(pool, "total free slices") for pool in pools(cluster)]
    assert found == [(5, 5, 0), (3, 0, 14), (0, 0, 2)]


def test_an_amd_partition_is_a_slice_by_its_name_alone():
    cluster = Cluster()
    offering(cluster, "n", {"amd.com/cpx_nps4": 16, "amd.com/spx_nps1": 6})
    assert [figures(pool, "free slices") for pool in pools(cluster)] == [(0, 16), (6, 0)]


def with_hami(register):
    cluster = Cluster()
    labels = {PRODUCT: "T4", COUNT: "2", REPLICAS: "1"}
    node = cluster.node("n", gpu=20, labels=labels, annotations={HAMI_REGISTER: register})
    cluster.app("infer", [node] * 3, gpu=1)
    return cluster


def with_shares(*asked):
    cluster = Cluster()
    node = offering(cluster, "n", {GPU: 8} | {name: 800 for each in asked for name in each})
    for index, each in enumerate(asked):
        cluster.app(f"infer{index}", [node], containers=asking(each))
    return cluster


_CARDS = [{"id": f"GPU-{n}abc", "count": 10, "devmem": 15360, "pairs": {}} for n in range(2)]


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        (with_hami(json.dumps(_CARDS)), (2, 0, 0, 17)),
        (with_hami("GPU-a,10,15360,100,T4,0,true:GPU-b,10,15360,100,T4,0,true:"), (2, 0, 0, 17)),
        (with_shares({"volcano.sh/vgpu-number": 2, "volcano.sh/vgpu-memory": 300}), (8, 2, 6, 0)),
        (with_shares({"aliyun.com/gpu-mem": 5}, {"aliyun.com/gpu-mem": 3}), (8, 2, 6, 0)),
        (with_shares({"koordinator.sh/gpu-core": 50}, {"koordinator.sh/gpu": 200}), (8, 3, 5, 0)),
        (with_shares(*[{"koordinator.sh/gpu-core": 10}] * 9), (8, 8, 0, 0)),
    ],
)
def test_a_gpu_that_may_hold_a_share_is_not_free_even_after_redaction(cluster, expected, tmp_path):
    file, redacted = cluster.write(tmp_path / "cluster.json"), tmp_path / "redacted.json"
    rebalance("snapshot", "--snapshot", file, "--redact", "--out", redacted).expect(0)
    for each in (file, redacted):
        (pool,) = rebalance("status", "--snapshot", each, "-o", "json").expect(0).json()["pools"]
        assert tuple(pool[key] for key in ("total", "used", "free", "freeSlices")) == expected
        assert pool["stranded"] == 0


def test_the_reservation_pod_of_fractions_holds_their_gpu():
    cluster = Cluster()
    (node,) = gpu_nodes(cluster, 1)
    cluster.app("reservation", [node], gpu=1, cpu=0, memory=0, kind=None)
    cluster.app("infer", [node] * 2, annotations={"gpu-fraction": "0.5"})
    assert figures(pools(cluster)[0], "used free stranded") == (1, 7, 0)


def test_a_row_names_its_cluster_and_time():
    cluster = half_used()
    uid = cluster.namespace("kube-system")["metadata"]["uid"]
    assert figures(pools(cluster)[0], "cluster_id snapshot_time") == (uid, NOW)
