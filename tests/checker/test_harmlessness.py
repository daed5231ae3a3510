"""Moves that the scheduler would allow and that would do harm, each beside its harmless twin."""

import pytest

from tests.goals.conftest import rebalance  # noqa: F401
from tests.goals.judging import in_state
from tests.harness.objects import (
    GPU,
    HOST,
    ZONE,
    Cluster,
    avoiding,
    joining,
    on_nodes,
    running,
    spread,
)
from tests.solver.planning import codes, plan_of, routes

V2 = {"apiVersion": "rebalance/v2"}
PENDING = {"pending": {}}
SPOT = "karpenter.sh/capacity-type"
MOVED = [("web-0", "home", "other")]


def only_room_is(other, home, sibling=None, **web):
    """A job waits for `home`, and web-0 could make way only by going to `other`."""
    cluster = Cluster()
    nodes = [cluster.node("home", cpu=8, labels=home)]
    nodes += [
        cluster.node(f"full-{i}", cpu=2, labels=each)
        for i, each in enumerate((sibling or home, home))
    ]
    cluster.node("other", cpu=4, labels=other)
    cluster.app("web", nodes, cpu=2, **web)
    cluster.app("job", [None], cpu=8)
    return cluster


@pytest.mark.parametrize(
    ("key", "usual", "unusual", "code"),
    [
        ("kubernetes.io/os", "linux", "windows", "other_platform"),
        ("kubernetes.io/arch", "amd64", "arm64", "other_platform"),
        ("node.kubernetes.io/windows-build", "10.0.20348", "10.0.17763", "other_platform"),
        (SPOT, "on-demand", "spot", "on_demand"),
        ("cloud.google.com/gke-spot", "false", "true", "on_demand"),
    ],
)
def test_a_pod_goes_to_another_kind_of_node_only_if_it_or_a_sibling_vouches(
    key, usual, unusual, code
):
    other, home = {key: unusual}, {key: usual}
    kept = plan_of(only_room_is(other, home), goals=PENDING, **V2)
    assert (routes(kept), codes(kept)) == ([], {"shop/job-0": code})
    named = only_room_is(other, home, affinity=on_nodes(key, usual, unusual))
    for cluster in (named, only_room_is(other, home, sibling=other)):
        assert routes(plan_of(cluster, goals=PENDING, **V2)) == MOVED
    lifted = plan_of(only_room_is(other, home), goals=PENDING, protect={"onDemand": False})
    assert routes(lifted) == (MOVED if code == "on_demand" else [])


def test_a_node_of_another_platform_is_fenced_off(rebalance):  # noqa: F811
    arm = {"kubernetes.io/arch": "arm64"}
    cluster = only_room_is({"kubernetes.io/arch": "amd64"}, {"kubernetes.io/arch": "amd64"})
    cluster.node("arm", cpu=7, memory=512, labels=arm)
    assert rebalance(cluster, PENDING).moves == MOVED


@pytest.mark.parametrize("mode", ["ReadWriteOnce", "ReadWriteMany"])
def test_replicas_that_share_a_single_node_claim_are_not_parted(mode):
    cluster = Cluster()
    cluster.node("b")
    volumes = [cluster.zonal_claim("uploads", "a", modes=[mode])]
    rule = [spread("wiki", HOST, hard=False)]
    cluster.app("wiki", [cluster.node("a")] * 2, volumes=volumes, topologySpreadConstraints=rule)
    plan = plan_of(cluster, protect={"persistentVolumeClaims": False})
    parted = ([("wiki-0", "a", "b")], {})
    kept = ([], {"shop/wiki": "claim_in_use"})
    assert (routes(plan), codes(plan)) == (kept if mode == "ReadWriteOnce" else parted)


@pytest.mark.parametrize(("key", "moves"), [(HOST, []), (ZONE, MOVED)])
def test_a_companion_stays_in_the_domain_of_the_pod_that_needs_it(key, moves):
    cluster = only_room_is({}, {})
    for name in ("full-0", "full-1"):
        cluster.find("Node", name)["metadata"]["labels"][ZONE] = "b"
    cluster.app("gateway", ["home"], cpu=0, kind=None, affinity=joining("web", key))
    plan = plan_of(cluster, goals=PENDING)
    assert routes(plan) == moves
    assert codes(plan) == ({} if moves else {"shop/job-0": "companion_needed"})


def test_one_of_two_companions_may_go_and_the_last_may_not():
    def plan(cpu):
        cluster = Cluster()
        cluster.app("web", [cluster.node("home", cpu=8)] * 2, cpu=2)
        cluster.app("gateway", ["home"], cpu=0, kind=None, affinity=joining("web"))
        cluster.node("other", cpu=4)
        cluster.app("job", [None], cpu=cpu)
        return plan_of(cluster, goals=PENDING)

    assert routes(plan(6)) == MOVED
    assert (routes(plan(8)), codes(plan(8))) == ([], {"shop/job-0": "companion_needed"})


def test_packing_does_not_double_up_replicas_that_prefer_to_be_apart():
    def plan(**rule):
        cluster = Cluster()
        nodes = [cluster.node(f"n{index}") for index in range(3)]
        cluster.app("ingress", nodes, **rule)
        cluster.app("web", nodes[:2], 8, 32)
        return plan_of(cluster, goals={"packing": {}})

    assert [(pod, source) for pod, source, _ in routes(plan())] == [("ingress-2", "n2")]
    kept = plan(affinity=avoiding("ingress", weight=100))
    assert (routes(kept), codes(kept)) == ([], {"n2": "not_better"})


