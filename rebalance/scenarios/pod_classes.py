"""Groups waiting pods that are alike, with what limits where each group can land."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rebalance.controllers.owners import REVISION
from rebalance.controllers.replacement import IDENTITY_LABELS
from rebalance.model.base import HOSTNAME
from rebalance.model.pods import Pod, SpreadConstraint
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.claims import claims_of
from rebalance.placement.devices.counting import Counting
from rebalance.placement.membership import Query, QueryIndex
from rebalance.scheduler import spread_rules
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.pod_terms import term_query

_OWN_LABELS = IDENTITY_LABELS - {REVISION}
_COUNTED_HERE = ("NodeResourcesFit", "PodTopologySpread")


class Spread(NamedTuple):
    """A hard spread rule that counts the class's own pods."""

    key: str
    max_skew: int
    counts: Counts  # by domain, of the pods that it counts now
    eligible: Mask  # by domain
    counts_dead: bool  # some of its nodes are dead
    has_domains: bool  # as many as minDomains; otherwise the emptiest counts as 0
    related: int  # the pods of other classes that it would count too


@dataclass(eq=False)
class PodClass:
    pods: list[Pod]
    open_to: Mask  # the nodes that its labels, taints and volumes allow
    could: Mask = field(init=False)  # no pod of it can land outside these
    sure: Mask = field(init=False)  # these take one, unless room or a rule below is in the way
    spreads: list[Spread] = field(default_factory=list)
    apart: set[str] = field(default_factory=set)  # keys in each domain of which only one fits
    # By key, how many pods of other classes would each close a domain to it.
    closers: Counter[str] = field(default_factory=Counter)
    doubt: str = ""  # why no bound can promise it a place

    @property
    def example(self) -> Pod:
        return self.pods[0]


def pod_classes(scheduler: Scheduler, pods: Iterable[Pod]) -> list[PodClass]:
    groups: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in pods:
        labels: Hashable = pod.labels
        if not _OWN_LABELS.isdisjoint(pod.labels):
            labels = frozenset(item for item in pod.labels.items() if item[0] not in _OWN_LABELS)
        groups[pod.namespace, pod.owner, pod.spec, labels].append(pod)
    classes = [PodClass(own, scheduler.open_to(own[0])) for own in groups.values()]
    for each in classes:
        _find_nodes(scheduler, each)
    _note_anti_affinity(scheduler, classes)
    _note_exclusive_use(scheduler, classes)
    _note_spreads(scheduler, classes)
    return classes


def _find_nodes(scheduler: Scheduler, own: PodClass) -> None:
    pod, placement = own.example, scheduler.placement
    own.could = own.open_to & placement.ready
    own.sure = own.could.copy()
    if own.could.any():
        own.sure &= scheduler.feasible(pod, ignoring=_COUNTED_HERE)
    sought = [term for term in pod.spec.affinity if not term.weight]
    queries = (term_query(placement, pod.namespace, term) for term in sought)
    if unknown := scheduler.unmodelled(pod):
        own.doubt = unknown.message
    elif (own.open_to & ~placement.ready).any():
        own.doubt = "it tolerates the taint of a dead node, so the scheduler may put it there"
    elif not placement.shared(Counting).is_enough_for(pod):
        own.doubt = "it needs particular devices, which other pods may take first"
    elif sought and all(query and query.matches(pod) for query in queries):
        own.doubt = "its pods must be near each other, so the first to land decides for the rest"
    elif not sought:  # otherwise a pod that lands later may open more nodes to it
        own.could = own.sure.copy()


def _note_anti_affinity(scheduler: Scheduler, classes: Sequence[PodClass]) -> None:
    terms = QueryIndex[tuple[PodClass, str]]()
    for own in classes:
        for term in (each for each in own.example.spec.anti_affinity if not each.weight):
            if query := term_query(scheduler.placement, own.example.namespace, term):
                terms.add(query, (own, term.topology_key))
    pairs = set()
    for own in classes:
        for declarer, key in terms.matching(own.example):
            pairs |= {(own, declarer, key), (declarer, own, key)}
    for own, other, key in pairs:
        if own is other:
            own.apart.add(key)
        else:
            own.closers[key] += len(other.pods)


def _note_exclusive_use(scheduler: Scheduler, classes: Sequence[PodClass]) -> None:
    """Host ports, and volumes that only one pod or node may use."""
    ports: defaultdict[tuple[int, str], dict[PodClass, None]] = defaultdict(dict)
    users: defaultdict[str, list[PodClass]] = defaultdict(list)
    for own in classes:
        spec = own.example.spec
        for port in (p for each in spec.containers + spec.init_containers for p in each.host_ports):
            ports[port.port, port.protocol][own] = None
        claims = claims_of(scheduler.placement.snapshot, own.example)
        single = [c.key for c in claims if "ReadWriteOncePod" in c.access_modes or not c.bound]
        for name in (*single, *(disk.identity for disk in spec.inline_disks)):
            users[name].append(own)
    for sharing in ports.values():
        for own in sharing:
            if own.example.spec.has_host_ports:
                own.apart.add(HOSTNAME)
            own.closers[HOSTNAME] += sum(len(other.pods) for other in sharing if other is not own)
    for rivals in (each for each in users.values() if sum(len(c.pods) for c in each) > 1):
        for own in rivals:
            own.doubt = own.doubt or "another pod that waits may take its volume first"


def _note_spreads(scheduler: Scheduler, classes: Sequence[PodClass]) -> None:
    rules = [(own, each) for own in classes for each in scheduler.hard_spread(own.example)]
    counted, related = QueryIndex[int](), Counter[int]()
    for number, (own, constraint) in enumerate(rules):
        if selector := spread_rules.effective_selector(own.example, constraint):
            counted.add(Query.within(own.example.namespace, selector), number)
    for other in classes if rules else ():
        for number in counted.matching(other.example):
            related[number] += 0 if rules[number][0] is other else len(other.pods)
    for number, (own, constraint) in enumerate(rules):
        _note_spread(scheduler, own, constraint, related[number])


def _note_spread(
    scheduler: Scheduler, own: PodClass, constraint: SpreadConstraint, related: int
) -> None:
    placement, pod = scheduler.placement, own.example
    domains = placement.domains(constraint.topology_key)
    own.sure &= domains.labelled
    own.could &= domains.labelled
    if (selector := spread_rules.effective_selector(pod, constraint)) is None:
        return
    keys = tuple(each.topology_key for each in scheduler.hard_spread(pod))
    eligible = spread_rules.nodes_with(placement, keys)
    eligible = eligible & spread_rules.included_nodes(placement, pod, constraint)
    counts = placement.matching(Query.within(pod.namespace, selector)).staying.counts() * eligible
    if selector.matches(pod.labels):
        rule = Spread(
            key=constraint.topology_key,
            max_skew=constraint.max_skew,
            counts=domains.sums(counts),
            eligible=domains.sums(eligible) > 0,
            counts_dead=bool((eligible & ~placement.ready).any()),
            has_domains=domains.distinct(eligible) >= max(constraint.min_domains, 1),
            related=related,
        )
        own.spreads.append(rule)
    elif related or np.any(counts):
        own.doubt = own.doubt or "its hard spread rule counts only other pods"
