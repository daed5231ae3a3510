"""The range holds in whatever order pods are placed, and is tight where the order is no matter."""

import random

import numpy as np
import pytest

from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.scenarios import rivalry
from rebalance.scenarios.pending_range import pending_range
from rebalance.scenarios.removing import Remover
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import start_on
from tests.harness.objects import HOST, Cluster, avoiding, spread
from tests.inputs import from_objects
from tests.scenarios.random_scenes import Scene


def after_losing(cluster, names, *, dead):
    removal = Remover(from_objects(cluster.objects), Policy()).without(names, stay_dead=dead)
    scheduler = Scheduler.under(Policy(), Placement(removal.snapshot))
    return scheduler, [scheduler.placement.pod(key) for key in removal.victims]


def left_by_a_random_order(scheduler, pods, rng):
    """Any pod may go next, to any node that would take it. Nothing is preempted."""
    placement, waiting, on_dead_nodes = scheduler.placement, list(pods), []
    pick = rng.choice([min, max, rng.choice])
    with placement.trial():
        rng.shuffle(waiting)
        while pod := next((each for each in waiting if scheduler.feasible(each).any()), None):
            node = pick(np.flatnonzero(scheduler.feasible(pod)).tolist())
            start_on(placement, pod, node)
            waiting.remove(pod)
            on_dead_nodes += [] if placement.ready[node] else [pod]
    return {pod.key for pod in (*waiting, *on_dead_nodes)}


def check_scene(seed, jitter=0):
    """Returns the range."""
    scene, rng = Scene(seed, jitter=jitter), random.Random(seed)
    zone, node = rng.choice("abc"), rng.choice(sorted(scene.free))
    names = [name for name in scene.free if scene.zone_of[name] == zone] if seed % 4 else [node]
    scheduler, pods = after_losing(scene, names, dead=bool(seed % 3))
    found = pending_range(scheduler, pods)
    for _ in range(4):
        left = left_by_a_random_order(scheduler, pods, rng)
        assert found.least <= len(left) <= found.most, seed
        assert left <= {pod.key for each in found.shortfalls for pod in each.pods.pods}, seed
        for own, least, most, _ in found.shortfalls:
            assert least <= sum(pod.key in left for pod in own.pods) <= most, seed
    return found


def test_the_range_holds_in_any_order():
    ranges = [check_scene(seed) for seed in range(160)]
    assert sum(0 < each.least == each.most for each in ranges) > 5
    assert sum(each.least < each.most for each in ranges) > 5
    assert sum(each.most == 0 for each in ranges) > 5


def test_the_range_still_holds_when_close_sizes_count_as_one(monkeypatch):
    monkeypatch.setattr(rivalry, "_MOST_SIZES", 0)
    odd = [check_scene(seed, jitter=0.2) for seed in range(25)]
    assert any(each.most == 0 for each in odd)
    assert any(each.least for each in odd)


def three_zones(cpu=8):
    cluster = Cluster()
    return cluster, [cluster.node(f"{zone}-0", zone, cpu=cpu) for zone in "abc"]


def ends(cluster, *, dead=True):
    found = pending_range(*after_losing(cluster, ["a-0"], dead=dead))
    return found.least, found.most


@pytest.mark.parametrize(
    ("fields", "dead", "stranded"),
    [({}, True, 2), ({}, False, 0), ({"nodeTaintsPolicy": "Honor"}, True, 0)],
)
def test_a_dead_zone_counts_under_a_hard_spread_rule_and_a_deleted_one_does_not(
    fields, dead, stranded
):
    cluster, nodes = three_zones()
    cluster.app("web", nodes * 2, topologySpreadConstraints=[spread("web", **fields)])
    assert ends(cluster, dead=dead) == (stranded, stranded)


def test_the_order_decides_whether_a_large_pod_keeps_its_room():
    cluster, _ = three_zones()
    cluster.app("filler", ["b-0", "c-0", "c-0"], cpu=3)
    cluster.app("large", ["a-0"], cpu=5)
    cluster.app("small", ["a-0"], cpu=2)
    assert ends(cluster) == (0, 1)


def test_pods_that_avoid_each_other_need_a_node_each():
    cluster, nodes = three_zones()
    cluster.app("quorum", nodes, affinity=avoiding("quorum", HOST))
    assert ends(cluster) == (1, 1)


def test_a_pod_that_may_preempt_puts_lower_pods_in_the_range():
    cluster, _ = three_zones(cpu=4)
    cluster.app("batch", ["b-0", "c-0"] * 4)
    cluster.app("api", ["a-0"], cpu=3, **cluster.priority_class("high", 100))
    found = pending_range(*after_losing(cluster, ["a-0"], dead=True))
    assert (found.least, found.most) == (1, 1)
    least, most = found.with_preemption
    assert least <= 3 <= most  # the scheduler would preempt three of `batch`


def test_an_ordered_stateful_set_waits_for_its_first_pod():
    cluster, _ = three_zones()
    pods = cluster.app("db", ["a-0", "a-0"], kind="StatefulSet", claim_zones="ab")
    cluster.find("StatefulSet", "db")["spec"]["podManagementPolicy"] = "OrderedReady"
    assert (len(pods), ends(cluster)) == (2, (1, 2))
