"""Seeded clusters of a small GPU platform, on which pods wait for many different reasons."""

import random

from tests.harness.jobs import FRAGILE, SURVIVES, Training
from tests.harness.objects import taint

_DATA = [{"name": "kv", "emptyDir": {}}]


def platform(seed):
    rng = random.Random(seed)
    cluster = Training(**{f"n-{n}": 8 for n in range(rng.randint(3, 5))})
    free = {obj["metadata"]["name"]: 8 for obj in cluster.objects if obj["kind"] == "Node"}
    cluster.node("private", gpu=16, taints=[taint("team")])

    def places(count, gpus):
        nodes = []
        for _ in range(count):
            if roomy := [node for node in free if free[node] >= gpus]:
                nodes.append(max(roomy, key=lambda node: (free[node], rng.random())))
                free[nodes[-1]] -= gpus
        return nodes

    for number in range(rng.randint(3, 6)):
        _add_running(cluster, f"w{number}", rng, places)
    for number in range(rng.randint(1, 2)):
        _add_waiting(cluster, f"waits{number}", rng, places)
    return cluster


def _add_running(cluster, name, rng, places):
    gpus = rng.choice([1, 1, 2])
    match rng.choice(["replicas", "only", "data", "bare", "job", "job", "ring", "full"]):
        case "replicas":
            cluster.app(name, places(2, gpus), gpu=gpus, kind="Deployment")
        case "only":
            cluster.app(name, places(1, gpus), gpu=gpus, kind="Deployment")
        case "data":
            cluster.app(name, places(2, gpus), gpu=gpus, volumes=_DATA)
        case "bare":
            cluster.app(name, places(1, gpus), gpu=gpus, kind=None)
        case "job":
            terms, saves = rng.choice([SURVIVES, SURVIVES, FRAGILE]), rng.choice(["", "5m"])
            cluster.train(name, places(1, gpus), gpus, checkpoint=saves, terms=terms)
        case "ring":
            cluster.train(name, places(2, gpus), gpus, checkpoint="")
        case "full":
            cluster.train(name, places(1, 8), 8, checkpoint="")


def _add_waiting(cluster, name, rng, places):
    match rng.choice(["large", "large", "gang", "half", "tainted", "tainted", "huge", "small"]):
        case "large":
            cluster.waits(name)
        case "gang":
            cluster.waits(name, pods=2)
        case "half":
            cluster.train(name, [*places(1, 8), None], 8, checkpoint="")
        case "tainted":
            cluster.waits(name, gpu=16)
        case "huge":
            cluster.waits(name, gpu=32)
        case "small":
            cluster.app(name, [None] * 3, gpu=4, kind="Deployment")
