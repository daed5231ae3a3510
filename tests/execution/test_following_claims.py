"""A run keeps its simulation while claims come and go, and that knows what a new one would."""

import json
import random

import pytest

from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.model.snapshot import Origin
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Plan
from rebalance.policy.schema import Policy
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kinds import find_kind
from tests.execution.offline import FakeClock
from tests.harness.devices import DRIVER, NUMA, DeviceCluster, claim_for, wanting

NODES = ("a", "b", "c")


class Watched:
    """An informer whose events the test makes."""

    def __init__(self, objects):
        self._builder, self._events = SnapshotBuilder(), []
        for obj in objects:
            self.send("ADDED", obj)

    def send(self, change, obj):
        line = json.dumps({"type": change, "object": obj}).encode()
        self._events.append(self._builder.apply_event(find_kind(obj["kind"], ""), line))

    def drain(self):
        events, self._events = self._events, []
        return events

    def snapshot(self):
        return self._builder.build(Origin(), taken_at=0)


def lives():
    """The cluster with only a waiting job, and for each GPU the events of a pod that uses it."""
    cluster = DeviceCluster()
    for name in NODES:
        cluster.gpu_node(name, 8)
    places = [(name, [index]) for name in NODES for index in range(0, 8, 2)]
    cluster.claiming("serve", claim_for(wanting()), ("a", [1]), ("b", [1]), ("c", [1]), *places)
    cluster.claiming("train", claim_for(wanting(4), aligned=NUMA))
    cluster.find("Pod", "train-0")["spec"]["schedulingGates"] = [{"name": "test"}]
    events = []
    for index in range(len(NODES), len(NODES) + len(places)):
        pod = cluster.find("Pod", f"serve-{index}")
        claim = cluster.find("ResourceClaim", f"serve-{index}-gpu")
        cluster.objects.remove(pod)
        cluster.objects.remove(claim)
        free = claim | {"status": {}}
        of_claim = [("ADDED", free), ("MODIFIED", claim), ("MODIFIED", free), ("DELETED", free)]
        events.append((of_claim, [("ADDED", pod), ("DELETED", pod)]))
    return cluster, events


def view(placement):
    fit = placement.devices.fit(placement.pod("shop/train-0"))
    return placement.free(f"{DRIVER}/device").tolist(), fit.surely.tolist(), fit.possibly.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_whichever_watch_is_ahead_the_same_devices_are_free_as_in_a_new_simulation(seed):
    rng, (cluster, events) = random.Random(seed), lives()
    informer = Watched(cluster.objects)
    cache = ClusterCache(FakeClock(), informer, Plan(policy=Policy()), {})
    simulation, seen = cache.simulation(), set()
    queues = [queue for pair in events for queue in pair]
    while queues := [queue for queue in queues if queue]:
        for queue in rng.sample(queues, min(len(queues), rng.randint(1, 3))):
            informer.send(*queue.pop(0))
        cache.catch_up()
        assert cache.simulation() is simulation
        expected = view(Placement(informer.snapshot()))
        assert view(simulation.placement) == view(cache.checker.simulation.placement) == expected
        seen.add(str(expected))
    assert len(seen) > 10


def test_a_landing_is_predicted_again_when_a_claim_alone_has_taken_its_devices():
    cluster, events = lives()
    informer = Watched(cluster.objects)
    cache = ClusterCache(FakeClock(), informer, Plan(policy=Policy()), {})

    def open_nodes():
        cache.catch_up()
        simulation = cache.simulation()
        job, unfenced = simulation.pod("shop/train-0"), simulation.placement.nowhere()
        return simulation.names(simulation.scheduler.landing(job, unfenced).feasible)

    assert open_nodes() == NODES
    (_, allocated, freed, _), _ = events[2]  # of GPU 4 on node a
    informer.send(*allocated)
    assert open_nodes() == ("b", "c")
    informer.send(*freed)
    assert open_nodes() == NODES
