"""The workloads of Kubernetes itself, and the custom ones that have the same shape."""

from collections.abc import Iterator

from msgspec import field

from rebalance.snapshot.submitted.pod_sets import Count, PodSet, Submitted, labelled
from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.specs import WireTemplate
from rebalance.snapshot.wire.volumes import WireClaim


class Ordinals(Wire):
    start: Count = 0


class ReplicatedSpec(Wire):
    template: WireTemplate = field(default_factory=WireTemplate)
    replicas: Count = 1
    volume_claim_templates: tuple[WireClaim, ...] = ()
    ordinals: Ordinals = field(default_factory=Ordinals)


class Replicated(Submitted):
    spec: ReplicatedSpec = field(default_factory=ReplicatedSpec)


class JobSpec(Wire):
    template: WireTemplate = field(default_factory=WireTemplate)
    parallelism: Count | None = None
    completions: Count | None = None

    @property
    def at_once(self) -> int:
        parallelism = 1 if self.parallelism is None else self.parallelism
        return min(parallelism, self.completions or parallelism)


class Job(Submitted):
    spec: JobSpec = field(default_factory=JobSpec)


class CronJobSpec(Wire):
    job_template: Job = field(default_factory=Job)


class CronJob(Submitted):
    spec: CronJobSpec = field(default_factory=CronJobSpec)


def pod(wire: WireTemplate, _: str) -> Iterator[PodSet]:
    yield PodSet(wire)


def replicated(wire: Replicated, _: str) -> Iterator[PodSet]:
    """A workload that is scaled to zero counts as one pod, as someone else will scale it."""
    spec, count = wire.spec, max(1, wire.spec.replicas)
    claims, first = spec.volume_claim_templates, spec.ordinals.start
    ordinals = ((first, first + count),) if claims else ()
    yield PodSet(spec.template, count, claim_templates=claims, ordinals=ordinals)


def daemon_set(wire: Replicated, _: str) -> Iterator[PodSet]:
    yield PodSet(wire.spec.template, on_every_node=True)


def job(wire: Job, name: str) -> Iterator[PodSet]:
    labels = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), name)
    yield PodSet(labelled(wire.spec.template, labels), max(1, wire.spec.at_once))


def cron_job(wire: CronJob, name: str) -> Iterator[PodSet]:
    return job(wire.spec.job_template, name)
