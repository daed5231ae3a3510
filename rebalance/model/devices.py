"""Dynamic Resource Allocation: devices, their classes, and the claims on them."""

from collections.abc import Iterator
from typing import TypeAlias

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.model.base import NO_RESOURCES, Frozen, Namespaced, Resources
from rebalance.model.nodes import Taint, Toleration

DeviceId: TypeAlias = tuple[str, str, str]  # driver, pool and name
Attribute: TypeAlias = tuple[str, str | int | bool]  # int, bool, string or version, and the value
QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"  # with a class's name, a container's request


def qualified(name: str, driver: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


class DeviceCapacity(Frozen, frozen=True):
    """A capacity in thousandths, with the rules by which a shared device rounds a request up."""

    value: int
    default: int | None = None
    valid: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0


class Device(Frozen, frozen=True):
    """One device of a ResourceSlice. Its attributes and capacities are keyed as domain/name."""

    id: DeviceId
    node: str = ""  # empty if several nodes can reach it
    attributes: frozendict[str, Attribute] = frozendict()
    capacities: frozendict[str, DeviceCapacity] = frozendict()
    counters: Resources = NO_RESOURCES  # what it consumes of its pool's, keyed as set/counter
    taints: tuple[Taint, ...] = ()  # those that keep claims away
    shared: bool = False  # it allows several allocations
    waits_to_bind: bool = False


class ResourceSlice(Frozen, frozen=True):
    driver: str
    pool: str
    generation: int
    slices_in_pool: int
    node: str
    devices: tuple[Device, ...]
    counters: Resources

    def copied_to(self, node: str) -> "ResourceSlice":
        """The slice that another node with the same devices would publish."""
        pool = f"{node}/{self.pool}"
        devices = (replace(d, id=(self.driver, pool, d.id[2]), node=node) for d in self.devices)
        return replace(self, pool=pool, node=node, devices=tuple(devices))


class DeviceClass(Frozen, frozen=True):
    name: str
    selectors: tuple[str, ...] = ()
    extended_resource: str = ""

    @property
    def resource(self) -> str:
        """The name under which its devices are counted, like any other resource."""
        return self.extended_resource or f"{self.name}/device"


class DeviceTaintRule(Frozen, frozen=True):
    selects: DeviceId  # an empty part matches any
    taint: Taint


class DeviceRequest(Frozen, frozen=True):
    name: str  # request, or request/choice
    device_class: str
    count: int | None = 1  # none: all that match
    selectors: tuple[str, ...] = ()
    admin: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: Resources = NO_RESOURCES


class DeviceConstraint(Frozen, frozen=True):
    attribute: str
    requests: tuple[str, ...] = ()  # empty: all
    distinct: bool = False

    def covers(self, request: DeviceRequest) -> bool:
        names = {request.name, request.name.partition("/")[0]}
        return not self.requests or not names.isdisjoint(self.requests)


class ClaimSpec(Frozen, frozen=True):
    requests: tuple[tuple[DeviceRequest, ...], ...]  # each with its choices, the best first
    constraints: tuple[DeviceConstraint, ...] = ()

    def choices(self) -> Iterator[DeviceRequest]:
        return (choice for request in self.requests for choice in request)


class Allocated(Frozen, frozen=True):
    device: DeviceId
    request: str
    consumed: Resources | None = None  # its share, if the device is shared


class ResourceClaim(Namespaced, frozen=True):
    """A ResourceClaim, or a ResourceClaimTemplate, which is never allocated."""

    spec: ClaimSpec
    devices: tuple[Allocated, ...] | None = None  # without those of admin access
    consumers: int = 0


ClaimChange = tuple[ResourceClaim | None, ResourceClaim | None]  # before and after
