"""Kueue's queues, cohorts, flavors and admission checks, and other schedulers' PodGroups."""

from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from rebalance.model import kueue
from rebalance.model.base import Resources
from rebalance.model.conventions.gangs import PodGroup
from rebalance.snapshot.wire.base import Int32, Object, Shared, Wire
from rebalance.snapshot.wire.kueue_workloads import KueueCondition
from rebalance.snapshot.wire.nodes import WireTaint, taints
from rebalance.snapshot.wire.selectors import WireToleration, tolerations

_RUNNING = ("", "None")  # values of stopPolicy


class ResourceAmounts(Wire):
    name: str
    nominal_quota: str | int = 0
    borrowing_limit: str | int | None = None
    lending_limit: str | int | None = None
    total: str | int = 0  # in a status


class FlavorAmounts(Wire):
    name: str
    resources: tuple[ResourceAmounts, ...] = ()


class ResourceGroup(Wire):
    flavors: tuple[FlavorAmounts, ...] = ()


class QueueSpec(Wire):
    cluster_queue: str = ""  # of a LocalQueue
    cohort: str = ""  # v1beta1
    cohort_name: str = ""  # v1beta2
    resource_groups: tuple[ResourceGroup, ...] = ()
    queueing_strategy: str = ""
    stop_policy: str = ""


class QueueStatus(Wire):
    conditions: tuple[KueueCondition, ...] = ()
    flavors_reservation: tuple[FlavorAmounts, ...] = ()


class WireQueue(Object):
    spec: QueueSpec = field(default_factory=QueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)


class CohortSpec(Wire):
    parent_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()


class WireCohort(Object):
    spec: CohortSpec = field(default_factory=CohortSpec)


class FlavorSpec(Wire):
    node_labels: dict[str, str] = {}
    node_taints: tuple[WireTaint, ...] = ()
    tolerations: tuple[WireToleration, ...] = ()
    topology_name: str = ""


class WireFlavor(Object):
    spec: FlavorSpec = field(default_factory=FlavorSpec)


class Level(Wire):
    node_label: str


class TopologySpec(Wire):
    levels: tuple[Level, ...] = ()


class WireTopology(Object):
    spec: TopologySpec = field(default_factory=TopologySpec)


class CheckSpec(Wire):
    controller_name: str = ""


class CheckStatus(Wire):
    conditions: tuple[KueueCondition, ...] = ()


class WireCheck(Object):
    spec: CheckSpec = field(default_factory=CheckSpec)
    status: CheckStatus = field(default_factory=CheckStatus)


class GangPolicy(Wire):
    min_count: Int32 = 0


class SchedulingPolicy(Wire):
    gang: GangPolicy | None = None


class Empty(Wire):
    pass


class DisruptionMode(Wire):
    all: Empty | None = None


class GroupSpec(Wire):
    min_member: Int32 = 0
    scheduling_policy: SchedulingPolicy | None = None  # Kubernetes' own PodGroup
    disruption_mode: str | DisruptionMode = ""  # an object from 1.37


class WirePodGroup(Object):
    spec: GroupSpec = field(default_factory=GroupSpec)


def _quotas(
    groups: Iterable[ResourceGroup], reservations: Iterable[FlavorAmounts], shared: Shared
) -> tuple[tuple[kueue.FlavorQuota, ...], ...]:
    reserved = {each.name: each.resources for each in reservations}

    def limits(written: dict[str, str | int | None]) -> Resources:
        return shared.resources({name: most for name, most in written.items() if most is not None})

    def quota(flavor: FlavorAmounts) -> kueue.FlavorQuota:
        return kueue.FlavorQuota(
            flavor.name,
            nominal=shared.resources({r.name: r.nominal_quota for r in flavor.resources}),
            borrowing_limit=limits({r.name: r.borrowing_limit for r in flavor.resources}),
            lending_limit=limits({r.name: r.lending_limit for r in flavor.resources}),
            reserved=shared.resources({r.name: r.total for r in reserved.get(flavor.name, ())}),
        )

    return tuple(tuple(map(quota, each.flavors)) for each in groups)


