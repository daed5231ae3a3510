"""Where Kueue's topology-aware scheduling puts pods. It counts room, and ignores fences and scores.

A pod that we build carries the levels that bind it in the annotations below.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from frozendict import frozendict
from msgspec.structs import replace

from rebalance.model.base import HOSTNAME
from rebalance.model.kueue import POD_SET_NAME, KueueWorkload, PodSet
from rebalance.model.pods import Pod, PodSpec
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selectors import NodeTerm, Requirement
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement

# No real annotation has a space in its key.
SAME_DOMAIN = "same domain"  # the levels down to the one that a pod set requires
TIGHTEST_FIT = "tightest fit"  # the levels at which Kueue picks a domain for one pod, in turn


def narrowed(spec: PodSpec, also: NodeTerm) -> PodSpec:
    """The spec, with its required nodes limited to those that also match this term."""
    terms = (
        NodeTerm(term.expressions + also.expressions, term.fields + also.fields)
        for term in spec.required_nodes or (NodeTerm(),)
    )
    return replace(spec, required_nodes=tuple(terms))


def within_topology(spec: PodSpec, levels: Sequence[str]) -> PodSpec:
    """Kueue uses only nodes that have the label of every level."""
    return narrowed(spec, NodeTerm(tuple(Requirement(level, "Exists", ()) for level in levels)))


def domain_key(levels: Sequence[str], level: str) -> str:
    """The labels down to `level`, since racks of one name in different blocks are two racks."""
    return ",".join(levels[: levels.index(level) + 1])


def is_placed_afresh(snapshot: Snapshot, workload: KueueWorkload) -> bool:
    """Whether the replacement of its one pod would get a node that we can predict."""
    if not (workload.admitted and workload.is_owned_by_pods and workload.size == 1):
        return False
    pod_set = workload.pod_sets[0]
    return bool(pod_set.domains) and snapshot.kueue.levels_of(pod_set.flavors)[-1:] == (HOSTNAME,)


def readmitted_as(workload: KueueWorkload, pod: Pod) -> PodSet | None:
    """The pod's pod set, if Kueue would place that anew once the Workload is active again."""
    sets, name = workload.pod_sets, pod.labels.get(POD_SET_NAME)
    found = next((each for each in sets if len(sets) == 1 or each.name == name), None)
    return found if found and found.domains and not workload.is_owned_by_pods else None


def as_placed_afresh(snapshot: Snapshot, pod: Pod, pod_set: PodSet) -> Pod:
    """A replacement, without the node that Kueue wrote into its victim's selector."""
    levels = snapshot.kueue.levels_of(pod_set.flavors)
    selector = {key: value for key, value in pod.spec.node_selector.items() if key not in levels}
    selector |= pod_set.template.spec.node_selector
    for name in snapshot.kueue.flavors.keys() & pod_set.flavors:
        selector |= snapshot.kueue.flavors[name].node_labels
    spec = within_topology(replace(pod.spec, node_selector=frozendict(selector)), levels)
    asked = pod_set.required_level or pod_set.preferred_level
    chosen = levels[levels.index(asked) :] if asked in levels else levels[-1:]
    keys = " ".join(domain_key(levels, level) for level in chosen)
    marks = {TIGHTEST_FIT: keys}
    if pod_set.required_level in levels and pod_set.count > 1:
        marks[SAME_DOMAIN] = domain_key(levels, pod_set.required_level)
    return replace(pod, spec=spec, annotations=frozendict({**pod.annotations, **marks}))


def tightest_fit(placement: Placement, slots: Counts, keys: Sequence[str]) -> Mask:
    """At each level, the domains with the least room that have any. Ties are all kept."""
    if not keys or not slots.any():
        return slots > 0
    domains = placement.domains(keys[0])
    totals, nodes = domains.totals(slots), placement.nowhere()
    least: Mask = (slots > 0) & (totals == totals[slots > 0].min())
    if len(keys) == 1:
        return least
    for domain in np.unique(domains.ids[least]):
        nodes |= tightest_fit(placement, slots * (domains.ids == domain), keys[1:])
    return nodes


def domains_by_room(placement: Placement, slots: Counts, key: str) -> Iterator[tuple[int, Mask]]:
    """Each domain that has room, with how many pods it could take, the least first."""
    domains = placement.domains(key)
    totals = domains.totals(slots)
    found = set(zip(totals[slots > 0].tolist(), domains.ids[slots > 0].tolist(), strict=True))
    for room, domain in sorted(found):
        yield room, domains.ids == domain
