"""A fragmented cluster made of the nodes and pod sizes of Alibaba's cluster-trace-gpu-v2023."""

import csv
import random
from collections import defaultdict
from itertools import islice

import numpy as np

from tests.harness.devices import API, DeviceCluster, claim_for, gpu, wanting
from tests.harness.objects import GPU, Cluster

JOB = (64.2, 257, 8)  # cores, GiB and GPUs: one of the trace's commonest eight-GPU sizes
JOBS = 60
BUDGETS = ("--max-evictions", "100", "--max-per-node", "10", "--max-per-namespace", "100")
_FILES = ("openb_node_list_gpu_node.csv", "openb_pod_list_default.csv")


def fragmented(folder, seed, size=None, jobs=JOBS):
    """Filled as the default scheduler would fill it, and then a quarter of the pods finish.

    A pod that shares a GPU in the trace takes a whole one. One workload in twenty may not move.
    """
    rng = random.Random(seed)
    nodes, tasks = (_rows(folder / name) for name in _FILES)
    nodes = rng.sample(nodes, size) if size else nodes
    sizes = np.array([_size(node, "gpu") for node in nodes])
    free, homes = sizes.copy(), defaultdict(list)
    for task in rng.choices([_size(task, "num_gpu") for task in tasks], k=6 * len(nodes)):
        left = free - task
        emptiness = np.where((left >= 0).all(axis=1), (left[:, :2] / sizes[:, :2]).sum(axis=1), -1)
        if emptiness[best := int(emptiness.argmax())] >= 0:
            free[best] = left[best]
            homes[task] += [nodes[best]["sn"]] * (rng.random() > 0.25)

    cluster = Cluster()
    for index, (node, (cores, memory, gpus)) in enumerate(zip(nodes, sizes.tolist(), strict=True)):
        labels = {"nvidia.com/gpu.product": node["model"]}
        cluster.node(node["sn"], "abc"[index % 3], cores, memory, int(gpus), labels)
    for index, (task, replicas) in enumerate(_workloads(homes, rng)):
        name, namespace = f"serve-{index}", f"team-{index % 8}"
        cluster.app(name, replicas, *task, namespace)
        cluster.pdb(name, len(replicas), int(rng.random() >= 0.05), namespace)
    for index in range(jobs):
        cluster.app(f"train-{index}", [None], *JOB, "training")
    return cluster


def with_claims(cluster):
    """The same cluster, with each GPU a DRA device. It takes over the objects."""
    made, unused, counts = DeviceCluster(), {}, {}
    for obj in cluster.objects:
        made.objects.append(obj)
        meta = obj["metadata"]
        if obj["kind"] == "Node":
            obj["status"]["capacity"].pop(GPU, None)
            count = int(obj["status"]["allocatable"].pop(GPU, 0))
            unused[meta["name"]] = iter(range(count))
            made.publish(meta["name"], {"devices": [gpu(index) for index in range(count)]})
        elif obj["kind"] == "ReplicaSet":
            counts[meta["name"]] = count = _claim_instead(
                obj["spec"]["template"]["spec"], meta["name"]
            )
            spec = {"spec": {"devices": claim_for(wanting(count))}}
            if count:
                made.add(API, "ResourceClaimTemplate", meta["name"], meta["namespace"], spec=spec)
        elif obj["kind"] == "Pod" and (count := counts[app := meta["labels"]["app"]]):
            _claim_instead(obj["spec"], app, count)
            node = obj["spec"].get("nodeName")
            held = list(islice(unused[node], count)) if node else ()
            made.claim_of(obj, claim_for(wanting(count)), held)
    return made


def _claim_instead(spec, template, count=0):
    resources = spec["containers"][0]["resources"]
    resources.pop("limits", None)
    if count := int(resources["requests"].pop(GPU, count)):
        resources["claims"] = [{"name": "gpu"}]
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": template}]
    return count


def _workloads(homes, rng):
    for task, nodes in homes.items():
        rng.shuffle(nodes)
        while nodes:
            yield task, [nodes.pop() for _ in range(min(len(nodes), rng.randint(1, 8)))]


def _rows(path):
    if not path.is_file():
        raise SystemExit(
            f"{path}: no such file; --trace names the folder with {' and '.join(_FILES)}"
        )
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _size(row, gpus):
    return int(row["cpu_milli"]) / 1000, int(row["memory_mib"]) / 1024, int(row[gpus])