def cohort(wire: WireCohort, shared: Shared) -> kueue.Cohort:
    spec = wire.spec
    return kueue.Cohort(
        wire.metadata.name, spec.parent_name, _quotas(spec.resource_groups, (), shared)
    )


def cluster_queue(wire: WireQueue, shared: Shared) -> kueue.ClusterQueue:
    spec = wire.spec
    inactive = "" if spec.stop_policy in _RUNNING else "it is stopped"
    for condition in wire.status.conditions:
        if (condition.type, condition.status) == ("Active", "False"):
            inactive = condition.message or condition.reason or "it is not active"
    return kueue.ClusterQueue(
        name=wire.metadata.name,
        cohort=spec.cohort_name or spec.cohort,
        resource_groups=_quotas(spec.resource_groups, wire.status.flavors_reservation, shared),
        strict_order=spec.queueing_strategy == "StrictFIFO",
        inactive=inactive,
        preemption_config=wire.metadata.annotations.get(kueue.PREEMPTION_CONFIG, ""),
    )


def local_queue(wire: WireQueue, _: Shared) -> kueue.LocalQueue:
    metadata, stopped = wire.metadata, wire.spec.stop_policy not in _RUNNING
    return kueue.LocalQueue(metadata.namespace, metadata.name, wire.spec.cluster_queue, stopped)


def flavor(wire: WireFlavor, shared: Shared) -> kueue.Flavor:
    return kueue.Flavor(
        name=wire.metadata.name,
        node_labels=shared.labels(wire.spec.node_labels),
        node_taints=taints(wire.spec.node_taints),
        tolerations=tolerations(wire.spec.tolerations),
        topology=wire.spec.topology_name,
    )


def topology(wire: WireTopology, _: Shared) -> kueue.Topology:
    return kueue.Topology(wire.metadata.name, tuple(each.node_label for each in wire.spec.levels))


def admission_check(wire: WireCheck, _: Shared) -> kueue.AdmissionCheck:
    active = any((each.type, each.status) == ("Active", "True") for each in wire.status.conditions)
    return kueue.AdmissionCheck(wire.metadata.name, wire.spec.controller_name, active)


def pod_group(system: str, wire: WirePodGroup, _: Shared) -> PodGroup:
    """The group with its minimum size, which is 0 if its members have to be counted."""
    spec, minimum = wire.spec, wire.spec.min_member
    if policy := spec.scheduling_policy:
        minimum = policy.gang.min_count if policy.gang else 1
    if spec.disruption_mode in ("PodGroup", DisruptionMode(Empty())) and minimum == 1:
        minimum = 0
    return PodGroup(wire.metadata.namespace, wire.metadata.name, system, max(minimum, 0))


def gather(objects: Iterable[object]) -> kueue.Kueue:
    every = list(objects)
    workloads = {each.key: each for each in every if isinstance(each, kueue.KueueWorkload)}
    # Kueue gives a scale-up its quota in one write, and finishes the earlier Workload in the next.
    for key in {each.replaces for each in workloads.values() if each.has_quota} & {*workloads}:
        workloads[key] = replace(workloads[key], finished=True)
    return kueue.Kueue(
        workloads=workloads,
        cluster_queues={each.name: each for each in every if isinstance(each, kueue.ClusterQueue)},
        local_queues={each.key: each for each in every if isinstance(each, kueue.LocalQueue)},
        flavors={each.name: each for each in every if isinstance(each, kueue.Flavor)},
        checks={each.name: each for each in every if isinstance(each, kueue.AdmissionCheck)},
        topologies={each.name: each for each in every if isinstance(each, kueue.Topology)},
        cohorts={each.name: each for each in every if isinstance(each, kueue.Cohort)},
    )
