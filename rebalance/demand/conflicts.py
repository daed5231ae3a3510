"""A pod's hard constraints, one by one, and the fewest of them that have no node in common."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rebalance.model.pods import Pod, PodSpec
from rebalance.model.requests import requests
from rebalance.model.values.quantities import format_resources
from rebalance.model.values.selectors import Selector
from rebalance.placement.arrays import Mask
from rebalance.placement.claims import claims_of
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.node_rules import NodeRules

ROOM_FILTER = ("NodeResourcesFit",)  # to ignore, in asking where a pod could go if room were made
SIZE, TAINT, RULE = "size", "taint", "rule"

_LARGEST_SEARCH = 3  # beyond sets of this size, a set from which nothing can be dropped will do
_BARRIERS = {"TaintToleration": "taints that it does not tolerate", "NodeUnschedulable": "cordons"}
_RULES = {
    "NodePorts": "its host ports",
    "VolumeRestrictions": "a volume that another pod uses",
    "NodeVolumeLimits": "the nodes' limits on attached volumes",
}


class Constraint(NamedTuple):
    kind: str
    text: str
    nodes: Mask  # those that meet it


def hard_constraints(scheduler: Scheduler, pod: Pod) -> list[Constraint]:
    """Everything that rules out a node, but for the room that other pods take."""
    placement, filters = scheduler.placement, scheduler.filters(pod)
    found = [*_of_labels(scheduler, pod, filters), *_of_volumes(scheduler, pod, filters)]
    asked = requests(pod).items() - pod.spec.device_amounts.items()
    for name, amount in sorted(asked, key=lambda each: ("/" not in each[0], each)):
        # The scheduler may be told to ignore a resource, and then passes nodes without it.
        nodes = (placement.allocatable(name) >= amount) | filters.get("NodeResourcesFit", True)
        found.append(Constraint(SIZE, f"a request of {format_resources({name: amount})}", nodes))
    if placement.devices and (fit := placement.devices.fit(pod, if_empty=True)):
        found.append(Constraint(RULE, "its device requests", fit.surely))
    rules = _RULES | {"PodTopologySpread": _spread(pod), "InterPodAffinity": _affinity(pod)}
    for kind, texts in ((RULE, rules), (TAINT, _BARRIERS)):
        found += [Constraint(kind, texts[name], filters[name]) for name in texts if name in filters]
    return [each for each in found if not each.nodes.all()]


def meeting(constraints: Sequence[Constraint], among: Mask) -> Mask:
    met: Mask = np.logical_and.reduce([among, *(each.nodes for each in constraints)])
    return met


def smallest_conflict(constraints: Sequence[Constraint], among: Mask) -> Sequence[Constraint]:
    """The fewest of these constraints, which have no node in common, that still have none."""
    for size in range(1, _LARGEST_SEARCH + 1):
        for some in combinations(constraints, size):
            if not meeting(some, among).any():
                return some
    needed = list(constraints)
    for each in constraints:
        rest = [other for other in needed if other is not each]
        if not meeting(rest, among).any():
            needed = rest
    return needed


def _of_labels(scheduler: Scheduler, pod: Pod, filters: dict[str, Mask]) -> Iterator[Constraint]:
    if "NodeAffinity" not in filters:
        return
    placement, spec = scheduler.placement, pod.spec
    rules = placement.shared(NodeRules)
    for key, value in spec.node_selector.items():
        nodes = placement.nodes_matching(Selector.of({key: value}))
        yield Constraint(RULE, f"nodeSelector {key}={value}", nodes)
    terms = " or ".join(map(str, spec.required_nodes or ()))
    yield Constraint(RULE, f"node affinity {terms}", rules.any_term(spec.required_nodes))
    added = filters["NodeAffinity"] | ~rules.selected(spec)
    yield Constraint(RULE, "the node affinity that its scheduler adds", added)


def _of_volumes(scheduler: Scheduler, pod: Pod, filters: dict[str, Mask]) -> Iterator[Constraint]:
    if all(filters[name].all() for name in ("VolumeBinding", "VolumeZone") if name in filters):
        return
    snapshot, rules = scheduler.placement.snapshot, scheduler.placement.shared(NodeRules)
    for new in pod.spec.new_volumes:
        nodes = rules.any_term(new.allowed_topologies or None)
        yield Constraint(RULE, f"the allowedTopologies of StorageClass {new.name}", nodes)
    for claim in claims_of(snapshot, pod):
        spec = PodSpec(claims=(claim.name,), scheduler_name=pod.spec.scheduler_name)
        alone = scheduler.filters(Pod(pod.namespace, pod.name, spec))
        nodes = scheduler.placement.everywhere()
        nodes &= alone.get("VolumeBinding", True) & alone.get("VolumeZone", True)
        where = ""
        if volume := snapshot.volumes.get(claim.volume):
            zones = [f"{k}={value}" for k, value in volume.labels.items() if k.endswith("/zone")]
            where = " or ".join(map(str, volume.required_nodes or zones))
        yield Constraint(RULE, f"volume {claim.name}" + (f" in {where}" if where else ""), nodes)


def _spread(pod: Pod) -> str:
    keys = dict.fromkeys(each.topology_key for each in pod.spec.spread if each.hard)
    return f"topology spread over {' and '.join(keys) or 'the default keys'}"


def _affinity(pod: Pod) -> str:
    kinds = {"pod affinity": pod.spec.affinity, "pod anti-affinity": pod.spec.anti_affinity}
    rules = [
        f"{name} to {term.selector} by {term.topology_key}"
        for name, terms in kinds.items()
        for term in terms
        if not term.weight
    ]
    return " with ".join(rules) or "other pods' anti-affinity to it"
