"""A seeded cluster of ordinary services, and the shapes of it that are hard to plan for."""

import json
import random
from dataclasses import dataclass

from tests.harness.objects import (
    Cluster,
    avoiding,
    container,
    running,
    spread,
    unschedulable,
)

PODS_A_NODE = 30
CORES = 64
_ENVIRONMENT = [{"name": f"OPTION_{n}", "value": f"setting-{n}-" * 4} for n in range(20)]


@dataclass(frozen=True)
class Shape:
    """One service in ten is missing from one of the three zones."""

    name: str
    nodes: int = 5000
    budget: int = 100
    apart: float = 1 / 3  # the share of services with anti-affinity
    workloads_a_node: int = 1
    waiting_a_node: int = 0
    fullness: float | None = None  # the share of each node's cores that are requested


def hard_shapes(nodes):
    return [
        Shape("every pod with anti-affinity", nodes, apart=1),
        Shape(f"{4 * nodes:,} workloads", nodes, workloads_a_node=4),
        Shape(f"{nodes:,} waiting pods", nodes, waiting_a_node=1),
        Shape("a budget of 1,000", nodes, budget=1000),
        Shape("98% full", nodes, fullness=0.98),
    ]


def write(shape, path, seed):
    """As kubectl would print it, an object at a time."""
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "kind": "List", "items": [')
        for index, item in enumerate(objects(shape, seed)):
            file.write(("," if index else "") + json.dumps(item))
        file.write("]}")


def objects(shape, seed):
    rng = random.Random(seed)
    zones = {
        zone: [f"{zone}-{n}" for n in range(i, shape.nodes, 3)] for i, zone in enumerate("abc")
    }
    used = {node: 0.0 for nodes in zones.values() for node in nodes}
    services = shape.nodes * shape.workloads_a_node
    for index in range(services):
        replicas = (index + 1) * PODS_A_NODE * shape.nodes // services
        replicas -= index * PODS_A_NODE * shape.nodes // services
        homes = "abc" if index % 10 else "ab"
        shares = [len(range(i, replicas, len(homes))) for i in range(len(homes))]
        nodes = [
            n
            for zone, many in zip(homes, shares, strict=True)
            for n in rng.sample(zones[zone], many)
        ]
        cores = rng.choice([0.1, 0.25, 0.5, 1, 2])
        for node in nodes:
            used[node] += cores + 0.1
        rules = {"topologySpreadConstraints": [spread(f"svc-{index}", hard=index % 20 < 10)]}
        if rng.random() < shape.apart:
            rules["affinity"] = avoiding(f"svc-{index}")
        yield from _service(f"svc-{index}", f"team-{index % 50}", nodes, cores, rules)
    for index in range(shape.nodes * shape.waiting_a_node // 10):
        cores = rng.choice([58, 60, 62, 63])  # nearly a whole node
        yield from _service(f"batch-{index}", f"team-{index % 50}", [None] * 10, cores, {})

    cluster = Cluster()
    for index in range(min(50, services)):
        cluster.namespace(f"team-{index}")
    for node, cores in used.items():
        size = round(max(cores, 1) / shape.fullness, 3) if shape.fullness else CORES
        cluster.node(node, node[0], size, 256)
    yield from cluster.objects


def _service(name, namespace, nodes, cores, rules):
    """One pod is built in full and the rest are stamped from it, as building is slow."""
    cluster, replicas = Cluster(), len(nodes)
    containers = [container("main", cores, 1, env=_ENVIRONMENT), container("proxy", 0.1, 0.125)]
    (first,) = cluster.app(name, [None], namespace=namespace, containers=containers, **rules)
    owner = cluster.find("ReplicaSet", name)
    owner["spec"]["replicas"] = replicas
    del owner["status"]
    yield owner
    yield cluster.pdb(name, replicas, 3, namespace)
    for index, node in enumerate(nodes):
        identity = {"name": f"{name}-{index}", "uid": f"{first['metadata']['uid']}-{index}"}
        yield first | {
            "metadata": first["metadata"] | identity,
            "spec": first["spec"] | ({"nodeName": node} if node else {}),
            "status": running() if node else unschedulable(),
        }
