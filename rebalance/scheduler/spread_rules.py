"""What a topology spread constraint counts, and where. The spread goal shares these rules."""

from functools import lru_cache

from msgspec.structs import replace

from rebalance.model.base import HOSTNAME, ZONE
from rebalance.model.pods import Pod, SpreadConstraint
from rebalance.model.values.selectors import Requirement, Selector
from rebalance.placement.arrays import CACHED_ARRAYS, Mask
from rebalance.placement.membership import Query, QueryIndex
from rebalance.placement.placement import Placement
from rebalance.scheduler.node_rules import NodeRules

SYSTEM_DEFAULTS = (SpreadConstraint(HOSTNAME, 3, hard=False), SpreadConstraint(ZONE, 5, hard=False))
_SPREADING_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")


def effective_selector(pod: Pod, constraint: SpreadConstraint) -> Selector | None:
    """The selector with matchLabelKeys merged in. None if it counts no pods, as when empty."""
    if constraint.selector is None:
        return None
    own = tuple((k, pod.labels[k]) for k in constraint.match_label_keys if k in pod.labels)
    return _merged(constraint.selector, own)


@lru_cache(1 << 16)
def _merged(selector: Selector, labels: tuple[tuple[str, str], ...]) -> Selector | None:
    merged = selector.narrowed(*(Requirement(key, "In", (value,)) for key, value in labels))
    return merged if merged.requirements else None


def eligible_nodes(placement: Placement, pod: Pod, constraint: SpreadConstraint) -> Mask:
    """The nodes that form the constraint's domains, and whose pods it counts.

    They need the key of each of the pod's constraints that is as hard, or as soft, as this one.
    """
    keys = [each.topology_key for each in pod.spec.spread if each.hard == constraint.hard]
    labelled = nodes_with(placement, (constraint.topology_key, *keys))
    return labelled & included_nodes(placement, pod, constraint)


def nodes_with(placement: Placement, keys: tuple[str, ...]) -> Mask:
    return placement.nodes_matching(_having(keys))


@lru_cache(CACHED_ARRAYS)
def _having(keys: tuple[str, ...]) -> Selector:
    return Selector().narrowed(*(Requirement(key, "Exists") for key in keys))


def included_nodes(placement: Placement, pod: Pod, constraint: SpreadConstraint) -> Mask:
    """The nodes that pass nodeAffinityPolicy and nodeTaintsPolicy."""
    rules = placement.shared(NodeRules)
    mask = rules.selected(pod.spec) if constraint.honor_affinity else placement.everywhere()
    return mask & rules.tolerable(pod.spec.tolerations) if constraint.honor_taints else mask


def with_default_selector(
    placement: Placement, pod: Pod, defaults: list[SpreadConstraint]
) -> list[SpreadConstraint]:
    """A scheduler's default constraints, over the pods that share this one's Services and owner."""
    if not defaults:
        return []
    selectors = list(placement.shared(_services).matching(pod))
    if pod.owner and pod.owner.kind in _SPREADING_OWNERS and pod.owner.group in ("", "apps"):
        owner = placement.snapshot.workloads.get((pod.owner.kind, pod.namespace, pod.owner.name))
        if owner and owner.selector:
            selectors.append(owner.selector)
    selector = Selector(tuple(each for selector in selectors for each in selector.requirements))
    return [replace(each, selector=selector) for each in defaults if selector.requirements]


def _services(placement: Placement) -> QueryIndex[Selector]:
    index: QueryIndex[Selector] = QueryIndex()
    for namespace, selectors in placement.snapshot.services.items():
        for selector in selectors:
            index.add(Query.within(namespace, selector), selector)
    return index
