"""Manifests for `-f`: which pods each kind makes, what is passed over, and what is refused."""

import json

import pytest

from rebalance.model.errors import InputError
from rebalance.snapshot.manifests import from_document, read_manifests
from rebalance.snapshot.submitted.own_objects import own_objects
from tests.harness.objects import Cluster, tolerating
from tests.harness.submitted import pods, replicated_job, role, runtime, submitted, train_job

GPU = "nvidia.com/gpu"
SPEC = {"containers": [{"name": "main", "resources": {"limits": {GPU: 2}}}]}
TEMPLATE = {"metadata": {"labels": {"app": "train"}, "creationTimestamp": None}, "spec": SPEC}


def read(tmp_path, *objects):
    path = tmp_path / "manifest.yaml"
    path.write_text("---\n" + "\n---\n".join(map(json.dumps, objects)))
    return read_manifests(path)


def sizes(manifest, *others):
    """For each pod set, its count of pods and the GPUs of each."""
    return [
        (each.count, int(each.template.spec.containers[0].resources.limits.get(GPU, 0)))
        for each in pod_sets(manifest, *others)
    ]


def pod_sets(manifest, *others):
    return manifest.pod_sets_with(own_objects(each.document for each in others).training_runtimes)


def made(kind, spec):
    return {"kind": kind, "metadata": {"name": "train", "namespace": "ml"}, "spec": spec}


@pytest.mark.parametrize(
    ("kind", "spec", "replicas"),
    [
        ("Pod", SPEC, 1),
        ("Deployment", {"replicas": 3, "template": TEMPLATE}, 3),
        ("Job", {"parallelism": 4, "template": TEMPLATE}, 4),
        ("Job", {"parallelism": 4, "completions": 2, "template": TEMPLATE}, 2),
        ("CronJob", {"jobTemplate": {"spec": {"parallelism": 2, "template": TEMPLATE}}}, 2),
    ],
)
def test_a_pod_or_any_workload_is_read_beside_other_objects(tmp_path, kind, spec, replicas):
    (manifest,) = read(tmp_path, made("Service", {"ports": []}), made(kind, spec))
    assert (manifest.key, sizes(manifest)) == ("ml/train", [(replicas, 2)])


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        ({"limits": {GPU: 0.5}}, "is 0.5, and must be a whole number"),
        ({"requests": {GPU: 1}, "limits": {GPU: 2}}, "which must be equal"),
        ({"requests": {GPU: 1}}, "has a request but no limit"),
        ({"requests": {"cpu": 2}, "limits": {"cpu": "500m"}}, "above its limit"),
        ({"limits": {"gpu": 1}}, "needs a domain"),
    ],
)
def test_what_the_api_server_would_reject_is_rejected(tmp_path, resources, cause):
    pod = made("Pod", {"containers": [{"name": "main", "resources": resources}]})
    with pytest.raises(InputError, match=f"manifest.yaml: Pod train: .*container main: .*{cause}"):
        read(tmp_path, pod)


def test_a_manifest_must_have_a_workload_and_may_have_several(tmp_path):
    with pytest.raises(InputError, match="has no Pod"):
        read(tmp_path, made("Service", {}))
    both = read(tmp_path, made("Pod", SPEC), made("Job", {"template": TEMPLATE}))
    assert [each.kind for each in both] == ["Pod", "Job"]


RAY = {
    "headGroupSpec": {"template": pods()},
    "workerGroupSpecs": [
        role(2, 4, numOfHosts=3),
        role(0, 2, minReplicas=1),
        role(9, 1, maxReplicas=5),
        role(7, 8, suspend=True),
    ],
}
RAY_PODS = [(1, 0), (6, 4), (1, 2), (5, 1)]
TRAINING = submitted(
    "PyTorchJob", pytorchReplicaSpecs={"Master": {"template": pods(1)}, "Worker": role(3, 8)}
)
CUSTOM = {
    "PyTorchJob": (TRAINING, [(1, 1), (3, 8)]),
    "MPIJob": (
        submitted(
            "MPIJob", mpiReplicaSpecs={"Launcher": {"template": pods()}, "Worker": role(2, 4)}
        ),
        [(1, 0), (2, 4)],
    ),
    "JobSet": (
        submitted(
            "JobSet",
            replicatedJobs=[
                replicated_job("driver", pods()),
                replicated_job("workers", pods(8), 3, parallelism=4, completions=2),
            ],
        ),
        [(1, 0), (6, 8)],
    ),
    "LeaderWorkerSet": (
        submitted(
            "LeaderWorkerSet",
            replicas=2,
            leaderWorkerTemplate={"size": 4, "leaderTemplate": pods(1), "workerTemplate": pods(8)},
        ),
        [(2, 1), (6, 8)],
    ),
    "LeaderWorkerSet of one template": (
        submitted("LeaderWorkerSet", leaderWorkerTemplate={"workerTemplate": pods(8)}),
        [(1, 8)],
    ),
    "RayCluster": (submitted("RayCluster", **RAY), RAY_PODS),
    "RayService": (submitted("RayService", rayClusterConfig=RAY), RAY_PODS),
    "RayJob": (submitted("RayJob", rayClusterSpec=RAY), [*RAY_PODS, (1, 0)]),
    "RayJob on a running cluster": (submitted("RayJob", clusterSelector={"a": "b"}), [(1, 0)]),
    "Volcano Job": (submitted("Job", tasks=[role(1), role(4, 2)]), [(1, 0), (4, 2)]),
    "AppWrapper": (
        submitted(
            "AppWrapper", "workload.codeflare.dev/v1beta2", components=[{"template": TRAINING}]
        ),
        [(1, 1), (3, 8)],
    ),
    "replicas of one template": (submitted("Fleet", "example.com/v1", **role(3, 2)), [(3, 2)]),
}


