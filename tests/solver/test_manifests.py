"""Room for pods that do not exist yet: `plan -f`."""

import json

import pytest

from tests.cli.invoking import rebalance
from tests.harness.devices import API, DeviceCluster, claim_for, wanting
from tests.harness.objects import GPU, LONG_AGO, NOW, ZONE, Cluster, joining, taint
from tests.harness.submitted import pods, replicated_job, role, runtime, submitted, train_job
from tests.solver.planning import pool


def job(name, gpu, **spec):
    return Cluster().controller("Job", name, 1, gpu=gpu, **spec)


@pytest.fixture
def planning(tmp_path):
    def plan(cluster, *items, status=0):
        manifest, saved = tmp_path / "manifest.json", tmp_path / "plan.json"
        manifest.write_text(json.dumps({"kind": "List", "items": items}))
        snapshot = "--snapshot", cluster.write(tmp_path / "cluster.json")
        done = rebalance("plan", "-f", manifest, *snapshot, "--out", saved).expect(status)
        if status:
            return done.stderr
        rebalance("check", saved, *snapshot).expect(0)
        return json.loads(saved.read_text())

    return plan


def held(plan):
    return [each["node"] for each in plan.get("holds") or ()]


def test_a_small_pod_that_comes_first_is_kept_off_the_room_of_a_large_one(planning):
    plan = planning(pool(2, 1), job("small", 1), job("large", 4))
    assert ([move["source"] for move in plan["moves"]], held(plan)) == (["gpu-1"], ["gpu-1"])


def test_no_room_is_made_that_the_first_pod_would_spoil(planning):
    small = job("small", 1, tolerations=[{"operator": "Exists"}])  # no fence repels it
    plan = planning(pool(2, 1), small, job("large", 4))
    assert (plan["moves"], held(plan)) == ([], [])


def test_a_large_pod_that_joins_a_running_one_still_has_the_first_choice(planning):
    cluster = pool(0, 2, zone="a")
    plan = planning(cluster, job("large", 4, affinity=joining("serve", ZONE)), job("small", 1))
    assert (plan["moves"], plan["blockers"], held(plan)) == ([], [], ["gpu-0"])


def test_room_that_is_coming_is_reserved_and_not_made(planning):
    cluster = pool(1, 1)
    (ghost,) = cluster.app("ghost", [cluster.node("held", gpu=4)], gpu=4, kind=None)
    ghost["metadata"]["deletionTimestamp"] = NOW
    plan = planning(cluster, job("large", 4))
    assert (plan["moves"], held(plan)) == ([], ["held"])


def test_pods_may_need_each_other(planning):
    worker = job("worker", 1, affinity=joining("server", ZONE))
    cluster = pool(1, 1, zone="a")
    plan = planning(cluster, worker, job("server", 0))
    assert (plan["moves"], plan["blockers"], bool(held(plan))) == ([], [], True)


@pytest.mark.parametrize(("claim", "nodes"), [("data-db-0", ["gpu-0"]), ("other", [])])
def test_a_stateful_sets_pod_gets_room_where_its_claim_is(planning, claim, nodes):
    cluster = pool(2, 1, 1, zone="b")
    cluster.find("Node", "gpu-0")["metadata"]["labels"][ZONE] = "a"
    cluster.zonal_claim(claim, "a")
    manifest = Cluster().controller("StatefulSet", "db", 1, gpu=4)
    manifest["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    plan = planning(cluster, manifest)
    assert held(plan) == nodes
    assert [each["code"] for each in plan["blockers"]] == ["volume_unpredictable"] * (not nodes)


def test_pods_that_cannot_be_read_are_not_left_out_in_silence(planning):
    served = submitted("InferenceService", "serving.kserve.io/v1beta1", "model", predictor={})
    said = planning(pool(1, 1), job("board", 0), served, status=2)
    assert "InferenceService model: this kind may make pods" in said


def outcome(plan):
    return len(plan["moves"]), [each["code"] for each in plan["blockers"]]


def test_room_is_made_for_every_role_of_a_job(planning):
    training = submitted(
        "PyTorchJob", pytorchReplicaSpecs={"Master": role(1, 4), "Worker": role(1, 4)}
    )
    plan = planning(pool(1, 1, 1), training)
    assert (outcome(plan), len(held(plan))) == ((2, []), 2)


def test_a_train_jobs_runtime_is_in_the_file_or_else_in_the_cluster(planning):
    cluster = pool(1, 1, 1)
    said = planning(cluster, train_job(2, 4), status=2)
    assert "manifest.json: TrainJob train: its ClusterTrainingRuntime torch is neither" in said
    cluster.objects.append(runtime())
    assert outcome(planning(cluster, train_job(2, 4))) == (2, [])
    single = runtime(replicated_job("other", pods(4)))
    assert outcome(planning(cluster, train_job(2, 4), single)) == (1, [])


def test_no_room_is_made_for_groups_that_want_a_domain_each(planning):
    meta = {"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": ZONE}}
    exclusive = submitted("JobSet", meta=meta, replicatedJobs=[replicated_job("a", pods(4))])
    assert outcome(planning(pool(1, 1), exclusive)) == (0, ["unmodelled_plugin"])