def test_v2_mends_a_preference_for_two_zones_and_v1_leaves_it(rebalance):  # noqa: F811
    cluster = Cluster()
    cluster.node("b0", "b")
    nodes = [cluster.node("a0"), cluster.node("a1")]
    cluster.app("web", nodes, affinity=avoiding("web", ZONE, weight=100))
    assert plan_of(cluster, apiVersion="rebalance/v1").moves == ()
    assert [target for *_, target in rebalance(cluster, {"spread": {}}, **V2).moves] == ["b0"]


def test_four_replicas_are_not_gathered_on_one_node_for_idle_slots():
    cluster = Cluster()
    cluster.app("embed", [cluster.node(f"n{index}", gpu=8) for index in range(4)], gpu=1)
    plan = plan_of(cluster, goals={"gpuFragmentation": {"shapes": [{"requests": {GPU: 8}}]}})
    places = {f"embed-{index}": f"n{index}" for index in range(4)}
    places |= {pod: target for pod, _, target in routes(plan)}
    assert (len(plan.moves), len(set(places.values()))) == (2, 2)


def test_a_workload_is_gathered_for_a_waiting_pod_only_if_nothing_else_starts_it():
    cluster = Cluster()
    cluster.app("pair", [cluster.node("a", cpu=8), cluster.node("b", cpu=7)], cpu=3)
    cluster.app("job", [None], cpu=8)
    assert routes(plan_of(cluster, goals=PENDING)) == [("pair-0", "a", "b")]
    cluster.app("web", [cluster.node("c", cpu=8)] * 2 + [cluster.node("d", cpu=3)], cpu=3)
    cluster.app("bare", ["a"], cpu=0, kind=None)
    cluster.find("Node", "b")["status"]["allocatable"]["cpu"] = "6"
    plan = plan_of(cluster, goals=PENDING)
    assert sorted(route[1:] for route in routes(plan)) == [("c", "a"), ("c", "b")]


def crashing_on(cluster, node):
    for pod in cluster.objects:
        if pod["kind"] == "Pod" and pod["spec"].get("nodeName") == node:
            pod["status"] = running(ready=False)
            in_state(pod, {"waiting": {"reason": "CrashLoopBackOff"}}, restarts=150)
    return cluster


@pytest.mark.parametrize(
    "goal", [{"restarts": {}}, {"lifetime": {"maxAge": "0s", "states": ["CrashLoopBackOff"]}}]
)
def test_pods_that_crash_on_one_node_are_steered_away_from_it(rebalance, goal):  # noqa: F811
    cluster = Cluster()
    sound = [cluster.node(f"sound-{index}", cpu=8, memory=32) for index in range(2)]
    cluster.app("web", [cluster.node("bad"), *sound] * 2)
    moves = rebalance(crashing_on(cluster, "bad"), goal).moves
    assert [(pod, target in sound) for pod, _, target in moves] == [
        ("web-0", True),
        ("web-3", True),
    ]


def test_a_crashing_pod_that_can_only_come_back_is_evicted_only_on_request():
    cluster = Cluster()
    cluster.node("plain")
    cluster.app("transcode", [cluster.node("gpu", gpu=2)], gpu=1)
    crashing_on(cluster, "gpu")
    asked = plan_of(cluster, goals={"restarts": {"sameNode": True}})
    assert routes(asked) == [("transcode-0", "gpu", "gpu")]
    kept = plan_of(cluster, goals={"restarts": {}}, **V2)
    assert (routes(kept), codes(kept)) == ([], {"shop/transcode": "no_spot"})


@pytest.mark.parametrize("low", [{"nvidia.com/a100": 40}, {"nvidia.com/a100": 40, "cpu": 40}])
def test_a_threshold_on_one_gpu_does_not_empty_nodes_of_another(low):
    def plan(resource):
        cluster = Cluster()
        for name in "ab":
            asking = {"requests": {resource: 1}, "limits": {resource: 1}}
            main = {"name": "main", "image": "app:1", "resources": asking}
            cluster.app(f"serve-{name}", [cluster.node(name)], containers=[main])
            cluster.find("Node", name)["status"]["allocatable"][resource] = "8"
        return plan_of(cluster, goals={"packing": {"low": low}})

    assert routes(plan("nvidia.com/a100")) == [("serve-a-0", "a", "b")]
    assert routes(plan("nvidia.com/h100")) == []


@pytest.mark.parametrize(
    "huge",
    [
        {"labels": {"type": "virtual-kubelet"}},
        {"taints": [{"key": "reserved", "effect": "NoSchedule"}]},
    ],
)
def test_one_huge_node_that_takes_no_pods_does_not_drag_the_mean(huge):
    cluster = Cluster()
    cluster.app("web", [cluster.node("busy", cpu=10)] * 8)
    cluster.node("idle", cpu=10)
    goals = {"load": {"deviation": True, "low": {"cpu": 10}, "high": {"cpu": 10}}}
    alone = routes(plan_of(cluster, goals=goals))
    cluster.node("huge", cpu=10_000, **huge)
    assert routes(plan_of(cluster, goals=goals)) == alone
    assert [target for *_, target in alone] == ["idle"] * 3
