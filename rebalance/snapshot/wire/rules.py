"""A pod's rules of placement: affinity and topology spread."""

from msgspec import field

from rebalance.model.pods import PodTerm, PreferredNodeTerm, SpreadConstraint
from rebalance.snapshot.wire import selectors
from rebalance.snapshot.wire.base import Int32, Wire

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class WeightedNodeTerm(Wire):
    weight: Int32
    preference: selectors.NodeSelectorTerm = field(default_factory=selectors.NodeSelectorTerm)


class WireNodeAffinity(Wire):
    required: selectors.NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[WeightedNodeTerm, ...] = field(default=(), name=_PREFERRED)


class AffinityTerm(Wire):
    topology_key: str
    label_selector: selectors.LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: selectors.LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedAffinityTerm(Wire):
    weight: Int32
    pod_affinity_term: AffinityTerm


class PodAffinity(Wire):
    required: tuple[AffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedAffinityTerm, ...] = field(default=(), name=_PREFERRED)


class Affinity(Wire):
    node_affinity: WireNodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class WireSpread(Wire):
    topology_key: str
    max_skew: Int32 = 1
    when_unsatisfiable: str = ""
    label_selector: selectors.LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: Int32 = 1
    node_affinity_policy: str = ""
    node_taints_policy: str = ""


def preferred_nodes(wire: WireNodeAffinity) -> tuple[PreferredNodeTerm, ...]:
    return tuple(
        PreferredNodeTerm(each.weight, selectors.node_term(each.preference))
        for each in wire.preferred
    )


def pod_terms(wire: PodAffinity | None) -> tuple[PodTerm, ...]:
    if wire is None:
        return ()
    weighted = [(term, 0) for term in wire.required]
    weighted += [(each.pod_affinity_term, each.weight) for each in wire.preferred if each.weight]
    return tuple(
        PodTerm(
            topology_key=term.topology_key,
            selector=selectors.selector(term.label_selector),
            namespaces=term.namespaces,
            namespace_selector=selectors.selector(term.namespace_selector),
            match_label_keys=term.match_label_keys,
            mismatch_label_keys=term.mismatch_label_keys,
            weight=weight,
        )
        for term, weight in weighted
    )


def spread_constraint(wire: WireSpread) -> SpreadConstraint:
    if wire.max_skew < 1:
        raise ValueError(f"maxSkew is {wire.max_skew}, and must be at least 1")
    return SpreadConstraint(
        topology_key=wire.topology_key,
        max_skew=wire.max_skew,
        hard=wire.when_unsatisfiable != "ScheduleAnyway",
        selector=selectors.selector(wire.label_selector),
        match_label_keys=wire.match_label_keys,
        min_domains=wire.min_domains,
        honor_affinity=wire.node_affinity_policy != "Ignore",
        honor_taints=wire.node_taints_policy == "Honor",
    )
