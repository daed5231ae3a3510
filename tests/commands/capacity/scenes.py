"""The clusters and the readers that the tests of `capacity` share."""

from tests.harness.objects import Cluster, running, taint

POOL = "karpenter.sh/nodepool"


def zones(each=1, cpu=8):
    cluster = Cluster()
    return cluster, [cluster.node(f"{z}{n}", z, cpu=cpu) for n in range(each) for z in "abc"]


def failure(found, name, pool=None):
    rows = [each for each in found["failures"] if each["name"] == name]
    return next(each for each in rows if pool in (None, each["pool"]))


def ends(pods):
    return pods["least"], pods["most"]


def words(text):
    return " ".join(text.split())


def with_dead_node(cluster):
    """Two pods of 4 cores are on a node that has just died."""
    cluster.node("dead", cpu=8, ready=False, taints=[taint("node.kubernetes.io/unreachable")])
    for pod in cluster.app("api", ["dead"] * 2, cpu=4):
        pod["status"] = running(ready=False)


def scattered_gpus():
    """Six whole-node pods wait, and three evictions would empty three of the four nodes."""
    cluster = Cluster()
    cluster.app("serve", [cluster.node(f"gpu-{n}", gpu=8) for n in range(4)], gpu=1)
    cluster.app("train", [None] * 6, gpu=8)
    return cluster
