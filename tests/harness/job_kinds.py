"""Small CRDs for the operators' kinds of job, and one job of each as its owner would write it."""

from tests.harness.objects import Cluster, container

VERSIONS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "PyTorchJob": "kubeflow.org/v1",
    "MPIJob": "kubeflow.org/v2beta1",
    "RayJob": "ray.io/v1",
    "RayCluster": "ray.io/v1",
    "Workload": "kueue.x-k8s.io/v1beta2",
}
NAME = "train"
ROLE = "harness/role"  # a pod label: `lead`, `worker`, or a RayJob's `submitter`


def definitions(*kinds):
    """They accept any field, and default the one that suspends as their projects' schemas do."""
    made = Cluster()
    for kind in kinds:
        group, version = VERSIONS[kind].split("/")
        fields = {"suspend": {"type": "boolean", "default": False}}
        if group == "kubeflow.org":
            fields = {"runPolicy": _open(fields)}
        elif kind == "Workload":
            fields = {"active": {"type": "boolean", "default": True}}
        elif kind != "TrainJob":
            fields = {}
        served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
        served["schema"] = {"openAPIV3Schema": _open({"spec": _open(fields)})}
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [served]}
        name = f"{names['plural']}.{group}"
        made.add("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
    return made.objects


def template(role):
    meta = {"labels": {"app": NAME, ROLE: role}}
    containers = [container(gpu=2 if role == "worker" else 0)]
    return {"metadata": meta, "spec": {"containers": containers, "restartPolicy": "Never"}}


def job(kind):
    """It saves when it is stopped, and has one leading pod and two workers of two GPUs."""
    lead = {"replicas": 1, "template": template("lead")}
    workers = {"replicas": 2, "template": template("worker")}
    groups = {
        "headGroupSpec": {"template": lead["template"]},
        "workerGroupSpecs": [workers | {"groupName": "gpu"}],
    }
    spec = {
        "PyTorchJob": {"pytorchReplicaSpecs": {"Master": lead, "Worker": workers}},
        "MPIJob": {"mpiReplicaSpecs": {"Launcher": lead, "Worker": workers}},
        "RayJob": {"shutdownAfterJobFinishes": True, "rayClusterSpec": groups},
        "TrainJob": {"runtimeRef": {"name": "mpi"}, "trainer": {"numNodes": 2}},
    }[kind]
    meta = {"name": NAME, "namespace": "shop", "annotations": {"rebalance/checkpoint": "on-stop"}}
    return {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": meta, "spec": spec}


def _open(properties):
    return {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
        "properties": properties,
    }
