"""Controllers, PDBs and Services: the kinds that select pods."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from rebalance.model.base import Frozen
from rebalance.model.conventions.job_kinds import CHECKPOINT
from rebalance.model.suspensions import SUSPENSION_RECORD, SuspensionRecord
from rebalance.model.values.selectors import Selector
from rebalance.model.workloads import FailureRule, JobTerms, Pdb, StatefulTerms, Workload
from rebalance.snapshot.wire.base import (
    Int32,
    Int64,
    Object,
    Shared,
    Time,
    Wire,
    is_unobserved,
    seconds,
)
from rebalance.snapshot.wire.selectors import LabelSelector, selector
from rebalance.snapshot.wire.specs import WireTemplate, template

_ENDINGS: dict[str, Literal["completed", "failed"]] = {
    **dict.fromkeys(("Failed", "FailureTarget"), "failed"),
    **dict.fromkeys(("Complete", "Completed", "Succeeded", "SuccessCriteriaMet"), "completed"),
}
_NONE = (0, "0%")
_NO_BACKOFF_LIMIT = 2**31 - 1  # what the API server sets beside a backoffLimitPerIndex


class ControllerCondition(Wire):
    type: str = ""
    status: str = ""
    message: str = ""


class ControllerStatus(Wire):
    observed_generation: int | None = None
    conditions: list[ControllerCondition] = []
    replicas: Int32 | None = None
    active: Int32 | None = None  # a Job's pods
    number_ready: Int32 | None = None  # a DaemonSet's
    current_revision: str = ""
    update_revision: str = ""
    failed: Int32 = 0
    succeeded: Int32 = 0
    start_time: Time = None


class Replicated(Wire):
    replicas: Int32 = 1
    paused: bool = False
    min_ready_seconds: Int32 = 0
    template: WireTemplate | None = None


class ControllerSpec(Replicated):
    selector: LabelSelector | None = None


class WireController(Object):
    spec: ControllerSpec = field(default_factory=ControllerSpec)
    status: ControllerStatus = field(default_factory=ControllerStatus)


class ReplicationSpec(Replicated):
    selector: dict[str, str] = {}


class ReplicationController(Object):
    spec: ReplicationSpec = field(default_factory=ReplicationSpec)
    status: ControllerStatus = field(default_factory=ControllerStatus)


class RollingUpdate(Wire):
    partition: Int32 = 0
    max_surge: int | str | None = None


class UpdateStrategy(Wire):
    type: str = ""
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class DeploymentSpec(ControllerSpec):
    strategy: UpdateStrategy | None = None


class Deployment(WireController):
    spec: DeploymentSpec = field(default_factory=DeploymentSpec)


class Ordinals(Wire):
    start: Int32 = 0


class StatefulSpec(ControllerSpec):
    update_strategy: UpdateStrategy = field(default_factory=UpdateStrategy)
    ordinals: Ordinals = field(default_factory=Ordinals)
    pod_management_policy: str = ""


class StatefulSet(WireController):
    spec: StatefulSpec = field(default_factory=StatefulSpec)


class OnExitCodes(Wire):
    operator: str = ""
    values: tuple[int, ...] = ()


class OnCondition(Wire):
    type: str = ""
    status: str = "True"


class WireFailureRule(Wire):
    action: str
    on_exit_codes: OnExitCodes = field(default_factory=OnExitCodes)
    on_pod_conditions: tuple[OnCondition, ...] = ()


class FailurePolicy(Wire):
    rules: tuple[WireFailureRule, ...] = ()


class JobSpec(ControllerSpec):
    parallelism: Int32 = 1
    completion_mode: str = ""
    completions: Int32 | None = None
    backoff_limit: Int32 | None = None
    backoff_limit_per_index: Int32 | None = None
    suspend: bool = False
    pod_replacement_policy: str = ""
    pod_failure_policy: FailurePolicy | None = None
    active_deadline_seconds: Int64 | None = None


class Job(WireController):
    spec: JobSpec = field(default_factory=JobSpec)


class PdbSpec(Wire):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class PdbStatus(Wire):
    observed_generation: int | None = None
    disruptions_allowed: Int32 = 0
    current_healthy: Int32 = 0
    desired_healthy: Int32 = 0


class WirePdb(Object):
    spec: PdbSpec = field(default_factory=PdbSpec)
    status: PdbStatus = field(default_factory=PdbStatus)


class ServiceSpec(Wire):
    selector: dict[str, str] = {}


class WireService(Object):
    spec: ServiceSpec = field(default_factory=ServiceSpec)


class Service(Frozen, frozen=True):
    namespace: str
    selector: Selector


def workload(kind: str, wire: WireController | ReplicationController, shared: Shared) -> Workload:
    metadata, spec, status = wire.metadata, wire.spec, wire.status
    status.conditions = [
        each for each in status.conditions if (each.type, each.status) == ("ReplicaFailure", "True")
    ]
    for count in (status.replicas, status.active, status.number_ready):
        if count is not None:
            shared.reported_pods[kind, metadata.namespace, metadata.name] = count
    shared.past(metadata.creation_timestamp)  # it may be the latest time in a dump
    made = template(spec.template, shared) if spec.template else None
    if isinstance(spec.selector, dict):
        labels = spec.selector or (made.labels if made else None)
        selects = Selector.of(labels) if labels else None
    else:
        selects = selector(spec.selector)
    return Workload(
        kind=kind,
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        owner=shared.owner(metadata.owner_references),
        labels=shared.labels(metadata.labels),
        replicas=spec.replicas,
        selector=selects,
        template=made,
        terminating=metadata.deletion_timestamp is not None,
        min_ready_seconds=spec.min_ready_seconds,
        unobserved=is_unobserved(metadata, status.observed_generation),
        failure=status.conditions[0].message if status.conditions else "",
    )


def deployment(wire: Deployment, shared: Shared) -> Workload:
    strategy = wire.spec.strategy or UpdateStrategy()
    surges = strategy.type != "Recreate" and strategy.rolling_update.max_surge not in _NONE
    return replace(workload("Deployment", wire, shared), may_surge=surges)


def stateful_set(wire: StatefulSet, shared: Shared) -> Workload:
    terms = StatefulTerms(
        current_revision=wire.status.current_revision,
        update_revision=wire.status.update_revision,
        on_delete=wire.spec.update_strategy.type == "OnDelete",
        partition=wire.spec.update_strategy.rolling_update.partition,
        first_ordinal=wire.spec.ordinals.start,
        ordered=wire.spec.pod_management_policy != "Parallel",
    )
    return replace(workload("StatefulSet", wire, shared), stateful=terms)


def job(wire: Job, shared: Shared) -> Workload:
    spec, template, annotations = wire.spec, wire.spec.template, wire.metadata.annotations
    ends = [
        ControllerCondition(each.type, each.status)
        for each in wire.status.conditions
        if each.status == "True" and each.type in _ENDINGS
    ]
    usual_limit = 6 if spec.backoff_limit_per_index is None else _NO_BACKOFF_LIMIT
    waits = spec.pod_failure_policy is not None or spec.pod_replacement_policy == "Failed"
    terms = JobTerms(
        backoff_limit=usual_limit if spec.backoff_limit is None else spec.backoff_limit,
        backoff_limit_per_index=spec.backoff_limit_per_index,
        failed=wire.status.failed,
        succeeded=wire.status.succeeded,
        completions=spec.completions,
        is_ring=spec.completion_mode == "Indexed" and bool(template and template.spec.subdomain),
        replaces_while_terminating=not waits,
        failure_rules=tuple(map(_failure_rule, (spec.pod_failure_policy or FailurePolicy()).rules)),
        deadline=spec.active_deadline_seconds,
        started=seconds(wire.status.start_time),
    )
    made = workload("Job", wire, shared)
    wire.status.conditions += ends
    return replace(
        made,
        replicas=spec.parallelism,
        job=terms,
        checkpoint=annotations.get(CHECKPOINT, ""),
        suspended=spec.suspend,
        suspension=SuspensionRecord.parse(annotations.get(SUSPENSION_RECORD)),
        ended=ending(each.type for each in ends),
    )


def ending(states: Iterable[str]) -> Literal["", "completed", "failed"]:
    """How a job of any kind has ended or is about to, by the types of its true conditions."""
    return next((_ENDINGS[each] for each in states if each in _ENDINGS), "")


def _failure_rule(rule: WireFailureRule) -> FailureRule:
    return FailureRule(
        action=rule.action,
        on_disruption=OnCondition("DisruptionTarget") in rule.on_pod_conditions,
        exit_operator=rule.on_exit_codes.operator,
        exit_codes=rule.on_exit_codes.values,
    )


def pdb(wire: WirePdb, _: Shared) -> Pdb:
    return Pdb(
        namespace=wire.metadata.namespace,
        name=wire.metadata.name,
        selector=selector(wire.spec.selector),
        disruptions_allowed=wire.status.disruptions_allowed,
        current_healthy=wire.status.current_healthy,
        desired_healthy=wire.status.desired_healthy,
        # The Eviction API refuses until the PDB's controller has written a status.
        unobserved=is_unobserved(wire.metadata, wire.status.observed_generation or 0),
        always_allow_unhealthy=wire.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        forbids_all=wire.spec.max_unavailable in _NONE or wire.spec.min_available == "100%",
    )


def service(wire: WireService, shared: Shared) -> Service | None:
    shared.service_namespaces.add(wire.metadata.namespace)
    labels = wire.spec.selector
    return Service(wire.metadata.namespace, Selector.of(labels)) if labels else None
