"""NetworkPolicies, of which only the pod selectors are read."""

from msgspec import field

from rebalance.model.pods import TEMPLATE_HASH
from rebalance.model.workloads import NetworkPolicy
from rebalance.snapshot.wire.base import Object, Shared, Wire
from rebalance.snapshot.wire.selectors import LabelSelector, selector


class Peer(Wire):
    pod_selector: LabelSelector | None = None


class Rule(Wire):
    sources: tuple[Peer, ...] = field(default=(), name="from")
    to: tuple[Peer, ...] = ()


class NetworkPolicySpec(Peer):
    ingress: tuple[Rule, ...] = ()
    egress: tuple[Rule, ...] = ()


class WireNetworkPolicy(Object):
    spec: NetworkPolicySpec = field(default_factory=NetworkPolicySpec)


def network_policy(wire: WireNetworkPolicy, _: Shared) -> NetworkPolicy | None:
    spec = wire.spec
    peers = [peer for rule in (*spec.ingress, *spec.egress) for peer in (*rule.sources, *rule.to)]
    selectors = filter(None, (selector(each.pod_selector) for each in (spec, *peers)))
    by_hash = tuple(s for s in selectors if any(r.key == TEMPLATE_HASH for r in s.requirements))
    return NetworkPolicy(wire.metadata.namespace, wire.metadata.name, by_hash) if by_hash else None
