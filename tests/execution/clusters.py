"""Small clusters that need moves."""

from tests.harness.objects import (
    HOST,
    Cluster,
    address_of,
    on_nodes,
    owned_by,
    selecting,
    spread,
    taint,
)

QUICK = {"terminationGracePeriodSeconds": 1}


def skewed(*apps, replicas=3, pdb=None, **options):
    """Each app has all its pods in zone a, of three. Two thirds of them should move."""
    cluster = Cluster()
    for zone in "abc":
        cluster.node(zone, zone)
    for app in apps or ["web"]:
        rule = [spread(app)]
        cluster.app(app, ["a"] * replicas, topologySpreadConstraints=rule, **QUICK | options)
        if pdb:
            cluster.pdb(app, replicas, pdb)
    return cluster


def pulled_back(*apps, **options):
    """Two of each app's three pods should leave `fast`, and would return to it without a fence."""
    cluster = Cluster()
    cluster.node("fast", cpu=128, memory=512, labels={"disk": "nvme"})
    for name in ("slow-0", "slow-1"):
        cluster.app(f"resident-{name}", [cluster.node(name)], 20, 80, kind=None)
    for app in apps or ["web"]:
        cluster.app(
            app,
            ["fast"] * 3,
            topologySpreadConstraints=[spread(app, HOST, hard=False)],
            affinity=on_nodes("disk", "nvme", weight=100),
            **QUICK,
            **options,
        )
    return cluster


def stranded():
    """Three pods must leave one node before the four-GPU pod can start."""
    cluster = Cluster()
    for index in range(4):
        node = cluster.node(f"gpu-{index}", gpu=4)
        for slot in range(3):
            cluster.app(f"serve-{index}-{slot}", [node], 2, 8, 1, **QUICK)
    cluster.app("train", [None], 16, 64, 4)
    return cluster


def served(*, protected=True, **options):
    """The only pod of `model`, behind a Service, keeps `train` from `big`. It fits on `small`."""
    cluster = Cluster()
    big, _ = cluster.node("big", gpu=4), cluster.node("small", gpu=2)
    (pod,) = cluster.app("model", [big], gpu=1, kind="Deployment", **QUICK | options)
    pod["status"] |= address_of(pod)
    spec = {"selector": {"app": "model"}, "ports": [{"port": 80}]}
    cluster.add("v1", "Service", "model", "shop", spec=spec)
    if protected:
        pdb = cluster.pdb("model", 1, 0)
        pdb["spec"] = {"selector": selecting("model"), "minAvailable": 1}
    cluster.app("train", [None], gpu=4)
    return cluster


def two_ways(*apps, **options):
    """Each app must leave `retired`. A stock scheduler picks `empty`, and one that packs `full`."""
    cluster = Cluster()
    cluster.node("retired", taints=[taint("retired")])
    for name, cores in {"empty": 0, "half": 12, "full": 24}.items():
        cluster.node(name)
        if cores:
            cluster.app(f"resident-{name}", [name], cores, 4 * cores, kind=None)
    for app in apps:
        cluster.app(app, ["retired"], 1, 4, **QUICK | options)
    return cluster


def add_namesake(cluster, name, node):
    """A StatefulSet that has a Deployment's name, other labels, and the one pod NAME-1."""
    other = Cluster()
    _, pod = other.app("namesake", [node] * 2, cpu=0.1, kind="StatefulSet", **QUICK)
    owner = other.find("StatefulSet", "namesake")
    owner["metadata"] |= {"name": name, "uid": f"namesake-of-{name}"}
    owner["spec"] |= {"replicas": 1, "ordinals": {"start": 1}}
    pod["metadata"] |= {"name": f"{name}-1", "ownerReferences": owned_by(owner)}
    pod["metadata"]["labels"] |= {"statefulset.kubernetes.io/pod-name": f"{name}-1"}
    cluster.objects += [owner, pod]


def add_own_pod(cluster, node, cpu=2, deadline=None, **spec):
    """The pod of a run in a Job, as the chart makes it."""
    owner = {"activeDeadlineSeconds": deadline} if deadline else {}
    marks = {"annotations": {"rebalance/evict": "false"}, "owner": owner}
    return cluster.app("run", [node], cpu, namespace="ops", kind="Job", **marks, **spec)[0]


def beside_own_pod(train_cpu=31, **options):
    """`train` fits on `near` only without both `serve-0` and the run's own pod, `run-0`."""
    cluster = Cluster()
    near, far = cluster.node("near", gpu=4), cluster.node("far", gpu=4)
    cluster.app("fixed", [far], gpu=1, kind=None)
    cluster.app("serve", [near, far], gpu=1, **QUICK)
    add_own_pod(cluster, near, **options)
    if train_cpu:
        cluster.app("train", [None], train_cpu, gpu=4)
    return cluster
