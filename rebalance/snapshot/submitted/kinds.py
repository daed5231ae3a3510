"""The table of the kinds whose pods can be read."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from rebalance.snapshot.submitted import built_in, kubeflow, ray, volcano
from rebalance.snapshot.submitted.job_set import JobSet, job_set
from rebalance.snapshot.submitted.leader_worker_set import LeaderWorkerSet, leader_worker_set
from rebalance.snapshot.submitted.pod_sets import PodSet
from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.specs import WireTemplate


class Reader(NamedTuple):
    wire: type[Wire]
    pod_sets: Callable[[Any, str], Iterable[PodSet]]  # from the wire object and its name


def _of_kubeflow(field_name: str) -> Reader:
    return Reader(kubeflow.TrainingJob, partial(kubeflow.training_job, field_name))


REPLICATED = Reader(built_in.Replicated, built_in.replicated)
_DAEMON_SET = Reader(built_in.Replicated, built_in.daemon_set)

# By kind and API group. Of two kinds with one name, the built-in one comes first.
_READERS = {
    ("Pod", ""): Reader(WireTemplate, built_in.pod),
    ("ReplicationController", ""): REPLICATED,
    ("Deployment", "apps"): REPLICATED,
    ("ReplicaSet", "apps"): REPLICATED,
    ("StatefulSet", "apps"): REPLICATED,
    ("DaemonSet", "apps"): _DAEMON_SET,
    ("Job", "batch"): Reader(built_in.Job, built_in.job),
    ("CronJob", "batch"): Reader(built_in.CronJob, built_in.cron_job),
    ("Rollout", "argoproj.io"): REPLICATED,
    ("DeploymentConfig", "apps.openshift.io"): REPLICATED,
    ("CloneSet", "apps.kruise.io"): REPLICATED,
    ("StatefulSet", "apps.kruise.io"): REPLICATED,
    ("DaemonSet", "apps.kruise.io"): _DAEMON_SET,
    ("Notebook", "kubeflow.org"): REPLICATED,
    ("PyTorchJob", "kubeflow.org"): _of_kubeflow("pytorch_replica_specs"),
    ("TFJob", "kubeflow.org"): _of_kubeflow("tf_replica_specs"),
    ("XGBoostJob", "kubeflow.org"): _of_kubeflow("xgb_replica_specs"),
    ("PaddleJob", "kubeflow.org"): _of_kubeflow("paddle_replica_specs"),
    ("JAXJob", "kubeflow.org"): _of_kubeflow("jax_replica_specs"),
    ("MPIJob", "kubeflow.org"): Reader(kubeflow.TrainingJob, kubeflow.mpi_job),
    ("JobSet", "jobset.x-k8s.io"): Reader(JobSet, job_set),
    ("LeaderWorkerSet", "leaderworkerset.x-k8s.io"): Reader(LeaderWorkerSet, leader_worker_set),
    ("RayCluster", "ray.io"): Reader(ray.RayCluster, ray.ray_cluster),
    ("RayJob", "ray.io"): Reader(ray.RayJob, ray.ray_job),
    ("RayService", "ray.io"): Reader(ray.RayService, ray.ray_service),
    ("Job", "batch.volcano.sh"): Reader(volcano.Job, volcano.job),
    ("CronJob", "batch.volcano.sh"): Reader(volcano.CronJob, volcano.cron_job),
}


def misspelt_kind(kind: str) -> str:
    """The kind that this one differs from only in case, or nothing."""
    names = {name for name, _ in _READERS}
    return next((name for name in names - {kind} if name.lower() == kind.strip().lower()), "")


def find_reader(kind: str, group: str) -> Reader | None:
    """A custom resource's group has a dot. Without one, the kind alone decides."""
    if "." in group:
        return _READERS.get((kind, group))
    return next((reader for (name, _), reader in _READERS.items() if name == kind), None)
