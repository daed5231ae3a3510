"""Small seeded clusters that mix every core goal."""

import random

from tests.harness.objects import HOST, ZONE, Cluster, avoiding, on_nodes, spread


def mixed_cluster(seed):
    rng, cluster = random.Random(seed), Cluster()
    free = {}
    for index in range(rng.randint(4, 8)):
        gpus = rng.choice([0, 2, 4, 4, 8])
        free[cluster.node(f"n{index}", rng.choice("abc"), cpu=16, gpu=gpus)] = [16, gpus]
    for index in range(rng.randint(3, 7)):
        name, cpu, gpu = f"app{index}", rng.choice([1, 2, 4]), rng.choice([0, 0, 1, 1, 2])
        rules, apart = _rules(rng, name)
        nodes = []
        for _ in range(rng.randint(1, 5)):
            fitting = [
                node
                for node, (cpus, gpus) in free.items()
                if cpus >= cpu and gpus >= gpu and not (apart and node in nodes)
            ]
            if fitting:
                nodes.append(rng.choice(fitting if gpu else fitting[:3]))
                free[nodes[-1]] = [free[nodes[-1]][0] - cpu, free[nodes[-1]][1] - gpu]
        if nodes:
            kind = rng.choice(["ReplicaSet", "Deployment", "StatefulSet"])
            cluster.app(name, nodes, cpu, 1, gpu, kind=kind, **rules)
    for index in range(rng.randint(0, 2)):
        cluster.app(f"train{index}", [None], rng.choice([4, 12]), 1, rng.choice([2, 4, 8]))
    return cluster


def _rules(rng, name):
    rules, apart = {}, rng.random() < 0.15
    keys = rng.choice([(), (ZONE,), (ZONE,), (HOST,), (ZONE, HOST)])
    rules["topologySpreadConstraints"] = [spread(name, key, rng.random() < 0.5) for key in keys]
    if apart:
        rules["affinity"] = avoiding(name)
    elif rng.random() < 0.2:
        rules["affinity"] = on_nodes(ZONE, rng.choice("abc"), weight=100)
    return rules, apart