def daemon_set(gpu, **spec):
    return Cluster().controller("DaemonSet", "agent", 1, gpu=gpu, **spec)


def test_a_daemon_set_gets_room_on_the_one_node_of_many_that_lacks_it(planning):
    cluster = pool(4, *[1] * 99)
    cluster.node("closed", taints=[taint("other")])
    plan = planning(cluster, daemon_set(1))
    assert ([move["source"] for move in plan["moves"]], held(plan)) == (["gpu-0"], ["gpu-0"])


def test_no_pod_is_moved_onto_the_room_that_a_daemon_set_needs(planning):
    plan = planning(pool(4, 3, 3), daemon_set(1))
    assert (outcome(plan), plan["advice"]) == ((0, ["short_of_capacity"]), [])


def test_a_replacement_is_steered_to_the_node_that_keeps_room_for_a_daemon_set(planning):
    (move,) = planning(pool(4, 3, 3, 2, 3), daemon_set(1))["moves"]
    assert (move["source"], move["landingSet"]) == ("gpu-0", ["gpu-3"])


def test_the_nodes_that_are_too_small_for_a_daemon_set_are_named(planning):
    cluster = pool(1, 1)
    cluster.node("plain", "b", unschedulable=True)
    (blocker,) = planning(cluster, daemon_set(1))["blockers"]
    assert (blocker["code"], blocker["message"][-7:]) == ("short_of_capacity", ": plain")
    assert outcome(planning(cluster, daemon_set(1, nodeSelector={ZONE: "a"}))) == (0, [])


def test_the_files_own_priority_class_counts(planning):
    cluster, own = pool(1, 1), Cluster()
    cluster.priority_class("other", 1)
    own.priority_class("nightly", 0)
    nightly = job("train", 4, priorityClassName="nightly")
    assert outcome(planning(cluster, nightly)) == (0, ["not_admitted"])
    assert outcome(planning(cluster, nightly, *own.objects)) == (1, [])


def two_zones():
    """Room is cheaper in zone a."""
    cluster = pool(1, 2)
    cluster.find("Node", "gpu-1")["metadata"]["labels"][ZONE] = "b"
    return cluster


def test_the_files_own_claim_gets_room_where_its_class_makes_volumes(planning):
    own = Cluster()
    own.storage_class("fast", "b")
    volume = own.unbound_claim("out", storageClassName="fast")
    plan = planning(two_zones(), job("train", 4, volumes=[volume]), *own.objects)
    assert (outcome(plan), held(plan)) == ((2, []), ["gpu-1"])


