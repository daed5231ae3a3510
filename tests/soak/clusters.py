"""A random small cluster that needs moves, and a random policy for it."""

from dataclasses import dataclass

from tests.execution.clusters import QUICK, add_namesake
from tests.execution.running import COST
from tests.harness.objects import HOST, Cluster, on_nodes, spread, taint, tolerating

GPU_ONLY = taint("gpu")
SPARED = "spared"
ONLY_REPLICAS = "model0", "model1"


@dataclass
class Case:
    cluster: Cluster
    may_be_down: dict  # by app
    bystanders: list  # cordoned and empty nodes, enough for every run to lose four


def random_case(rng):
    cluster, may_be_down = Cluster(), {}
    nodes = [cluster.node(f"{zone}-0", zone, labels={"disk": zone}) for zone in "abc"]
    nodes += [cluster.node(f"{zone}-1", zone) for zone in "abc" if rng.random() < 0.3]
    for index in range(rng.randint(4, 5)):
        app, replicas = f"app{index}", rng.randint(4, 6)
        options = {"namespace": rng.choice(["shop", "team"]), **QUICK}
        if rng.random() < 0.4:
            rule, options["affinity"] = (
                spread(app, HOST, hard=False),
                on_nodes("disk", "a", weight=100),
            )
        else:
            rule = spread(app, hard=rng.random() < 0.5)
        cluster.app(
            app,
            rng.choices(nodes[:2], [4, 1], k=replicas),
            cpu=rng.choice([0.25, 0.5, 1]),
            kind=rng.choice(["ReplicaSet", "Deployment"]),
            topologySpreadConstraints=[rule],
            **options,
        )
        may_be_down[app] = rng.randint(1, 2)
        if may_be_down[app] > 1 or rng.random() < 0.5:
            cluster.pdb(app, replicas, may_be_down[app], options["namespace"])
    for app in ONLY_REPLICAS:  # each must leave the node that is being retired, by a surge
        cluster.app(app, ["retired"], 0.25, kind="Deployment", **QUICK)
    cluster.node("retired", None, taints=[taint("retired")])
    if rng.random() < 0.5:
        add_namesake(cluster, ONLY_REPLICAS[0], nodes[2])
    for pod in (each for each in cluster.objects if each["kind"] == "Pod"):
        if rng.random() < 0.3:
            cost = rng.choice([-5, -5, 5])
            pod["metadata"]["annotations"] = {COST: str(cost)}
    opt_out = {"rebalance/evict": "false"}
    rules = [spread(SPARED)]
    cluster.app(SPARED, [nodes[0]] * 2, annotations=opt_out, topologySpreadConstraints=rules)
    if rng.random() < 0.35:
        _strand_gpus(cluster)
    bystanders = [cluster.node(f"idle-{index}", "a", unschedulable=True) for index in range(16)]
    return Case(cluster, may_be_down, bystanders)


def random_policy(rng, is_drain):
    budgets = {
        name: 20 if is_drain else rng.randint(2, 4) for name in ("total", "perNode", "perNamespace")
    }
    goals = ["pending", "spread", "gpuFragmentation", *["taints"] * rng.randint(0, 1)]
    return {
        "goals": {name: {} for name in goals},
        "budgets": budgets,
        "guards": {"readyTimeout": "5s", "waveSize": rng.randint(1, 3)},
        "surge": rng.choice(["needed", "needed", "always"]),
        "protect": {"onlyReplica": True},
    }


def random_drain(rng, live):
    """One run in four drains a node that has pods, none of which opts out."""
    pods = live.pods()
    kept = {pod["spec"].get("nodeName") for pod in pods if _is_kept(pod)}
    nodes = sorted({pod["spec"].get("nodeName") for pod in pods} - kept - {None})
    return (rng.choice(nodes),) if nodes and rng.random() < 0.25 else ()


def _is_kept(pod):
    return pod["metadata"].get("labels", {}).get("app") in (SPARED, "namesake", None)


def _strand_gpus(cluster):
    options = {"tolerations": [tolerating("gpu")], **QUICK}
    for index in range(2):
        node = cluster.node(f"gpu-{index}", None, gpu=4, taints=[GPU_ONLY])
        cluster.app(f"serve{index}", [node] * 2, 2, 8, 1, **options)
    cluster.app("train", [None], 16, 64, 4, **options)
