"""A pod's spec, in a Pod or in a template."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import field

from rebalance.model import pods
from rebalance.model.conventions.scratch import Mount, is_scratch
from rebalance.snapshot.annotations import only_read
from rebalance.snapshot.wire import rules
from rebalance.snapshot.wire.base import MOST_SHARED, Amounts, Int32, Shared, Wire
from rebalance.snapshot.wire.selectors import WireToleration, node_terms, tolerations
from rebalance.snapshot.wire.volumes import VolumeClaimSpec

_fingerprint = msgspec.msgpack.Encoder().encode


class Requirements(Wire):
    requests: Amounts = {}
    limits: Amounts = {}


class Port(Wire):
    container_port: Int32 = 0
    host_port: Int32 = 0
    protocol: str = ""
    host_ip: str = field(default="", name="hostIP")


class Probe(Wire):
    initial_delay_seconds: Int32 = 0
    period_seconds: Int32 = 10
    failure_threshold: Int32 = 3


class RestartRule(Wire):
    action: str = ""


class VolumeMount(Wire):
    name: str = ""
    mount_path: str = ""
    read_only: bool = False


class WireContainer(Wire):
    name: str = ""
    image: str = ""
    image_pull_policy: str = ""
    volume_mounts: tuple[VolumeMount, ...] = ()
    resources: Requirements = field(default_factory=Requirements)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    startup_probe: Probe | None = None


class Named(Wire):
    name: str = ""


class ClaimEntry(Named):
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class ClaimTemplate(Wire):
    spec: VolumeClaimSpec = field(default_factory=VolumeClaimSpec)


class VolumeSource(Wire):
    """The fields of every volume source that we tell apart."""

    claim_name: str = ""
    reference: str = ""
    pd_name: str = ""
    volume_id: str = field(default="", name="volumeID")
    iqn: str = ""
    pool: str = ""
    image: str = ""
    read_only: bool = False
    driver: str = ""
    volume_claim_template: ClaimTemplate | None = None


class PodVolume(Wire):
    name: str = ""
    persistent_volume_claim: VolumeSource | None = None
    ephemeral: VolumeSource | None = None
    empty_dir: VolumeSource | None = None
    host_path: VolumeSource | None = None
    csi: VolumeSource | None = None
    image: VolumeSource | None = None
    gce_persistent_disk: VolumeSource | None = None
    aws_elastic_block_store: VolumeSource | None = None
    iscsi: VolumeSource | None = None
    rbd: VolumeSource | None = None


class SchedulingGroup(Wire):
    pod_group_name: str = ""


class Spec(Wire):
    node_name: str = ""
    containers: tuple[WireContainer, ...] = ()
    init_containers: tuple[WireContainer, ...] = ()
    resources: Requirements | None = None
    overhead: Amounts = {}
    node_selector: dict[str, str] = {}
    affinity: rules.Affinity | None = None
    topology_spread_constraints: tuple[rules.WireSpread, ...] = ()
    tolerations: tuple[WireToleration, ...] = ()
    volumes: list[PodVolume] = []
    resource_claims: tuple[ClaimEntry, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Named | None = None  # what schedulingGroup was in 1.35
    scheduler_name: str = ""
    priority: Int32 = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    runtime_class_name: str = ""
    subdomain: str = ""
    host_network: bool = False
    host_users: bool = True
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30


class TemplateMetadata(Wire):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class WireTemplate(Wire):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: Spec = field(default_factory=Spec)


def template(wire: WireTemplate, shared: Shared) -> pods.Template:
    metadata = wire.metadata
    metadata.annotations = only_read(metadata.annotations)
    return pods.Template(
        pod_spec(wire.spec, shared),
        shared.labels(metadata.labels),
        shared.labels(metadata.annotations),
        wire.spec.node_name,
    )


def pod_spec(wire: Spec, shared: Shared) -> pods.PodSpec:
    """The spec as written, without defaults. Each distinct one is converted only once."""
    # The token volume has another name in every pod, and like most has no bearing on placement.
    if wire.volumes:
        wire.volumes = [each for each in wire.volumes if each != PodVolume(each.name)]
        _keep_mounts_of_empty_dirs(wire)
    node, wire.node_name = wire.node_name, ""
    key = _fingerprint(wire)
    wire.node_name = node
    spec = shared.specs.get(key)
    if spec is None:
        if len(shared.specs) >= MOST_SHARED:
            shared.specs.clear()
        spec = shared.specs[key] = shared.one(_convert(wire, shared))
    return spec


def _keep_mounts_of_empty_dirs(wire: Spec) -> None:
    names = [each.name for each in wire.volumes if each.empty_dir]
    for container in wire.containers + wire.init_containers:
        mounts = container.volume_mounts if names else ()
        container.volume_mounts = tuple(each for each in mounts if each.name in names)


def _convert(wire: Spec, shared: Shared) -> pods.PodSpec:
    def containers(wires: Iterable[WireContainer], *, init: bool) -> tuple[pods.Container, ...]:
        return shared.one(tuple(_container(each, wire, shared, init) for each in wires))

    affinity = wire.affinity or rules.Affinity()
    nodes = affinity.node_affinity or rules.WireNodeAffinity()
    resources = wire.resources or Requirements()
    volumes = wire.volumes
    claims = [each.persistent_volume_claim for each in volumes if each.persistent_volume_claim]
    group = (wire.scheduling_group or SchedulingGroup()).pod_group_name
    return pods.PodSpec(
        containers=containers(wire.containers, init=False),
        init_containers=containers(wire.init_containers, init=True),
        pod_requests=shared.resources(resources.requests),
        pod_limits=shared.resources(resources.limits),
        overhead=shared.resources(wire.overhead),
        node_selector=shared.labels(wire.node_selector),
        required_nodes=node_terms(nodes.required),
        preferred_nodes=rules.preferred_nodes(nodes),
        affinity=rules.pod_terms(affinity.pod_affinity),
        anti_affinity=rules.pod_terms(affinity.pod_anti_affinity),
        spread=tuple(map(rules.spread_constraint, wire.topology_spread_constraints)),
        tolerations=shared.one(tolerations(wire.tolerations)),
        claims=tuple(each.claim_name for each in claims),
        read_only_claims=tuple(each.claim_name for each in claims if each.read_only),
        ephemeral_volumes=tuple(each.name for each in volumes if each.ephemeral),
        local_volumes=tuple(_local_volumes(wire)),
        inline_drivers=tuple(each.csi.driver for each in volumes if each.csi),
        inline_disks=tuple(_inline_disks(volumes)),
        image_volumes=tuple(each.image.reference for each in volumes if each.image),
        device_claims=tuple(
            pods.PodClaim(each.name, each.resource_claim_template_name, each.resource_claim_name)
            for each in wire.resource_claims
        ),
        scheduling_gates=tuple(each.name for each in wire.scheduling_gates),
        scheduling_group=group or (wire.workload_ref or Named()).name,
        node_feature=_node_feature(wire),
        scheduler_name=wire.scheduler_name or pods.DEFAULT_SCHEDULER,
        priority=wire.priority,
        priority_class=wire.priority_class_name,
        may_preempt=wire.preemption_policy != "Never",
        runtime_class=wire.runtime_class_name,
        has_deadline=wire.active_deadline_seconds is not None,
        grace_seconds=wire.termination_grace_period_seconds,
        startup_seconds=sum(map(_allowance, wire.init_containers))
        + max(map(_allowance, wire.containers), default=0),
    )


def _node_feature(wire: Spec) -> str:
    containers = wire.containers + wire.init_containers
    if any(RestartRule("RestartAllContainers") in each.restart_policy_rules for each in containers):
        return "RestartAllContainers"
    return "host network in a user namespace" if wire.host_network and not wire.host_users else ""


def _allowance(container: WireContainer) -> int:
    if (probe := container.startup_probe) is None:
        return 0
    return probe.initial_delay_seconds + probe.period_seconds * probe.failure_threshold


def _container(wire: WireContainer, spec: Spec, shared: Shared, init: bool) -> pods.Container:
    host_ports = []
    for port in wire.ports:
        number = port.host_port or (port.container_port if spec.host_network else 0)
        if number > 0:
            host_ports.append(
                pods.HostPort(number, port.protocol or "TCP", port.host_ip or "0.0.0.0")
            )
    return pods.Container(
        name=wire.name,
        image=wire.image,
        requests=shared.resources(wire.resources.requests),
        limits=shared.resources(wire.resources.limits),
        host_ports=tuple(host_ports),
        sidecar=init and wire.restart_policy == "Always",
        never_pulls=wire.image_pull_policy == "Never",
    )


def _local_volumes(wire: Spec) -> Iterator[pods.LocalVolume]:
    containers = [(each, False) for each in wire.containers]
    containers += [(each, each.restart_policy != "Always") for each in wire.init_containers]
    for volume in wire.volumes:
        if volume.host_path:
            yield pods.LocalVolume(volume.name)
        elif volume.empty_dir:
            mounts = [
                Mount(each.mount_path, each.read_only or runs_first)
                for container, runs_first in containers
                for each in container.volume_mounts
                if each.name == volume.name
            ]
            yield pods.LocalVolume(volume.name, is_scratch(volume.name, mounts))


def _inline_disks(volumes: Iterable[PodVolume]) -> Iterator[pods.InlineDisk]:
    for volume in volumes:
        if disk := volume.gce_persistent_disk:
            yield pods.InlineDisk("gcePersistentDisk", disk.pd_name, disk.read_only)
        elif disk := volume.aws_elastic_block_store:
            # Two pods can never share an EBS volume, even to read it.
            yield pods.InlineDisk("awsElasticBlockStore", disk.volume_id)
        elif disk := volume.iscsi:
            yield pods.InlineDisk("iscsi", disk.iqn, disk.read_only)
        elif disk := volume.rbd:
            yield pods.InlineDisk("rbd", f"{disk.pool or 'rbd'}/{disk.image}", disk.read_only)
