"""A TrainJob: its runtime's JobSet, with the TrainJob's size, resources and patches."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import field

from rebalance.model.training import TrainingRuntimes
from rebalance.snapshot.submitted.built_in import JobSpec
from rebalance.snapshot.submitted.job_set import (
    JobSet,
    JobSetSpec,
    JobTemplate,
    ReplicatedJob,
    job_set,
)
from rebalance.snapshot.submitted.pod_sets import Count, PodSet, Submitted, labelled
from rebalance.snapshot.submitted.training_runtimes import GROUP, MlPolicy, RuntimeSpec, trim
from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.specs import Named, Requirements, Spec, WireTemplate

_STEP = f"{GROUP}/trainjob-ancestor-step"
_NODE = "node"  # the name of the container that trains, and of the Job of MPI's workers
_MERGED_BY_NAME = {
    *("replicatedJobs", "containers", "initContainers", "volumes", "volumeMounts"),
    "schedulingGates",
}


class RuntimeRef(Wire):
    name: str
    kind: Literal["ClusterTrainingRuntime", "TrainingRuntime"] = "ClusterTrainingRuntime"


class Trainer(Wire):
    image: str = ""
    num_nodes: Count | None = None
    resources_per_node: Requirements = field(default_factory=Requirements)


class RuntimePatch(Wire):
    training_runtime_spec: RuntimeSpec = field(default_factory=RuntimeSpec)


class TemplateOverride(WireTemplate):
    target_jobs: tuple[Named, ...] = ()


class SpecOverride(Spec):
    target_jobs: tuple[Named, ...] = ()


class TrainJobSpec(Wire):
    runtime_ref: RuntimeRef
    trainer: Trainer = field(default_factory=Trainer)
    runtime_patches: tuple[RuntimePatch, ...] = ()
    # Earlier releases of Trainer have one of these in place of the patches.
    pod_template_overrides: tuple[TemplateOverride, ...] = ()
    pod_spec_overrides: tuple[SpecOverride, ...] = ()


class TrainJob(Submitted, kw_only=True):
    spec: TrainJobSpec


def as_patched(spec: TrainJobSpec) -> TrainJobSpec:
    """The spec with its overrides as patches, and with only what is read of those."""
    overrides = [
        (o.target_jobs, WireTemplate(o.metadata, o.spec)) for o in spec.pod_template_overrides
    ]
    overrides += [(o.target_jobs, WireTemplate(spec=o)) for o in spec.pod_spec_overrides]
    patches = list(spec.runtime_patches)
    for targets, template in overrides:
        job = JobTemplate(spec=JobSpec(template))
        jobs = JobSetSpec(tuple(ReplicatedJob(each.name, template=job) for each in targets))
        patches.append(RuntimePatch(RuntimeSpec(template=JobSet(spec=jobs))))
    for patch in patches:
        trim(patch.training_runtime_spec.template)
    return TrainJobSpec(spec.runtime_ref, spec.trainer, tuple(patches))


def train_job(
    spec: TrainJobSpec, namespace: str, name: str, runtimes: TrainingRuntimes
) -> Iterator[PodSet]:
    """Raises ValueError if the runtime is not among these."""
    wanted = spec.runtime_ref
    found = runtimes.get(f"{namespace if wanted.kind == 'TrainingRuntime' else ''}/{wanted.name}")
    if found is None:
        raise ValueError(
            f"its {wanted.kind} {wanted.name} is neither in the file nor in the cluster; "
            "add it to the file"
        )
    data = msgspec.json.decode(found.spec)
    for patch in spec.runtime_patches:
        data = _merged(data, msgspec.json.decode(msgspec.json.encode(patch.training_runtime_spec)))
    runtime = msgspec.convert(data, RuntimeSpec)
    for job in runtime.template.spec.replicated_jobs:
        _configure(job, runtime.ml_policy, spec.trainer)
        job.template.spec.template = labelled(
            job.template.spec.template, runtime.template.metadata.labels
        )
    return job_set(runtime.template, name)


def _configure(job: ReplicatedJob, policy: MlPolicy | None, trainer: Trainer) -> None:
    step, mpi = job.template.metadata.labels.get(_STEP), policy.mpi if policy else None
    trains, launcher_is_node = step == "trainer", bool(mpi and mpi.run_launcher_as_node)
    count = policy.num_nodes if policy and trains else None
    if trainer.num_nodes is not None and (job.name == _NODE if mpi else trains):
        count = max(trainer.num_nodes - 1, 1) if launcher_is_node else trainer.num_nodes
    spec = job.template.spec
    spec.parallelism, spec.completions = spec.parallelism if count is None else count, None
    if step:
        job.replicas = 1
    for container in (each for each in spec.template.spec.containers if each.name == _NODE):
        if trains:
            container.image = trainer.image or container.image
        if trains or (launcher_is_node and job.name == _NODE):
            own, given = container.resources, trainer.resources_per_node
            container.resources = Requirements(
                own.requests | given.requests, own.limits | given.limits
            )


def _merged(base: Any, patch: Any, key: str = "") -> Any:
    """A strategic merge, for the fields that a TrainJob may patch."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {name: _merged(base.get(name), each, name) for name, each in patch.items()}
    if key not in _MERGED_BY_NAME or not base:
        return patch
    by_name = {each.get("name"): each for each in base}
    for each in patch:
        by_name[each.get("name")] = _merged(by_name.get(each.get("name")), each)
    return list(by_name.values())
