"""A cluster that uses most of what a snapshot has, under names that are easy to search for."""

import json

from tests.harness.objects import (
    GPU,
    HOST,
    Cluster,
    avoiding,
    container,
    on_nodes,
    spread,
    taint,
    tolerating,
)

PRIVATE_WORDS = (
    *("osprey", "walrus", "quince", "zircon", "ledger", "mango", "tundra", "fjord", "yonder"),
    *("hunter2", "initech", "123456789012", "kestrel", "vip"),
)


def varied():
    """Has a skewed workload, a StatefulSet, and a GPU job that waits for one node to be cleared."""
    cluster = Cluster()
    for index, zone in enumerate(["tundra", "tundra", "fjord", "fjord"]):
        labels = {"initech.com/tier": "mango", "initech.com/size": str(9000 + index * 1000)}
        cluster.node(f"osprey-{index + 8}", zone=zone, labels=labels)
    for index in range(3):
        cluster.node(f"kestrel-{index}", zone="tundra", gpu=4, taints=[taint("initech.com/gpu")])
        cluster.app(
            f"yonder-{index}",
            [f"kestrel-{index}"],
            gpu=1,
            namespace="walrus-b",
            tolerations=[tolerating("initech.com/gpu")],
        )
    cluster.priority_class("vip", 100)
    cluster.app(
        "yonder",
        [None],
        gpu=4,
        namespace="walrus",
        tolerations=[tolerating("initech.com/gpu")],
        priorityClassName="vip",
        priority=100,
    )
    main = container(
        "zircon",
        image="123456789012.registry.initech.com/quince:v7",
        env=[{"name": "PASSWORD", "value": "hunter2"}],
        command=["serve", "--token=hunter2"],
    )
    cluster.app(
        "quince",
        ["osprey-8", "osprey-8", "osprey-9", "osprey-9"],
        namespace="walrus",
        kind="Deployment",
        annotations={"kubectl.kubernetes.io/last-applied-configuration": "hunter2"},
        containers=[main],
        topologySpreadConstraints=[spread("quince")],
        affinity=avoiding("quince", weight=10),
    )
    cluster.pdb("quince", 4, 2, namespace="walrus")
    cluster.app(
        "ledger",
        ["osprey-10", "osprey-11"],
        namespace="walrus",
        kind="StatefulSet",
        claim_zones=["fjord", "fjord"],
        affinity=on_nodes(HOST, "osprey-10", "osprey-11"),
    )
    cluster.add("v1", "Service", "quince", "walrus", spec={"selector": {"app": "quince"}})
    hard = {"requests.cpu": "100", f"requests.{GPU}": "8"}
    status = {"hard": hard, "used": {"requests.cpu": "7", f"requests.{GPU}": "4"}}
    cluster.add("v1", "ResourceQuota", "mango", "walrus", spec={"hard": hard}, status=status)
    return cluster


def objects_of(cluster):
    """A copy in which no two objects share a part."""
    return json.loads(json.dumps(cluster.as_list()["items"]))


def content_of(snapshot):
    """What was decoded, without what was concluded about the dump."""
    concluded = ("from_dump", "missing_kinds", "assumptions", "partial", "gangs", "kueue")
    return {name: value for name, value in vars(snapshot).items() if name not in concluded}


def write_list(path, objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path
