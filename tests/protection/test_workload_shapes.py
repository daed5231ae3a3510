"""Workloads as their charts deploy them, each the one pod between a waiting job and a node."""

import pytest

from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster, container
from tests.solver.planning import codes, plan_of, routes

V2 = {"apiVersion": "rebalance/v2"}
SHM = {"name": "shm", "emptyDir": {"medium": "Memory"}}
CACHE, DATA = ({"name": name, "emptyDir": {}} for name in ("cache", "data"))
PATHS = {"shm": "/dev/shm", "cache": "/root/.cache", "data": "/var/lib/postgresql/data"}
HOST_PATH = {"name": "models", "hostPath": {"path": "/models", "type": "Directory"}}
ISTIO = [{"name": name, "emptyDir": {}} for name in ("workload-socket", "istio-data")]
MOVED = [("app-0", "large", "small-0")]


def in_the_way(replicas, kind="Deployment", volumes=(), modes=(), read_only=False, **keys):
    cluster = Cluster()
    nodes = [cluster.node("large", gpu=8)]
    nodes += [cluster.node(f"full-{index}", gpu=1) for index in range(1, replicas)]
    cluster.node("small-0", gpu=1)
    volumes = list(volumes)
    if modes:
        volumes.append(cluster.zonal_claim("weights", "a", modes=modes))
        volumes[-1]["persistentVolumeClaim"]["readOnly"] = read_only
    names = (each["name"] for each in volumes)
    mounts = [{"name": name, "mountPath": PATHS[name]} for name in names if name in PATHS]
    keys.setdefault("containers", [container(gpu=1, volumeMounts=mounts)])
    cluster.app("app", nodes, kind=kind, volumes=volumes, **keys)
    if kind == "StatefulSet" and replicas > 1:
        cluster.pdb("app", replicas, 1)
    cluster.app("train", [None], gpu=8, kind="Job")
    return cluster


SHAPES = {
    "replicated server with shared memory and a cache": ((3, "Deployment", [SHM, CACHE]), None),
    "stateful set with a mesh sidecar": ((3, "StatefulSet", [SHM, *ISTIO]), None),
    "weights on a many-node claim": ((3, "Deployment", [], ["ReadWriteMany"]), None),
    "weights on a read-only claim": ((3, "Deployment", [], ["ReadOnlyMany"]), None),
    "a disk mounted read-only": (
        (3, "Deployment", [], ["ReadWriteOnce", "ReadOnlyMany"], True),
        None,
    ),
    "a disk mounted to write": (
        (1, "Deployment", [], ["ReadWriteOnce", "ReadOnlyMany"]),
        "persistent_volume_claim",
    ),
    "private claim": ((1, "StatefulSet", [], ["ReadWriteOnce"]), "persistent_volume_claim"),
    "model cache on the host": ((3, "Deployment", [HOST_PATH]), "local_storage"),
    "database in an emptyDir": ((3, "Deployment", [DATA]), "local_storage"),
    "only webhook": ((1,), "only_replica"),
    "only server with shared memory": ((1, "Deployment", [SHM]), "only_replica"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_defaults_move_what_loses_nothing_and_keep_the_rest(shape):
    arguments, code = SHAPES[shape]
    plan = plan_of(in_the_way(*arguments), goals={"pending": {}}, **V2)
    assert (routes(plan), codes(plan)) == (([], {"shop/train-0": code}) if code else (MOVED, {}))


def test_an_only_replica_stays_whatever_its_pdb_allows_and_goes_if_it_consents():
    cluster = in_the_way(1)
    cluster.pdb("app", 1, 1)
    assert codes(plan_of(cluster, **V2), "pending") == {"shop/train-0": "only_replica"}
    assert routes(plan_of(in_the_way(1, annotations={"rebalance/evict": "true"}), **V2)) == MOVED


def test_the_last_ready_pod_is_an_only_replica():
    cluster = in_the_way(2)
    cluster.find("Pod", "app-1")["status"]["conditions"] = []
    plan = plan_of(cluster, protect={"degraded": False}, **V2)
    assert codes(plan, "pending") == {"shop/train-0": "only_replica"}


def test_a_blocker_names_the_narrowest_change_that_would_free_the_pod():
    def remedy(cluster):
        return plan_of(cluster, apiVersion="rebalance/v1").blockers[0].remedy

    assert 'safe-to-evict-local-volumes: "shm"' in remedy(in_the_way(3, volumes=[SHM]))
    assert "to exclusive" in remedy(in_the_way(3, modes=["ReadWriteMany"]))


def test_a_bare_command_keeps_an_only_replica_and_names_the_outage_if_it_is_allowed(tmp_path):
    source = ("plan", "--snapshot", in_the_way(1).write(tmp_path / "cluster.json"))
    assert rebalance(*source, "-o", "json").json()["moves"] == []
    allowed = rebalance(*source, "--allow", "onlyReplica").stdout
    assert "Down until a replacement is Ready: shop/app" in allowed


@pytest.mark.parametrize(
    ("pdb", "protect", "moves"),
    [(False, {}, []), (True, {}, []), (False, {"onlyReplica": False}, MOVED)],
)
def test_an_only_replica_goes_down_for_an_idle_slot_only_with_leave(pdb, protect, moves):
    cluster = in_the_way(1)
    cluster.objects = [o for o in cluster.objects if "train" not in o["metadata"]["name"]]
    if pdb:
        cluster.pdb("app", 1, 1)
    goals = {"gpuFragmentation": {"shapes": [{"requests": {"nvidia.com/gpu": 8}}]}}
    assert routes(plan_of(cluster, goals=goals, protect=protect, **V2)) == moves


@pytest.mark.parametrize("nodes", [2, 60])
def test_an_only_replica_loses_ties_however_many_there_are(nodes):
    cluster = Cluster()
    for index in range(nodes - 1):
        cluster.app(f"alone-{index}", [cluster.node(f"gpu-{index:02}", gpu=2)], gpu=1)
    others = [cluster.node(f"z-full-{index}", gpu=1) for index in range(2)]
    cluster.app("web", [cluster.node("z-gpu", gpu=2), *others], gpu=1)
    cluster.app("train", [None], gpu=2)
    plan = plan_of(cluster, goals={"pending": {}})
    assert [(move.pod, move.outage) for move in plan.moves] == [("shop/web-0", False)]


@pytest.mark.parametrize("label", [{"ray.io/node-type": "head"}, {"spark-role": "driver"}])
def test_the_pod_that_holds_a_jobs_state_stays_although_its_owner_is_trusted(label):
    def plan(labels):
        cluster = in_the_way(1, kind=None, labels=labels)
        owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "ray", "controller": True}
        cluster.find("Pod", "app-0")["metadata"]["ownerReferences"] = [owner]
        return plan_of(cluster, goals={"pending": {}}, owners=["RayCluster.ray.io"])

    assert codes(plan(label)) == {"shop/train-0": "gang_member"}
    assert routes(plan({})) == MOVED
