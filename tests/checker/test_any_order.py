"""The count of places against every order and every landing, on seeded small clusters."""

import random

import numpy as np

from rebalance.checker.any_order import Arrivals, places_left, slots
from rebalance.scheduler.starting import start_on
from tests.harness.kueue_objects import scheduler_for
from tests.harness.objects import Cluster, avoiding


def scene(seed):
    rng, cluster = random.Random(seed), Cluster()
    for index in range(3):
        cluster.node(f"n{index}", cpu=rng.choice([8, 16]), gpu=rng.choice([2, 4, 8]))
    for index in range(3):
        rules = {"affinity": avoiding("kind0")} if rng.random() < 0.15 else {}
        cluster.app(
            f"kind{index}", [None] * 2, rng.choice([1, 4, 6]), 1, rng.randint(0, 4), **rules
        )
    scheduler = scheduler_for(cluster)
    pods = list(scheduler.placement.waiting())
    nodes = [np.array([rng.random() < 0.8 for _ in range(3)]) for _ in range(3)]
    groups = [Arrivals(pods[2 * kind], nodes[kind], 2) for kind in range(3)]
    return scheduler, groups, [(pod, nodes[index // 2]) for index, pod in enumerate(pods)][2:]


def fewest_left(scheduler, own, others):
    """Each of the others lands on any node that it may use, or not at all."""
    if not others:
        return int(slots(scheduler, own).sum())
    (pod, nodes), *rest = others
    found = [fewest_left(scheduler, own, rest)]
    for node in np.flatnonzero(scheduler.feasible(pod) & nodes).tolist():
        with scheduler.placement.trial():
            start_on(scheduler.placement, pod, node)
            found.append(fewest_left(scheduler, own, rest))
    return min(found)


def test_the_bound_is_never_too_high_and_is_mostly_exact():
    exact = 0
    for seed in range(40):
        scheduler, (own, *others), pods = scene(seed)
        own = own._replace(many=100)  # so that the rough bound is never enough
        bound, truth = places_left(scheduler, own, others), fewest_left(scheduler, own, pods)
        assert bound <= truth, seed
        exact += max(bound, 0) == truth
    assert exact >= 30
