"""Measured usage, in the form of the metrics API."""

from collections import Counter

from frozendict import frozendict

from rebalance.model.base import Frozen, Resources
from rebalance.snapshot.wire.base import Amounts, Object, Shared, Wire


class NodeMetrics(Object):
    usage: Amounts = {}


class ContainerMetrics(Wire):
    usage: Amounts = {}


class PodMetrics(Object):
    containers: tuple[ContainerMetrics, ...] = ()


class Measured(Frozen, frozen=True):
    key: str  # a node's name, or a pod's namespace/name
    amounts: Resources


def node_usage(wire: NodeMetrics, shared: Shared) -> Measured:
    return Measured(wire.metadata.name, shared.resources(wire.usage))


def pod_usage(wire: PodMetrics, shared: Shared) -> Measured:
    total: Counter[str] = Counter()
    for container in wire.containers:
        total.update(shared.resources(container.usage))
    return Measured(f"{wire.metadata.namespace}/{wire.metadata.name}", frozendict(total))
