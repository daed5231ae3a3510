"""Claims, volumes, storage classes and attachments."""

from msgspec import field

from rebalance.model.values.selectors import NodeTerm, Requirement
from rebalance.model.volumes import (
    DEFAULT_CLASS,
    Attachment,
    Claim,
    CsiDriver,
    StorageClass,
    Volume,
)
from rebalance.snapshot.wire.base import Object, Shared, Wire, seconds
from rebalance.snapshot.wire.selectors import LabelSelector, NodeSelector, node_terms

_CLASS = "volume.beta.kubernetes.io/storage-class"  # it overrides storageClassName


class VolumeClaimSpec(Wire):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    selector: LabelSelector | None = None


class Status(Wire):
    phase: str = ""


class WireClaim(Object):
    spec: VolumeClaimSpec = field(default_factory=VolumeClaimSpec)
    status: Status = field(default_factory=Status)


class Csi(Wire):
    driver: str = ""
    volume_handle: str = ""


class VolumeAffinity(Wire):
    required: NodeSelector | None = None


class VolumeSpec(Wire):
    csi: Csi = field(default_factory=Csi)
    node_affinity: VolumeAffinity = field(default_factory=VolumeAffinity)
    storage_class_name: str = ""


class WireVolume(Object):
    spec: VolumeSpec = field(default_factory=VolumeSpec)
    status: Status = field(default_factory=Status)


class TopologyValues(Wire):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Wire):
    match_label_expressions: tuple[TopologyValues, ...] = ()


class WireStorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class Attached(Wire):
    persistent_volume_name: str = ""


class AttachmentSpec(Wire):
    attacher: str = ""
    node_name: str = ""
    source: Attached = field(default_factory=Attached)


class WireAttachment(Object):
    spec: AttachmentSpec = field(default_factory=AttachmentSpec)


class DriverSpec(Wire):
    prevent_pod_scheduling_if_missing: bool = False
    storage_capacity: bool = False


class WireDriver(Object):
    spec: DriverSpec = field(default_factory=DriverSpec)


def csi_driver(wire: WireDriver, _: Shared) -> CsiDriver:
    spec = wire.spec
    return CsiDriver(
        wire.metadata.name, spec.prevent_pod_scheduling_if_missing, spec.storage_capacity
    )


def claim(wire: WireClaim, _: Shared) -> Claim:
    annotations, spec = wire.metadata.annotations, wire.spec
    completed = "pv.kubernetes.io/bind-completed" in annotations
    named = annotations.get(_CLASS, spec.storage_class_name)
    return Claim(
        namespace=wire.metadata.namespace,
        name=wire.metadata.name,
        volume=spec.volume_name,
        bound=bool(spec.volume_name) and completed,
        access_modes=spec.access_modes,
        storage_class=named or "",
        takes_default_class=named is None,
        selects_volume=spec.selector not in (None, LabelSelector()),
        selected_node=annotations.get("volume.kubernetes.io/selected-node", ""),
        lost=wire.status.phase == "Lost",
        terminating=wire.metadata.deletion_timestamp is not None,
    )


def volume(wire: WireVolume, shared: Shared) -> Volume:
    return Volume(
        name=wire.metadata.name,
        labels=shared.labels(wire.metadata.labels),
        required_nodes=shared.one(node_terms(wire.spec.node_affinity.required)),
        driver=wire.spec.csi.driver,
        handle=wire.spec.csi.volume_handle,
        storage_class=wire.metadata.annotations.get(_CLASS, wire.spec.storage_class_name),
        available=wire.status.phase in ("", "Pending", "Available"),
    )


def storage_class(wire: WireStorageClass, _: Shared) -> StorageClass:
    topologies = (
        tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions)
        for term in wire.allowed_topologies
    )
    is_default = wire.metadata.annotations.get(DEFAULT_CLASS) == "true"
    return StorageClass(
        name=wire.metadata.name,
        provisioner=wire.provisioner,
        waits_for_consumer=wire.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=tuple(map(NodeTerm, topologies)),
        default_since=seconds(wire.metadata.creation_timestamp) if is_default else None,
    )


def attachment(wire: WireAttachment, _: Shared) -> Attachment | None:
    name = wire.spec.source.persistent_volume_name
    return Attachment(wire.spec.node_name, name, wire.spec.attacher) if name else None
