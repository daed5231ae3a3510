"""Nodes, and the CSINodes that list their drivers and volume limits."""

from collections.abc import Iterable
from sys import intern

from frozendict import frozendict
from msgspec import field
from msgspec.structs import replace

from rebalance.model.base import Frozen, Resources
from rebalance.model.conventions.node_problems import sick_status
from rebalance.model.conventions.well_known import CLOSING_CONDITIONS
from rebalance.model.nodes import FENCE_KEY, PREFER_NO_SCHEDULE, Fence, Node, Taint
from rebalance.snapshot.wire.base import Amounts, Int32, Int64, Object, Shared, Time, Wire


class WireTaint(Wire):
    key: str
    effect: str
    value: str = ""


class NodeSpec(Wire):
    taints: tuple[WireTaint, ...] = ()
    unschedulable: bool = False


class NodeCondition(Wire):
    type: str = ""
    status: str = ""
    last_heartbeat_time: Time = None


class Image(Wire):
    names: tuple[str, ...] = ()
    size_bytes: Int64 = 0


class NodeInfo(Wire):
    kubelet_version: str = ""
    container_runtime_version: str = ""


class NodeStatus(Wire):
    allocatable: Amounts | None = None
    capacity: Amounts = {}
    conditions: list[NodeCondition] = []
    images: tuple[Image, ...] = ()
    node_info: NodeInfo = field(default_factory=NodeInfo)


class WireNode(Object):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class DriverLimit(Wire):
    count: Int32 | None = None


class Driver(Wire):
    name: str
    allocatable: DriverLimit = field(default_factory=DriverLimit)


class CsiNodeSpec(Wire):
    drivers: tuple[Driver, ...] | None = None


class CsiNode(Object):
    spec: CsiNodeSpec = field(default_factory=CsiNodeSpec)


class NodeDrivers(Frozen, frozen=True):
    node: str
    names: frozenset[str]
    limits: Resources


def taints(wires: Iterable[WireTaint]) -> tuple[Taint, ...]:
    return tuple(Taint(each.key, each.effect, each.value) for each in wires)


def node(wire: WireNode, shared: Shared) -> Node:
    metadata, status = wire.metadata, wire.status
    ready = [each for each in status.conditions if each.type == "Ready"]
    closing = [c for c in status.conditions if c.type in CLOSING_CONDITIONS and c.status == "True"]
    problems = [c for c in status.conditions if c.status and c.status == sick_status(c.type)]
    status.conditions = ready + closing + [each for each in problems if each not in closing]
    for condition in ready:
        shared.past(condition.last_heartbeat_time)
    shared.kubelet_versions.add(status.node_info.kubelet_version)
    shared.real_kubelets |= "://" in status.node_info.container_runtime_version

    every = taints(wire.spec.taints)
    fences = [each for each in every if (each.key, each.effect) == (FENCE_KEY, PREFER_NO_SCHEDULE)]
    images = {intern(name): image.size_bytes for image in status.images for name in image.names}
    allocatable = status.capacity if status.allocatable is None else status.allocatable
    return Node(
        name=intern(metadata.name),
        labels=shared.labels(metadata.labels),
        annotations=shared.labels(metadata.annotations),
        allocatable=shared.resources(allocatable),
        capacity=shared.resources(status.capacity),
        taints=shared.one(tuple(each for each in every if each not in fences)),
        fence=Fence.parse(fences[0].value) if fences else None,
        unschedulable=wire.spec.unschedulable,
        ready=all(each.status == "True" for each in ready),
        closing=bool(closing),
        problem=f"{problems[0].type} is {problems[0].status}" if problems else "",
        terminating=metadata.deletion_timestamp is not None,
        created=shared.past(metadata.creation_timestamp),
        images=shared.one(frozendict(images)),
    )


def node_drivers(wire: CsiNode, shared: Shared) -> NodeDrivers:
    counts = {each.name: each.allocatable.count for each in wire.spec.drivers or ()}
    limits = frozendict({name: count for name, count in counts.items() if count is not None})
    return NodeDrivers(wire.metadata.name, shared.one(frozenset(counts)), shared.one(limits))


def with_drivers(objects: Iterable[Node | NodeDrivers]) -> tuple[Node, ...]:
    """The nodes, each with what its CSINode says. `objects` must have the nodes first."""
    nodes: dict[str, Node] = {}
    for each in objects:
        if isinstance(each, Node):
            nodes[each.name] = each
        elif each.node in nodes:
            nodes[each.node] = replace(
                nodes[each.node], csi_drivers=each.names, volume_limits=each.limits
            )
    return tuple(nodes.values())
