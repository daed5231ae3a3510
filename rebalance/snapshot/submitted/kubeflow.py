"""Kubeflow's PyTorchJob and MPIJob, and the jobs for other frameworks that have their shape."""

from collections.abc import Iterator

from msgspec import field

from rebalance.snapshot.submitted.pod_sets import Count, PodSet, Submitted, labelled
from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.specs import WireTemplate


class ReplicaSpec(Wire):
    template: WireTemplate = field(default_factory=WireTemplate)
    replicas: Count | None = None


class TrainingSpec(Wire):
    pytorch_replica_specs: dict[str, ReplicaSpec] = {}
    tf_replica_specs: dict[str, ReplicaSpec] = {}
    xgb_replica_specs: dict[str, ReplicaSpec] = {}
    paddle_replica_specs: dict[str, ReplicaSpec] = {}
    jax_replica_specs: dict[str, ReplicaSpec] = {}
    mpi_replica_specs: dict[str, ReplicaSpec] = {}


class TrainingJob(Submitted):
    spec: TrainingSpec = field(default_factory=TrainingSpec)


def training_job(field_name: str, wire: TrainingJob, name: str) -> Iterator[PodSet]:
    """`field_name` is the one of TrainingSpec that this kind uses."""
    for role, each in getattr(wire.spec, field_name).items():
        yield _pod_set(name, role, each, "replica-type", 1)


def mpi_job(wire: TrainingJob, name: str) -> Iterator[PodSet]:
    for role, each in wire.spec.mpi_replica_specs.items():
        yield _pod_set(name, role, each, "job-role", int(role == "Launcher"))


def _pod_set(job: str, role: str, spec: ReplicaSpec, role_label: str, default: int) -> PodSet:
    labels = {
        "training.kubeflow.org/job-name": job,
        f"training.kubeflow.org/{role_label}": role.lower(),
    }
    count = default if spec.replicas is None else spec.replicas
    return PodSet(labelled(spec.template, labels), count, role)
