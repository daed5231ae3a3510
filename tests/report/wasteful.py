"""A cluster that wastes GPUs in every way, with a different number for each."""

from rebalance.policy.schema import Gpus, Policy
from tests.harness.objects import GPU, Cluster

PRODUCT = f"{GPU}.product"
PRICED = Policy(gpus=Gpus(hourly_prices={"H100": 2.5}))


def wasteful():
    """Its 56 H100s: 29 used, of which 24 idle; 8 unavailable; 6 unusable; 13 scattered.

    A gang waits for 8 of those 13. Two more GPUs are 8 time slices, of which 7 are free.
    """
    cluster, h100 = Cluster(), {"gpu": 8, "labels": {PRODUCT: "H100"}}
    nodes = [cluster.node(f"h100-{index}", **h100) for index in range(6)]
    cluster.node("cordoned", unschedulable=True, **h100)
    gang = {"training.kubeflow.org/job-name": "sft"}
    cluster.app("sft", [*nodes[:3], None], gpu=8, cpu=8, labels=gang)
    cluster.app("greedy", nodes[3:4] * 2, gpu=1, cpu=16, kind=None)
    cluster.app("notebook", [nodes[4], nodes[4], nodes[5]], gpu=1, kind=None)
    shared = cluster.node("l4", gpu=8, labels={PRODUCT: "L4-SHARED", f"{GPU}.replicas": "4"})
    cluster.app("embed", [shared], gpu=1)
    return cluster


def without_nodes(cluster):
    """The cluster as a partial dump has it."""
    cluster.objects = [each for each in cluster.objects if each["kind"] != "Node"]
    return cluster
