"""Storage, as far as it ties a pod to nodes."""

from rebalance.model.base import NO_LABELS, Frozen, Labels, Namespaced
from rebalance.model.values.selectors import NodeTerm

NO_PROVISIONER = "kubernetes.io/no-provisioner"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


class Claim(Namespaced, frozen=True):
    volume: str = ""
    bound: bool = False  # it names a volume and binding has completed
    access_modes: tuple[str, ...] = ()
    storage_class: str = ""
    takes_default_class: bool = False  # it names none, not even ""
    selects_volume: bool = False  # by labels, so that no volume is provisioned for it
    selected_node: str = ""
    lost: bool = False
    terminating: bool = False

    def spans_nodes(self, *, read_only: bool) -> bool:
        """Whether other nodes can mount it while a pod mounts it in this way."""
        modes = set(self.access_modes)
        readable = "ReadOnlyMany" in modes and (read_only or len(modes) == 1)
        return readable or "ReadWriteMany" in modes


class Volume(Frozen, frozen=True):
    name: str
    labels: Labels = NO_LABELS
    required_nodes: tuple[NodeTerm, ...] | None = None
    driver: str = ""  # CSI
    handle: str = ""
    storage_class: str = ""
    available: bool = False  # a claim may be bound to it


class StorageClass(Frozen, frozen=True):
    name: str
    provisioner: str = ""
    waits_for_consumer: bool = False
    allowed_topologies: tuple[NodeTerm, ...] = ()
    default_since: float | None = None  # its creation, if it is marked as the default

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", NO_PROVISIONER)


class CsiDriver(Frozen, frozen=True):
    name: str
    node_bound: bool = False  # it keeps pods off the nodes that lack it
    tracks_capacity: bool = False  # the scheduler consults its CSIStorageCapacity objects


class Attachment(Frozen, frozen=True):
    """A VolumeAttachment."""

    node: str
    volume: str
    driver: str
