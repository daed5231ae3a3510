"""Kubeflow Trainer's runtimes, which hold the JobSet of every TrainJob that names them."""

import msgspec
from msgspec import field

from rebalance.model.training import TrainingRuntime
from rebalance.snapshot.annotations import only_read
from rebalance.snapshot.kind import Kind, by_key
from rebalance.snapshot.submitted.job_set import JobSet
from rebalance.snapshot.submitted.pod_sets import Count
from rebalance.snapshot.wire.base import Object, Shared, Wire

GROUP = "trainer.kubeflow.org"


class Mpi(Wire):
    run_launcher_as_node: bool = False


class MlPolicy(Wire):
    num_nodes: Count = 1
    mpi: Mpi | None = None


class RuntimeSpec(Wire):
    ml_policy: MlPolicy | None = None
    template: JobSet = field(default_factory=JobSet)


class WireRuntime(Object):
    spec: RuntimeSpec = field(default_factory=RuntimeSpec)


def trim(job_set: JobSet) -> None:
    """Drops the annotations and the mount paths, which no rule reads and which may be secret."""
    claims = [each for policy in job_set.spec.volume_claim_policies for each in policy.templates]
    for claim in claims:
        claim.metadata.annotations = only_read(claim.metadata.annotations)
    for job in job_set.spec.replicated_jobs:
        pod = job.template.spec.template
        pod.metadata.annotations = only_read(pod.metadata.annotations)
        for container in pod.spec.containers + pod.spec.init_containers:
            for mount in container.volume_mounts:
                mount.mount_path = ""


def _runtime(wire: WireRuntime, _: Shared) -> TrainingRuntime:
    trim(wire.spec.template)
    spec = msgspec.json.encode(wire.spec)
    return TrainingRuntime(wire.metadata.namespace, wire.metadata.name, spec)


def _kind(kind: str, *, namespaced: bool) -> Kind:
    return Kind(
        kind, GROUP, f"{kind.lower()}s", WireRuntime, _runtime, "training_runtimes", by_key,
        namespaced, optional=True, dispensable=True, versions=("v1alpha1",),
    )  # fmt: skip


RUNTIME_KINDS = (
    _kind("TrainingRuntime", namespaced=True),
    _kind("ClusterTrainingRuntime", namespaced=False),
)