@pytest.mark.parametrize("kind", CUSTOM)
def test_a_custom_workload_is_read_and_a_plan_keeps_its_pods(tmp_path, kind):
    written, expected = CUSTOM[kind]
    (manifest,) = read(tmp_path, written)
    assert (manifest.key, sizes(manifest)) == ("shop/train", expected)
    assert from_document(json.loads(json.dumps(manifest.document))).pod_sets == manifest.pod_sets


def test_a_manifest_in_a_plan_of_an_earlier_release_is_read():
    assert sizes(from_document(made("CronJob", {"template": TEMPLATE, "replicas": 3}))) == [(3, 2)]


def test_rays_head_has_the_containers_that_kuberay_adds(tmp_path):
    cluster = RAY | {"enableInTreeAutoscaling": True}
    (job,) = read(
        tmp_path, submitted("RayJob", rayClusterSpec=cluster, submissionMode="SidecarMode")
    )
    names = [each.name for each in job.pod_sets[0].template.spec.containers]
    assert (names, sizes(job)) == (["main", "ray-job-submitter", "autoscaler"], RAY_PODS)


@pytest.mark.parametrize(("spec", "name"), [({}, "volcano"), ({"schedulerName": "own"}, "own")])
def test_a_volcano_jobs_pods_get_its_scheduler_and_priority(tmp_path, spec, name):
    (job,) = read(tmp_path, submitted("Job", tasks=[role(1)], priorityClassName="high", **spec))
    pod = job.pod_sets[0].template.spec
    assert (pod.scheduler_name, pod.priority_class_name) == (name, "high")


LOADING = replicated_job("dataset", pods(), 5, "dataset-initializer")
LAUNCHER = replicated_job("launcher", pods(name="node"), step="trainer")
NODES = replicated_job("node", pods(name="node"))


@pytest.mark.parametrize(
    ("its_runtime", "expected"),
    [
        (runtime(numNodes=2), [(4, 8)]),
        (runtime(LOADING, LAUNCHER), [(1, 0), (4, 8)]),
        (runtime(NODES, LAUNCHER, mpi={"runLauncherAsNode": True}), [(3, 8), (1, 8)]),
        (runtime(NODES, LAUNCHER, mpi={}), [(4, 0), (1, 8)]),
    ],
)
def test_a_train_job_sizes_the_jobs_of_its_runtime(tmp_path, its_runtime, expected):
    assert sizes(*read(tmp_path, train_job(4, 8), its_runtime)) == expected


def test_a_train_job_takes_its_size_from_the_runtime_of_its_kind_and_namespace(tmp_path):
    job = submitted("TrainJob", runtimeRef={"name": "torch", "kind": "TrainingRuntime"})
    others = runtime(numNodes=2), runtime(namespace="lab", numNodes=3)
    assert sizes(*read(tmp_path, job, *others, runtime(namespace="shop", numNodes=5))) == [(5, 0)]
    with pytest.raises(InputError, match="yaml: TrainJob train: its TrainingRuntime torch is nei"):
        sizes(*read(tmp_path, job, *others))


PATCH = {"nodeSelector": {"pool": "big"}, "tolerations": [tolerating("big")]}
PATCHED = {"template": {"spec": {"replicatedJobs": [replicated_job("node", {"spec": PATCH})]}}}
TARGET = {"targetJobs": [{"name": "node"}]}


