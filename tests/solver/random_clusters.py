"""Small seeded clusters that mix every core goal with PDBs, surges, Kueue and DRA."""

import random

from tests.harness.devices import DeviceCluster, claim_for, gpu, wanting
from tests.harness.kueue_objects import MODEL, Queued
from tests.harness.objects import HOST, ZONE, avoiding, on_nodes, spread


class _Mixed(Queued, DeviceCluster):
    pass


def mixed_cluster(seed):
    rng, cluster = random.Random(seed), _Mixed()
    free = {}
    for index in range(rng.randint(4, 8)):
        gpus, zone = rng.choice([0, 2, 4, 4, 8]), rng.choice("abc")
        labels = {MODEL: "a100"} if gpus else {}
        free[cluster.node(f"n{index}", zone, cpu=16, gpu=gpus, labels=labels)] = [16, gpus]
    for index in range(rng.randint(3, 7)):
        _add_service(rng, cluster, f"app{index}", free)
    for index in range(rng.randint(0, 2)):
        gpus = rng.choice([2, 4, 8])
        if rng.random() < 0.4:
            cluster.job(f"train{index}", gpus)  # Kueue has given it quota, and it has no pod yet
        else:
            cluster.app(f"train{index}", [None], rng.choice([4, 12]), 1, gpus)
    if rng.random() < 0.3:
        _add_device_pool(rng, cluster)
    return cluster


def surge_of(seed):
    return ("never", "needed", "always")[seed % 3]


def _add_service(rng, cluster, name, free):
    cpu, gpus = rng.choice([1, 2, 4]), rng.choice([0, 0, 1, 1, 2])
    (rules, apart), nodes = _rules(rng, name), []
    for _ in range(rng.randint(1, 5)):
        fitting = [
            node
            for node, room in free.items()
            if room[0] >= cpu and room[1] >= gpus and not (apart and node in nodes)
        ]
        if fitting:
            nodes.append(rng.choice(fitting if gpus else fitting[:3]))
            free[nodes[-1]] = [free[nodes[-1]][0] - cpu, free[nodes[-1]][1] - gpus]
    if nodes:
        kind = rng.choice(["ReplicaSet", "Deployment", "Deployment", "StatefulSet"])
        cluster.app(name, nodes, cpu, 1, gpus, kind=kind, **rules)
        if rng.random() < 0.4:
            spec = cluster.pdb(name, len(nodes), rng.choice([0, 1]))["spec"]
            spec["minAvailable"] = len(nodes) - spec.pop("maxUnavailable")


def _add_device_pool(rng, cluster):
    """Nodes of four GPUs that are claimed through DRA, and a pod that waits for all of one's."""
    places = []
    for name in ("d0", "d1", "d2"):
        cluster.publish(
            cluster.node(name, rng.choice("abc"), cpu=4), {"devices": [*map(gpu, range(4))]}
        )
        places += [(name, (device,)) for device in rng.sample(range(4), rng.randint(1, 2))]
    cluster.claiming("claims", claim_for(wanting()), *places)
    cluster.claiming("wants", claim_for(wanting(4)))


def _rules(rng, name):
    rules, apart = {}, rng.random() < 0.15
    keys = rng.choice([(), (ZONE,), (ZONE,), (HOST,), (ZONE, HOST)])
    rules["topologySpreadConstraints"] = [spread(name, key, rng.random() < 0.5) for key in keys]
    if apart:
        rules["affinity"] = avoiding(name)
    elif rng.random() < 0.2:
        rules["affinity"] = on_nodes(ZONE, rng.choice("abc"), weight=100)
    return rules, apart
