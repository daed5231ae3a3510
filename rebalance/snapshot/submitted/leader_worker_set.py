"""A LeaderWorkerSet: groups of one leader and its workers."""

from collections.abc import Iterator

from msgspec import field

from rebalance.snapshot.submitted.pod_sets import Count, PodSet, labelled
from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.specs import WireTemplate
from rebalance.snapshot.wire.volumes import WireClaim

_GROUP = "leaderworkerset.sigs.k8s.io"


class Annotations(Wire):
    of_group: str = field(default="", name=f"{_GROUP}/exclusive-topology")
    of_subgroup: str = field(default="", name=f"{_GROUP}/subgroup-exclusive-topology")


class Metadata(Wire):
    annotations: Annotations = field(default_factory=Annotations)


class Group(Wire):
    leader_template: WireTemplate | None = None
    worker_template: WireTemplate = field(default_factory=WireTemplate)
    size: Count = 1
    volume_claim_templates: tuple[WireClaim, ...] = ()


class LeaderWorkerSetSpec(Wire):
    replicas: Count = 1
    leader_worker_template: Group = field(default_factory=Group)


class LeaderWorkerSet(Wire):
    metadata: Metadata = field(default_factory=Metadata)
    spec: LeaderWorkerSetSpec = field(default_factory=LeaderWorkerSetSpec)


def leader_worker_set(wire: LeaderWorkerSet, name: str) -> Iterator[PodSet]:
    group, exclusive = wire.spec.leader_worker_template, wire.metadata.annotations
    if not group.size:
        raise ValueError("spec.leaderWorkerTemplate.size counts the leader, so it is at least 1")
    groups, claims = max(1, wire.spec.replicas), group.volume_claim_templates
    for role, template, each, workers in (
        ("leader", group.leader_template or group.worker_template, 1, ()),
        ("worker", group.worker_template, group.size - 1, ((1, group.size),)),
    ):
        yield PodSet(
            labelled(template, {f"{_GROUP}/name": name}),
            groups * each,
            role,
            claim_templates=claims,
            ordinals=((0, groups), *workers) if claims else (),
            exclusive_topology=exclusive.of_group or exclusive.of_subgroup,
        )