@pytest.mark.parametrize(
    "spec",
    [
        {"runtimePatches": [{"trainingRuntimeSpec": PATCHED}]},
        {"podTemplateOverrides": [TARGET | {"spec": PATCH}]},
        {"podSpecOverrides": [TARGET | PATCH]},
    ],
)
def test_a_train_job_patches_the_job_that_it_names(tmp_path, spec):
    node = replicated_job("node", pods(name="node", nodeSelector={"os": "linux"}), step="trainer")
    found = read(tmp_path, train_job(2, 8, **spec), runtime(LOADING, node))
    loading, training = (each.template.spec for each in pod_sets(*found))
    assert (loading.node_selector, training.node_selector) == ({}, {"os": "linux", "pool": "big"})
    assert ([each.key for each in training.tolerations], sizes(*found)[1]) == (["big"], (2, 8))


@pytest.mark.parametrize(
    "other",
    [
        submitted("SealedSecret", "bitnami.com/v1alpha1", template={"type": "Opaque"}),
        submitted("JobTemplate", "flow.volcano.sh/v1alpha1", **role(2)),
        submitted("Workload", "kueue.x-k8s.io/v1beta2", podSets=[role(2)]),
        submitted("ServiceMonitor", "monitoring.coreos.com/v1", endpoints=[]),
        submitted("HorizontalPodAutoscaler", "autoscaling/v2", minReplicas=2),
        submitted("Ingress", "networking.k8s.io/v1", rules=[]),
    ],
    ids=lambda other: other["kind"],
)
def test_an_object_that_makes_no_pods_is_passed_over(tmp_path, other):
    assert [each.kind for each in read(tmp_path, other, made("Pod", SPEC))] == ["Pod"]


@pytest.mark.parametrize(
    "other",
    [
        submitted("InferenceService", "serving.kserve.io/v1beta1", predictor={"model": {}}),
        submitted("SparkApplication", "sparkoperator.k8s.io/v1beta2", executor={"instances": 2}),
        submitted("Service", "serving.knative.dev/v1", template=pods()),
        submitted("ClusterPolicy", "nvidia.com/v1", driver={"image": "driver"}),
        submitted("Fleet", "example.com/v1", **role(2), head=pods()),
        submitted("Deploymnet", "apps/v1", template=pods()),
    ],
    ids=lambda other: other["kind"],
)
def test_an_object_that_may_make_pods_is_refused_by_name(tmp_path, other):
    with pytest.raises(InputError, match=f"yaml: {other['kind']} train: this kind may make pods"):
        read(tmp_path, made("Pod", SPEC), other)


def of_workers(worker):
    return submitted("PyTorchJob", pytorchReplicaSpecs={"Worker": worker})


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([of_workers(role(-1))], r"PyTorchJob train: Expected `int` >= 0 - at .*replicas"),
        ([of_workers(role("two"))], r"PyTorchJob train: Expected `int.*at .*replicas"),
        ([of_workers({"replicas": 1})], "PyTorchJob train: Worker: its pod has no containers"),
        ([of_workers(role(10**12))], "PyTorchJob train: its 1,000,000,000,000 pods are more"),
        (
            [made("Job", {"parallelism": 10**5, "template": TEMPLATE}), of_workers(role(10**5))],
            "its 200,000",
        ),
        ([submitted("JobSet", replicatedJob=[])], "JobSet train: it asks for no pods"),
        ([submitted("TrainJob")], "TrainJob train: .*runtimeRef"),
        ([made("PriorityClass", {}) | {"value": "high"}], "PriorityClass .*train: .*value"),
        ([made("PytorchJob", {})], "PytorchJob train: .*did you mean PyTorchJob"),
        ([{"spec": SPEC}], "an object has no `kind`"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, objects, words):
    with pytest.raises(InputError, match=f"manifest.yaml: {words}"):
        read(tmp_path, *objects)


def test_an_object_given_twice_counts_once_unless_its_name_is_generated(tmp_path):
    generated = made("Pod", SPEC) | {"metadata": {"generateName": "try-"}}
    found = read(tmp_path, generated, generated, made("Pod", SPEC), made("Pod", SPEC))
    assert [each.name for each in found] == ["try", "try-2", "train"]


def test_a_plan_keeps_no_secret_of_the_file(tmp_path):
    meta = {"annotations": {"token": "hunter2"}}
    template = pods(name="node") | {"metadata": meta}
    template["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    own = Cluster()
    own.add("v1", "PersistentVolumeClaim", "data", "shop", meta)
    found = read(
        tmp_path,
        *own.objects,
        made("StatefulSet", {"template": template, "volumeClaimTemplates": [{"metadata": meta}]}),
        runtime(replicated_job("node", template)),
        train_job(1, 1, podTemplateOverrides=[TARGET | template]),
    )
    assert len(found) == 4
    assert "hunter2" not in json.dumps([each.document for each in found])
