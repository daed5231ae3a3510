"""Volcano's Job and CronJob. All their tasks count, whatever `minAvailable` says."""

from collections.abc import Iterator

from msgspec import field

from rebalance.snapshot.submitted.pod_sets import (
    Count,
    PodSet,
    Submitted,
    labelled,
    mounting,
    with_spec,
)
from rebalance.snapshot.wire.base import Metadata, Wire
from rebalance.snapshot.wire.specs import WireTemplate
from rebalance.snapshot.wire.volumes import VolumeClaimSpec, WireClaim


class Task(Wire):
    name: str = ""
    replicas: Count = 0
    template: WireTemplate = field(default_factory=WireTemplate)


class JobVolume(Wire):
    volume_claim_name: str = ""
    volume_claim: VolumeClaimSpec | None = None


class JobSpec(Wire):
    tasks: tuple[Task, ...] = ()
    scheduler_name: str = ""
    priority_class_name: str = ""
    volumes: tuple[JobVolume, ...] = ()


class Job(Submitted):
    spec: JobSpec = field(default_factory=JobSpec)


class CronJobSpec(Wire):
    job_template: Job = field(default_factory=Job)


class CronJob(Submitted):
    spec: CronJobSpec = field(default_factory=CronJobSpec)


def job(wire: Job, name: str) -> Iterator[PodSet]:
    spec = wire.spec
    names = [each.volume_claim_name or f"{name}-pvc-{n}" for n, each in enumerate(spec.volumes)]
    claims = tuple(
        WireClaim(Metadata(claim), each.volume_claim)
        for claim, each in zip(names, spec.volumes, strict=True)
        if each.volume_claim
    )
    for task in spec.tasks:
        own = task.template.spec
        template = with_spec(
            labelled(
                task.template, {"volcano.sh/job-name": name, "volcano.sh/task-spec": task.name}
            ),
            scheduler_name=own.scheduler_name or spec.scheduler_name or "volcano",
            priority_class_name=own.priority_class_name or spec.priority_class_name,
        )
        yield PodSet(mounting(template, names), task.replicas, task.name, shared_claims=claims)


def cron_job(wire: CronJob, name: str) -> Iterator[PodSet]:
    return job(wire.spec.job_template, name)