TEMPLATES = [{"metadata": {"name": "data"}}]
MOUNTING = pods(4)
MOUNTING["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
FROM_TEMPLATES = {
    "StatefulSet": submitted(
        "StatefulSet", "apps/v1", **role(1, 4), volumeClaimTemplates=TEMPLATES
    ),
    "LeaderWorkerSet": submitted(
        "LeaderWorkerSet",
        leaderWorkerTemplate={"workerTemplate": pods(4), "volumeClaimTemplates": TEMPLATES},
    ),
    "JobSet": submitted(
        "JobSet",
        replicatedJobs=[replicated_job("a", MOUNTING)],
        volumeClaimPolicies=[{"templates": TEMPLATES}],
    ),
    "Volcano Job": submitted(
        "Job", tasks=[role(1, 4)], schedulerName="default-scheduler", volumes=[{"volumeClaim": {}}]
    ),
    "ephemeral": job("train", 4, volumes=[{"name": "d", "ephemeral": {"volumeClaimTemplate": {}}}]),
}


@pytest.mark.parametrize("kind", FROM_TEMPLATES)
def test_a_claim_from_a_template_gets_the_newest_default_class(planning, kind):
    cluster = two_zones()
    cluster.storage_class("earlier", "a", default=True)
    cluster.storage_class("later", "b", default=True)["metadata"]["creationTimestamp"] = NOW
    assert held(planning(cluster, FROM_TEMPLATES[kind])) == ["gpu-1"]


def test_new_volumes_count_against_a_nodes_limit(planning):
    cluster = pool(0)
    cluster.app("web", ["gpu-0"])
    cluster.storage_class("standard", default=True)
    drivers = [{"name": "disk.example.com", "allocatable": {"count": 2}}]
    cluster.add("storage.k8s.io/v1", "CSINode", "gpu-0", spec={"drivers": drivers})

    def reserved(replicas):
        spec = role(replicas) | {"volumeClaimTemplates": TEMPLATES}
        return held(planning(cluster, submitted("StatefulSet", "apps/v1", **spec)))

    assert (reserved(2), reserved(3)) == (["gpu-0"], [])


@pytest.mark.parametrize("in_file", [True, False])
def test_pods_share_an_unbound_claim_only_if_its_class_is_seen_to_have_no_zones(planning, in_file):
    cluster, own = pool(1, 1, 1), Cluster()
    cluster.storage_class("files")
    volume = (own if in_file else cluster).unbound_claim(
        "out", modes=["ReadWriteMany"], storageClassName="files"
    )
    items = job("one", 4, volumes=[volume]), job("two", 4, volumes=[volume]), *own.objects
    assert outcome(planning(cluster, *items)) == (0, ["volume_unpredictable"])
    cluster.volume("earlier", "files", phase="Bound")
    assert outcome(planning(cluster, *items)) == (2, [])


@pytest.mark.parametrize(
    ("kind", "replicas", "expected"),
    [
        ("ResourceClaimTemplate", 1, (1, [])),
        ("ResourceClaim", 1, (1, [])),
        ("ResourceClaim", 2, (0, ["device_claim"])),
    ],
)
def test_the_files_own_device_claim_counts_unless_pods_share_it(planning, kind, replicas, expected):
    cluster, own = DeviceCluster(), Cluster()
    for name in "ab":
        cluster.gpu_node(name, 2)
    cluster.claiming("serve", claim_for(wanting()), ("a", [0]), ("b", [0]))
    spec = {"devices": claim_for(wanting(2))}
    own.add(API, kind, "pair", "shop", spec=spec if kind == "ResourceClaim" else {"spec": spec})
    entry = {"name": "gpu", f"r{kind[1:]}Name": "pair"}
    training = Cluster().controller("Job", "train", replicas, resourceClaims=[entry])
    assert outcome(planning(cluster, training, *own.objects)) == expected


@pytest.mark.parametrize(
    ("evidence", "moves"), [("injected", 1), ("in the template", 0), ("no longer injected", 0)]
)
def test_a_gpu_toleration_counts_if_the_clusters_pods_show_it_injected(planning, evidence, moves):
    cluster = pool(1, 1, taints=[taint(GPU)])
    tolerations = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    for name in ("serve-0", "serve-1"):
        pod = cluster.find("Pod", name)
        pod["spec"]["tolerations"], pod["metadata"]["creationTimestamp"] = tolerations, LONG_AGO
    if evidence == "in the template":
        cluster.find("ReplicaSet", "serve")["spec"]["template"]["spec"]["tolerations"] = tolerations
    if evidence == "no longer injected":
        cluster.app("late", [None], gpu=1)[0]["metadata"]["creationTimestamp"] = NOW
    assert len(planning(cluster, job("train", 4))["moves"]) == moves
