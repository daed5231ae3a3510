"""A JobSet. Its Jobs count together, even those that wait for another to complete."""

from collections.abc import Iterator

from msgspec import field

from rebalance.snapshot.submitted.built_in import JobSpec
from rebalance.snapshot.submitted.pod_sets import Count, PodSet, labelled, mounting, renamed
from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.volumes import WireClaim

_GROUP = "jobset.sigs.k8s.io"


class Annotations(Wire):
    exclusive_topology: str = field(default="", name=f"alpha.{_GROUP}/exclusive-topology")


class Metadata(Wire):
    labels: dict[str, str] = {}
    annotations: Annotations = field(default_factory=Annotations)


class JobTemplate(Wire):
    metadata: Metadata = field(default_factory=Metadata)
    spec: JobSpec = field(default_factory=JobSpec)


class ReplicatedJob(Wire):
    name: str = ""
    replicas: Count = 1
    template: JobTemplate = field(default_factory=JobTemplate)


class ClaimPolicy(Wire):
    templates: tuple[WireClaim, ...] = ()


class JobSetSpec(Wire):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    volume_claim_policies: tuple[ClaimPolicy, ...] = ()


class JobSet(Wire):
    metadata: Metadata = field(default_factory=Metadata)
    spec: JobSetSpec = field(default_factory=JobSetSpec)


def job_set(wire: JobSet, name: str) -> Iterator[PodSet]:
    templates = [each for policy in wire.spec.volume_claim_policies for each in policy.templates]
    for job in wire.spec.replicated_jobs:
        spec, pod = job.template.spec, job.template.spec.template.spec
        mounted = {m.name for c in pod.containers + pod.init_containers for m in c.volume_mounts}
        claims = tuple(
            renamed(each, f"{each.metadata.name}-{name}")
            for each in templates
            if each.metadata.name in mounted
        )
        labels = {f"{_GROUP}/jobset-name": name, f"{_GROUP}/replicatedjob-name": job.name}
        yield PodSet(
            mounting(labelled(spec.template, labels), [each.metadata.name for each in claims]),
            job.replicas * spec.at_once,
            job.name,
            shared_claims=claims,
            exclusive_topology=job.template.metadata.annotations.exclusive_topology
            or wire.metadata.annotations.exclusive_topology,
        )
