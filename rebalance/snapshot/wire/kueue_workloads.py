"""Kueue's Workloads. One set of types reads both v1beta1 and v1beta2."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import replace

from rebalance.model import kueue
from rebalance.model.pods import Template
from rebalance.model.suspensions import SUSPENSION_RECORD, SuspensionRecord
from rebalance.snapshot.annotations import only_read
from rebalance.snapshot.wire.base import Int32, Object, Shared, Time, Wire, seconds
from rebalance.snapshot.wire.selectors import WireToleration, tolerations
from rebalance.snapshot.wire.specs import WireTemplate, template

Count = Annotated[int, Meta(ge=0, lt=2**31)]

_MOST_DOMAINS = 100_000  # in one slice, as Kueue's own schema has it for the listed ones


class KueueCondition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time = None


class SliceConstraint(Wire):
    topology: str = ""


class TopologyRequest(Wire):
    required: str = ""
    preferred: str = ""
    pod_set_group_name: str = ""
    pod_set_slice_required_topology: str = ""
    podset_slice_required_topology_constraints: tuple[SliceConstraint, ...] = ()


class WirePodSet(Wire):
    name: str = "main"
    count: Count = 1
    min_count: Count | None = None
    template: WireTemplate = field(default_factory=WireTemplate)
    topology_request: TopologyRequest = field(default_factory=TopologyRequest)


class WorkloadSpec(Wire):
    queue_name: str = ""
    priority: Int32 = 0
    active: bool = True
    pod_sets: tuple[WirePodSet, ...] = ()


class Domain(Wire):
    values: tuple[str, ...] = ()
    count: Count = 0


class Roots(Wire):
    prefix: str = ""
    suffix: str = ""
    roots: tuple[str, ...] = ()


class LevelValues(Wire):
    universal: str | None = None
    individual: Roots | None = None


class PodCounts(Wire):
    universal: Count | None = None
    individual: tuple[Count, ...] = ()


class Slice(Wire):
    domain_count: Annotated[int, Meta(ge=0, le=_MOST_DOMAINS)] = 0
    values_per_level: tuple[LevelValues, ...] = ()
    pod_counts: PodCounts = field(default_factory=PodCounts)


class TopologyAssignment(Wire):
    levels: tuple[str, ...] = ()
    domains: tuple[Domain, ...] = ()  # v1beta1
    slices: tuple[Slice, ...] = ()  # v1beta2


class PodSetAssignment(Wire):
    name: str = "main"
    count: Count | None = None
    flavors: dict[str, str] = {}
    topology_assignment: TopologyAssignment | None = None


class Admission(Wire):
    cluster_queue: str = ""
    pod_set_assignments: tuple[PodSetAssignment, ...] = ()


class PodSetUpdate(Wire):
    name: str = "main"
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()


class WireCheckState(Wire):
    name: str
    state: str = kueue.PENDING
    message: str = ""
    last_transition_time: Time = None
    retry_count: Count = 0
    pod_set_updates: tuple[PodSetUpdate, ...] = ()


class Reclaimable(Wire):
    name: str = "main"
    count: Count = 0


class Requeue(Wire):
    requeue_at: Time = None


class Evictions(Wire):
    reason: str = ""
    count: Count = 0


class Stats(Wire):
    evictions: tuple[Evictions, ...] = ()


class WorkloadStatus(Wire):
    conditions: tuple[KueueCondition, ...] = ()
    admission: Admission | None = None
    admission_checks: tuple[WireCheckState, ...] = ()
    reclaimable_pods: tuple[Reclaimable, ...] = ()
    requeue_state: Requeue = field(default_factory=Requeue)
    scheduling_stats: Stats = field(default_factory=Stats)


class WireWorkload(Object):
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)


def workload(wire: WireWorkload, shared: Shared) -> kueue.KueueWorkload:
    metadata, status = wire.metadata, wire.status
    true_conditions = {each.type: each for each in status.conditions if each.status == "True"}
    since = {name: shared.past(each.last_transition_time) for name, each in true_conditions.items()}
    admission = status.admission if "QuotaReserved" in true_conditions else None
    unreserved = (c for c in status.conditions if c.type == "QuotaReserved" and not admission)
    refusal = next(unreserved, KueueCondition())
    eviction = true_conditions.get("Evicted", KueueCondition())
    requeue_at = status.requeue_state.requeue_at
    replaces = metadata.annotations.get(kueue.REPLACES, "")
    elastic = bool(replaces) or metadata.annotations.get(kueue.ELASTIC) == "true"
    return kueue.KueueWorkload(
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        owners=tuple(each.owner() for each in metadata.owner_references),
        local_queue=wire.spec.queue_name,
        priority=wire.spec.priority,
        created=shared.past(metadata.creation_timestamp),
        pod_sets=tuple(_pod_set(each, status, admission, shared) for each in wire.spec.pod_sets),
        active=wire.spec.active,
        cluster_queue=admission.cluster_queue if admission else "",
        reserved_at=since["QuotaReserved"] if admission else None,
        admitted_at=since.get("Admitted"),
        pods_ready="PodsReady" in true_conditions,
        waits_for_pods_ready=any(each.type == "PodsReady" for each in status.conditions),
        deactivations=_number(metadata.annotations.get(kueue.DEACTIVATIONS)) or 0,
        reactivate_at=_number(metadata.annotations.get(kueue.REACTIVATE_AT)),
        suspension=SuspensionRecord.parse(metadata.annotations.get(SUSPENSION_RECORD)),
        evicted="Evicted" in true_conditions,
        finished="Finished" in true_conditions or metadata.deletion_timestamp is not None,
        checks=tuple(
            kueue.CheckState(
                c.name, c.state, c.message, seconds(c.last_transition_time), c.retry_count
            )
            for c in status.admission_checks
        ),
        requeue_at=seconds(requeue_at) if requeue_at else None,
        check_evictions=sum(
            each.count
            for each in status.scheduling_stats.evictions
            if each.reason == "AdmissionCheck"
        ),
        quota_message=refusal.message,
        quota_reason=refusal.reason,
        eviction_reason=eviction.reason,
        eviction_message=eviction.message,
        elastic=elastic,
        replaces=replaces if replaces.startswith(f"{metadata.namespace}/") else "",
        first_slice=metadata.annotations.get(kueue.FIRST_SLICE, metadata.name) if elastic else "",
    )


def _number(annotation: str | None) -> int | None:
    return int(annotation) if annotation and re.fullmatch("[0-9]{1,10}", annotation) else None


def _pod_set(
    wire: WirePodSet, status: WorkloadStatus, admission: Admission | None, shared: Shared
) -> kueue.PodSet:
    assignments = admission.pod_set_assignments if admission else ()
    assigned = next((each for each in assignments if each.name == wire.name), PodSetAssignment())
    done = sum(each.count for each in status.reclaimable_pods if each.name == wire.name)
    count = max(0, wire.count - done)
    made = template(wire.template, shared)
    for check in status.admission_checks:
        for update in check.pod_set_updates:
            update.annotations = only_read(update.annotations)
            if update.name == wire.name:
                made = _updated(made, update, shared)
    topology = assigned.topology_assignment or TopologyAssignment()
    if topology.slices:  # saved in the plain form, whose values can be redacted like any label's
        topology.domains, topology.slices = tuple(_unpacked(topology.slices)), ()
    request = wire.topology_request
    return kueue.PodSet(
        name=wire.name,
        required_level=request.required,
        preferred_level=request.preferred,
        has_subgroups=request != TopologyRequest(request.required, request.preferred),
        template=made,
        count=count if assigned.count is None else min(count, assigned.count),
        asked=count,
        min_count=None if admission else wire.min_count,
        flavors=tuple(sorted(set(assigned.flavors.values()))),
        domains=tuple(
            kueue.TopologyDomain(
                shared.labels(dict(zip(topology.levels, d.values, strict=False))), d.count
            )
            for d in topology.domains
        ),
    )


def _updated(made: Template, update: PodSetUpdate, shared: Shared) -> Template:
    spec = replace(
        made.spec,
        node_selector=shared.labels({**made.spec.node_selector, **update.node_selector}),
        tolerations=made.spec.tolerations + tolerations(update.tolerations),
    )
    labels = shared.labels({**made.labels, **update.labels})
    annotations = shared.labels({**made.annotations, **update.annotations})
    return Template(spec, labels, annotations, made.node)


def _unpacked(slices: Sequence[Slice]) -> Iterator[Domain]:
    for each in slices:
        counts = each.pod_counts
        try:
            for index in range(each.domain_count):
                values = tuple(_value(level, index) for level in each.values_per_level)
                count = counts.individual[index] if counts.universal is None else counts.universal
                yield Domain(values, count)
        except IndexError:
            raise ValueError("a topologyAssignment lists fewer domains than it counts") from None


def _value(level: LevelValues, index: int) -> str:
    if level.individual is None:
        return level.universal or ""
    return level.individual.prefix + level.individual.roots[index] + level.individual.suffix
