"""The landing set when the scheduler scores only a sample of the feasible nodes."""

import random
from itertools import zip_longest

import numpy as np
import pytest

from rebalance.scheduler import framework
from rebalance.scheduler.sampling import Samples, sample_size
from tests.conformance.random_clusters import scenario
from tests.harness.objects import Cluster, on_nodes, spread
from tests.scheduler.scheduling import Model


def zoned(sizes, counts, rng=None):
    """Zones a, b, c of these sizes, with these counts of web pods. One more, web-0, waits."""
    cluster, homes = Cluster(), []
    for zone, size, count in zip("abc", sizes, counts, strict=True):
        cpus = [rng.choice([16, 32, 64]) if rng else 32 for _ in range(size)]
        homes += [cluster.node(f"{zone}{i}", zone, cpu) for i, cpu in enumerate(cpus)][:count]
    cluster.app("web", [None, *homes], topologySpreadConstraints=[spread("web", hard=False)])
    return cluster


def zones_in(landing):
    return {name[0] for name in landing}


@pytest.mark.parametrize(
    ("nodes", "percentage", "size"),
    [(100, 0, 100), (300, 0, 144), (1000, 0, 420), (5000, 0, 500), (9000, 0, 450), (500, 100, 500)],
)
def test_the_sample_has_the_schedulers_size(nodes, percentage, size):
    assert sample_size(nodes, percentage) == size


@pytest.mark.parametrize(("size", "counts"), [(333, (14, 15, 0)), (1666, (10, 11, 8))])
def test_a_soft_rule_leads_to_the_emptiest_of_three_equal_zones(size, counts):
    model = Model(zoned([size] * 3, counts, random.Random(1)))
    assert zones_in(model.landing("web-0")) == {"c"}


def test_a_soft_rule_cannot_count_on_a_small_zone():
    model = Model(zoned((145, 145, 10), (5, 5, 0)))
    assert zones_in(model.landing("web-0")) == {"a", "b", "c"}
    elsewhere = {node.name for node in model.placement.nodes if node.name[0] != "c"}
    fenced = model.rivals("web-0", elsewhere)
    assert model.landing("web-0", fenced) & elsewhere


def test_fencing_the_few_empty_nodes_elsewhere_leaves_only_the_emptiest_zone():
    cluster = zoned([333] * 3, (10, 11, 9))
    empty = {f"{zone}{i}" for zone in "ab" for i in range(320, 333)}
    nodes = [o["metadata"]["name"] for o in cluster.objects if o["kind"] == "Node"]
    cluster.app("load", [name for name in nodes if name not in empty], cpu=20, memory=80)
    model = Model(cluster)
    elsewhere = {name for name in nodes if name[0] != "c"}
    assert empty <= model.landing("web-0")
    assert model.rivals("web-0", elsewhere) == empty
    assert zones_in(model.landing("web-0", empty)) == {"c"}


@pytest.mark.parametrize("full", [0, 700])
def test_fenced_nodes_lose_although_they_are_the_emptiest(full):
    rng, cluster = random.Random(full), Cluster()
    nodes = [cluster.node(f"n{i}", rng.choice("abc"), gpu=8) for i in range(1213)]
    fenced, busy = set(nodes[:40]), nodes[40:]
    cluster.app("full", busy[:full], gpu=8)
    cluster.app("web", [None, *busy[full:][:200]], cpu=8, gpu=1)
    model = Model(cluster)
    assert fenced & model.landing("web-0")
    assert model.scheduler.landing(model.pod("web-0"), model.mask(fenced)).sampled
    assert not fenced & model.landing("web-0", fenced)


def test_a_preference_for_a_few_nodes_is_certain_only_when_all_nodes_are_scored():
    cluster = Cluster()
    for i in range(300):
        cluster.node(f"n{i}", labels={"fast": str(i < 2)})
    cluster.app("web", [None], affinity=on_nodes("fast", "True", weight=50))
    assert len(Model(cluster).landing("web-0")) == 300
    assert Model(cluster, {"percentageOfNodesToScore": 100}).landing("web-0") == {"n0", "n1"}


def raced_sample(rng, zones, feasible, size, workers, rank):
    """What the scheduler could sample, with each zone's nodes listed in the order of `rank`."""
    groups = [sorted(np.flatnonzero(zones == zone), key=rank) for zone in np.unique(zones)]
    rng.shuffle(groups)
    order = [node for turn in zip_longest(*groups) for node in turn if node is not None]
    start = rng.choice([0, rng.randrange(len(order))])
    order = order[start:] + order[:start]
    length = rng.randint(1, 12)
    chunks = [order[i : i + length] for i in range(0, len(order), length)]
    sample = set()
    while len(sample) < size:
        chunks = [chunk for chunk in chunks if chunk]
        if feasible[node := rng.choice(chunks[:workers]).pop(0)]:
            sample.add(node)
    return np.array(sorted(sample))


@pytest.mark.parametrize("seed", range(4))
def test_every_sample_reaches_the_value_that_it_is_said_to(seed):
    rng = random.Random(seed)
    for _ in range(60):
        zones = np.array([z for z in range(rng.randint(1, 4)) for _ in range(rng.randint(25, 40))])
        feasible = np.array([rng.random() < 0.95 for _ in zones])
        found, workers = np.flatnonzero(feasible), rng.choice([1, 2, 4])
        size = rng.randint(len(found) // 4, len(found) - 1)
        values = np.array([rng.randrange(10) + 10 * (zone == 0) for zone in zones])
        samples = Samples(zones, found, size, workers)
        sample = raced_sample(rng, zones, feasible, size, workers, (values * feasible).__getitem__)
        assert values[sample].max() >= samples.surely_reached(values[found])
        assert len(set(zones[sample])) >= samples.fewest_domains(zones[found])


@pytest.mark.parametrize("seed", [6, 12, 18])
def test_no_sample_has_a_winner_outside_the_landing_set(seed):
    rng, made, cluster = random.Random(seed), scenario(seed, 40), Cluster()
    cluster.objects = made.objects + made.residents + made.probes
    model = Model(cluster, made.config)
    scheduler, placement = model.scheduler, model.placement
    zones = placement.shared(framework.list_zones)
    fenced = np.array([node.fence is not None for node in placement.nodes])
    narrowed = 0
    for pod in placement.waiting():
        landing, attempt = scheduler.landing(pod, fenced), scheduler._attempt(pod, fenced)
        if not landing.sampled:
            continue
        narrowed += landing.nodes.sum() < landing.feasible.sum()
        size = sample_size(len(zones), attempt.profile.percentage)
        for rank in (landing.scores, landing.nodes, -landing.scores, np.arange(len(zones))):
            sample = raced_sample(rng, zones, landing.feasible, size, 16, rank.__getitem__)
            totals = scheduler._rank(attempt, sample).totals
            assert landing.nodes[sample[totals == totals.max()]].all()
    assert narrowed > 10
