"""The scene in which a gang stands in a waiting pod's way, and the run that should mend it."""

from tests.harness.objects import Cluster

SAVES = {"rebalance/checkpoint": "on-stop"}


def nodes():
    """Only `large` could hold the waiting pod. Each of the others holds one member of two GPUs."""
    cluster = Cluster()
    cluster.namespace("shop")
    cluster.node("large", gpu=4)
    for name in ("small-0", "small-1"):
        cluster.node(name, gpu=2)
    return cluster


def add_waiting_pod(live):
    cluster = Cluster()
    cluster.app("waiter", [None], gpu=4, kind=None)
    live.load(cluster)


def start_run(tool, *flags, suspend=False):
    policy = tool.policy(
        goals={"pending": {}}, jobs={"suspend": suspend}, guards={"readyTimeout": "30s"}
    )
    return tool.start("run", "--execute", "--policy", policy, "-o", "json", *flags)


def run(tool, *flags, suspend=False):
    return start_run(tool, *flags, suspend=suspend).wait().expect(0).json()


def moves(result):
    """By victim: its strategy and node, and the replacement that the run saw, with its node."""
    assert not result["run"]["skipped"]
    return {
        _name(e["pod"]): (e["strategy"], e["source"], _name(e["replacement"]), e["landedOn"])
        for e in result["run"]["evictions"]
    }


def real_moves(strategy, before, after):
    """What `moves` should be for these old pods, and the new ones in the same order."""
    return {
        _placed(old)[0]: (strategy, _placed(old)[1], *_placed(new))
        for old, new in zip(before, after, strict=True)
    }


def _placed(pod):
    return pod["metadata"]["name"], pod["spec"]["nodeName"]


def _name(key):
    return key.partition("/")[2]
