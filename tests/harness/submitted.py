"""Builds the custom workloads that people submit, as they write them: with no status."""

from tests.harness.objects import container

TRAINER = "trainer.kubeflow.org/v1alpha1"
_VERSIONS = {
    "PyTorchJob": "kubeflow.org/v1",
    "MPIJob": "kubeflow.org/v2beta1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "RayCluster": "ray.io/v1",
    "RayJob": "ray.io/v1",
    "RayService": "ray.io/v1",
    "Job": "batch.volcano.sh/v1alpha1",
    "TrainJob": TRAINER,
}


def submitted(kind, version="", name="train", meta=None, **spec):
    metadata = {"name": name, "namespace": "shop", **(meta or {})}
    return {
        "apiVersion": version or _VERSIONS[kind],
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }


def pods(gpu=0, name="main", **spec):
    """A pod template."""
    return {"spec": {"containers": [container(name, gpu=gpu)], **spec}}


def role(replicas, gpu=0, **fields):
    return {"replicas": replicas, "template": pods(gpu), **fields}


def replicated_job(name, template, replicas=1, step="", **spec):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": step} if step else {}
    job = {"metadata": {"labels": labels}, "spec": {"template": template, **spec}}
    return {"name": name, "replicas": replicas, "template": job}


def runtime(*jobs, name="torch", namespace="", **policy):
    """A ClusterTrainingRuntime, or with a namespace a TrainingRuntime."""
    jobs = jobs or [replicated_job("node", pods(name="node"), step="trainer")]
    return {
        "apiVersion": TRAINER,
        "kind": "TrainingRuntime" if namespace else "ClusterTrainingRuntime",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(jobs)}}},
    }


def train_job(nodes, gpu, **spec):
    asked = {"nvidia.com/gpu": str(gpu)}
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": asked}}
    return submitted("TrainJob", **{"runtimeRef": {"name": "torch"}, "trainer": trainer} | spec)
