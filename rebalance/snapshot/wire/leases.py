"""The Leases that kubelets renew. A dead kubelet shows there long before its node turns unready."""

from msgspec import field

from rebalance.model.nodes import NodeLease
from rebalance.snapshot.wire.base import Int32, Object, Shared, Time, Wire

NAMESPACE = "kube-node-lease"


class LeaseSpec(Wire):
    renew_time: Time = None
    lease_duration_seconds: Int32 = 40


class WireLease(Object):
    spec: LeaseSpec = field(default_factory=LeaseSpec)


def node_lease(wire: WireLease, shared: Shared) -> NodeLease | None:
    spec = wire.spec
    if wire.metadata.namespace != NAMESPACE or not spec.renew_time:
        return None
    return NodeLease(wire.metadata.name, shared.past(spec.renew_time), spec.lease_duration_seconds)
