"""A waiting pod whose claim waits for its first consumer."""

import pytest

from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until
from tests.scheduler.scheduling import Model
from tests.solver.planning import codes, plan_of, routes

STATIC = "kubernetes.io/no-provisioner"
DRIVER = "disk.example.com"


def waiting(*zones, claim=None, users=1, **fields):
    """`db` needs a whole node. One eviction empties a, and two empty b."""
    cluster = Cluster()
    for zone in "ab":
        cluster.node(zone, zone, cpu=4)
    cluster.app("web", ["a", "b", "b"])
    cluster.storage_class("standard", *zones, **fields)
    volume = cluster.unbound_claim("data", **{"storageClassName": "standard"} | (claim or {}))
    cluster.app("db", [None] * users, cpu=4, volumes=[volume])
    return cluster


def sources(cluster):
    return [source for _, source, _ in routes(plan_of(cluster, goals={"pending": {}}))]


@pytest.mark.parametrize(("zones", "expected"), [((), ["a"]), (("b",), ["b", "b"])])
def test_room_is_made_where_the_class_can_make_the_volume(zones, expected):
    assert sources(waiting(*zones)) == expected


def test_no_room_is_made_on_a_node_that_lacks_the_driver():
    cluster = waiting()
    for node, drivers in (("a", []), ("b", [{"name": DRIVER}])):
        cluster.add("storage.k8s.io/v1", "CSINode", node, spec={"drivers": drivers})
    assert sources(cluster) == ["b", "b"]


def with_volume(cluster, **fields):
    cluster.volume("spare", "standard", **fields)
    return cluster


def with_driver(**spec):
    cluster = waiting()
    cluster.add("storage.k8s.io/v1", "CSIDriver", DRIVER, spec=spec)
    return cluster


UNPREDICTABLE = {
    "makes none": lambda: with_volume(waiting(provisioner=STATIC)),
    "has available": lambda: with_volume(waiting()),
    "storage capacity": lambda: with_driver(storageCapacity=True),
    "keeps pods off": lambda: with_driver(preventPodSchedulingIfMissing=True),
    "asks for one that exists": lambda: waiting(claim={"selector": {"matchLabels": {"a": "b"}}}),
    "the first of the 2 pods": lambda: waiting(users=2),
    "unbound immediate": lambda: waiting(volumeBindingMode="Immediate"),
}


@pytest.mark.parametrize("words", UNPREDICTABLE)
def test_no_room_is_made_where_the_volume_cannot_be_predicted(words):
    cluster = UNPREDICTABLE[words]()
    plan = plan_of(cluster, goals={"pending": {}})
    assert (plan.moves, set(codes(plan).values())) == ((), {"volume_unpredictable"})
    assert words in Model(cluster).blocker("db-0").message


def test_a_released_volume_is_no_obstacle():
    assert sources(with_volume(waiting(), phase="Released")) == ["a"]


def test_the_claim_of_an_ephemeral_volume_counts_once_it_is_made():
    cluster = waiting("b")
    cluster.find("Pod", "db-0")["spec"]["volumes"] = [{"name": "tmp", "ephemeral": {}}]
    assert sources(cluster) == []
    cluster.unbound_claim("db-0-tmp", storageClassName="standard")
    assert sources(cluster) == ["b", "b"]


def test_the_real_scheduler_picks_the_nodes_that_the_model_does(live):
    """It tells its choice on the claim, or on the volume, and then waits for the binding."""
    cluster = Cluster()
    for zone, cpu in (("a", 64), ("b", 8), ("c", 4)):
        cluster.node(zone, zone, cpu=cpu)
    cluster.storage_class("anywhere")
    cluster.storage_class("zonal", "b", "c")
    cluster.storage_class("static", provisioner=STATIC)
    cluster.storage_class("empty", provisioner=STATIC)
    spare = cluster.volume("spare", "static", "c")
    names = ("anywhere", "zonal", "static", "empty")
    volumes = {name: cluster.unbound_claim(name, storageClassName=name) for name in names}
    live.load(cluster)
    for name, volume in volumes.items():
        cluster.app(name, [None], kind=None, volumes=[volume])
    model = Model(cluster)
    live.load([each for each in cluster.objects if each["kind"] == "Pod"])

    def selected(name):
        claim = live.get(cluster.find("PersistentVolumeClaim", name))
        return claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")

    for name, node in (("anywhere", "a"), ("zonal", "b")):
        assert (
            {wait_until(lambda name=name: selected(name))} == model.landing(f"{name}-0") == {node}
        )
    assert wait_until(lambda: live.get(spare)["spec"].get("claimRef"))["name"] == "static"
    assert model.feasible("static-0") == {"c"}
    (reason,) = model.funnel("empty-0")
    wait_until(lambda: f"3 {reason}" in str(live.pod("empty-0")["status"]), what=reason)
