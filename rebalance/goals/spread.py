"""The `spread` goal: fewer pods out of place under the spread rules that they declare."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, get_args

import numpy as np
from msgspec.structs import replace

from rebalance.goals import skew
from rebalance.goals.findings import Skew
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures, total
from rebalance.model.base import ZONE, Frozen, Labels
from rebalance.model.pods import Pod, PodSpec, SpreadConstraint
from rebalance.model.requests import requests
from rebalance.model.values.selector_syntax import parse_selector
from rebalance.model.values.selectors import Selector
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.membership import Query, QueryIndex
from rebalance.policy.schema import Policy
from rebalance.policy.values import LabelKey, NamespaceName, Positive, Section, SelectorText
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.pod_terms import term_matches
from rebalance.scheduler.spread_rules import effective_selector, eligible_nodes, included_nodes

_Kind = Literal["DoNotSchedule", "ScheduleAnyway"]


class AssumedRule(Section, frozen=True):
    """A soft spread constraint for chosen workloads that declare none over this key."""

    namespaces: tuple[NamespaceName, ...] = ()
    labels: SelectorText = ""  # of their pods
    topology_key: LabelKey = ZONE
    max_skew: Positive = 1


class SpreadSettings(GoalSettings, frozen=True):
    # The kinds to mend. Whatever is named here, no fix may worsen a constraint of either kind.
    constraints: tuple[_Kind, ...] = get_args(_Kind)
    # Mend a preferred anti-affinity between a workload's own pods. It is kept in any case.
    preferences: bool = True
    undeclared: tuple[AssumedRule, ...] = ()


_Origin = Literal["constraint", "preference", "policy"]
_REPLICATING = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")


@dataclass(frozen=True, eq=False)
class _Layout:
    """The domains of one topology key among the nodes that a constraint counts."""

    domain_of: Counts
    domains: int


class _Rule(Frozen, frozen=True):
    """One constraint, however many pods declare it."""

    namespace: str
    selector: Selector
    topology_key: str
    max_skew: int
    hard: bool
    capped: bool
    layout: _Layout
    origin: _Origin


class Spread(Goal[SpreadSettings]):
    name = "spread"
    rank = 20
    settings_type = SpreadSettings
    gains = "put {} more pods in place"

    def __init__(self, scheduler: Scheduler, policy: Policy, settings: SpreadSettings) -> None:
        super().__init__(scheduler, policy, settings)
        self._layouts: dict[tuple[str, bytes], _Layout] = {}
        self._skews: dict[_Rule, Skew | None] = {}
        self.placement.watch_changes(self._forget)
        self._rules_counting = lru_cache(None)(self._find_rules_counting)

    def figures(self) -> dict[str, int]:
        return {"Spread excess": sum(found.excess for found in self.findings())}

    def findings(self) -> Iterator[Skew]:
        for rules in self._rules.values():
            for rule, subject in rules.items():
                if not self._mends(rule):
                    continue
                if rule not in self._skews:
                    self._skews[rule] = self._skew(rule, subject)
                if found := self._skews[rule]:
                    yield found

    def measure(self, pods: Collection[Pod]) -> Measures:
        """Each rule's excess, and under `(rule,)` its pods on nodes that it does not count."""
        parts: dict[Hashable, int] = {}
        for rule in {r for pod in pods for r in self._rules_counting(pod.namespace, pod.labels)}:
            counted, counts = self._count(rule)
            members = self.placement.members(rule.namespace, rule.selector)
            parts[rule] = _excess(rule, skew.histogram(counts.values(), rule.layout.domains))
            parts[(rule,)] = sum(not pod.terminating for pod in members) - len(counted)
        return parts

    def improvement(self, change: Measures) -> int:
        """One rule is never traded for another, and a pod that is only hidden is no gain."""
        rules = [part for part in change if isinstance(part, _Rule)]
        if worsened := sum(max(change[rule], 0) for rule in rules):
            return -worsened
        return sum(max(-change[rule] - max(change[(rule,)], 0), 0) for rule in rules)

    def node_classes(self, pod: Pod) -> Iterator[Counts]:
        for rule in self._rules_counting(pod.namespace, pod.labels):
            counts = self._count(rule)[1]
            by_domain = np.zeros(len(self.placement.nodes) + 1, np.int64)
            by_domain[[*counts, -1]] = [*counts.values(), -1]
            yield by_domain[rule.layout.domain_of]

    def arrival_cost(self, pod: Pod) -> Costs:
        costs: dict[Hashable, Counts] = {}
        for rule in self._rules_counting(pod.namespace, pod.labels):
            counts = self._count(rule)[1]
            before = skew.histogram(counts.values(), rule.layout.domains)
            by_count = {
                count: _excess(rule, skew.with_one_more(before, count)) - _excess(rule, before)
                for count, _ in before
            }
            by_domain = np.full(len(self.placement.nodes) + 1, by_count.get(0, 0), np.int64)
            by_domain[list(counts)] = [by_count[count] for count in counts.values()]
            # A pod on a node that is not counted is only hidden, so that is never the better place.
            by_domain[-1] = max(by_count.values(), default=0)
            costs[rule] = by_domain[rule.layout.domain_of]
        return costs

    def departure_cost(self, pod: Pod) -> Costs:
        costs: dict[Hashable, Counts] = {}
        for rule in self._rules_counting(pod.namespace, pod.labels):
            counts = self._count(rule)[1]
            before = _excess(rule, skew.histogram(counts.values(), rule.layout.domains))
            if (domain := int(rule.layout.domain_of[self.placement.index[pod.node]])) >= 0:
                counts[domain] -= not pod.terminating
            after = _excess(rule, skew.histogram(counts.values(), rule.layout.domains))
            costs[rule] = np.array([after - before], np.int64)
        return costs

    def order(self, costs: Costs) -> list[Counts]:
        worsened = total(np.maximum(cost, 0) for cost in costs.values())
        return [worsened, total(costs.values())]

    def _mends(self, rule: _Rule) -> bool:
        if rule.origin != "constraint":
            return rule.origin == "policy" or self.settings.preferences
        return ("DoNotSchedule" if rule.hard else "ScheduleAnyway") in self.settings.constraints

    @cached_property
    def _rules(self) -> dict[str, dict[_Rule, str]]:
        """The rules by namespace, each with the first workload that declares it."""
        rules: defaultdict[str, dict[_Rule, str]] = defaultdict(dict)
        snapshot = self.placement.snapshot
        declaring = [
            pod
            for pod in self.placement.initial.examples
            if (pod.spec.spread or pod.spec.anti_affinity or self.settings.undeclared)
            and not pod.terminating
        ]
        for pod in sorted(declaring, key=lambda pod: (pod.namespace, pod.name)):
            for rule in filter(None, self._declared_by(pod)):
                rules[pod.namespace].setdefault(rule, snapshot.workload_key(pod))
        return dict(rules)

    def _declared_by(self, pod: Pod) -> Iterator[_Rule | None]:
        placement = self.placement
        for constraint in pod.spec.spread:
            yield self._rule(pod, constraint, eligible_nodes(placement, pod, constraint))
        for term in pod.spec.anti_affinity:
            if term.weight and term_matches(placement, pod, term, pod):
                # The scheduler picks the domain with the fewest, among the nodes that fit the pod.
                key, keys = term.topology_key, term.match_label_keys
                even = SpreadConstraint(key, selector=term.selector, match_label_keys=keys)
                yield self._soft_rule(pod, even, "preference")
        yield from self._assumed_for(pod)

    def _assumed_for(self, pod: Pod) -> Iterator[_Rule | None]:
        snapshot = self.placement.snapshot
        owner = snapshot.workload(pod.namespace, pod.owner) if self.settings.undeclared else None
        owner = (owner and snapshot.workload(pod.namespace, owner.owner)) or owner
        if owner is None or owner.kind not in _REPLICATING or owner.replicas < 2:
            return
        keys = {each.topology_key for each in pod.spec.spread}
        keys |= {each.topology_key for each in pod.spec.affinity + pod.spec.anti_affinity}
        for rule in self.settings.undeclared:
            in_scope = pod.namespace in (rule.namespaces or (pod.namespace,))
            is_new = rule.topology_key not in keys
            if in_scope and is_new and parse_selector(rule.labels).matches(pod.labels):
                keys.add(rule.topology_key)
                even = SpreadConstraint(rule.topology_key, rule.max_skew, selector=owner.selector)
                yield self._soft_rule(pod, even, "policy")

    def _soft_rule(self, pod: Pod, even: SpreadConstraint, origin: _Origin) -> _Rule | None:
        """The rule of a constraint that the pod does not declare, over the nodes that fit it."""
        even = replace(even, hard=False, honor_taints=True)
        large = self.placement.large_enough(requests(pod))
        return self._rule(pod, even, included_nodes(self.placement, pod, even) & large, origin)

    def _rule(
        self, pod: Pod, constraint: SpreadConstraint, eligible: Mask, origin: _Origin = "constraint"
    ) -> _Rule | None:
        selector, key = effective_selector(pod, constraint), constraint.topology_key
        if selector is None:
            return None
        layout = self._layouts.get((key, eligible.tobytes()))
        if layout is None:
            domain_of = np.where(eligible, self.placement.domains(key).ids, -1).astype(np.int64)
            layout = _Layout(domain_of, len(np.unique(domain_of[domain_of >= 0])))
            self._layouts[key, eligible.tobytes()] = layout
        capped = layout.domains < constraint.min_domains
        max_skew, hard = constraint.max_skew, constraint.hard
        return _Rule(pod.namespace, selector, key, max_skew, hard, capped, layout, origin)

    def _forget(self, pod: Pod, _position: int, _sign: int) -> None:
        if self._skews:
            for rule in self._rules_counting(pod.namespace, pod.labels):
                self._skews.pop(rule, None)

    def _find_rules_counting(self, namespace: str, labels: Labels) -> list[_Rule]:
        return list(self._index.matching(Pod(namespace, "", PodSpec(), labels=labels)))

    @cached_property
    def _index(self) -> QueryIndex[_Rule]:
        index = QueryIndex[_Rule]()
        for namespace, rules in self._rules.items():
            for rule in rules:
                index.add(Query.within(namespace, rule.selector), rule)
        return index

    def _count(self, rule: _Rule) -> tuple[list[Pod], Counter[int]]:
        index = self.placement.index
        members = self.placement.members(rule.namespace, rule.selector)
        pods = [pod for pod in members if not pod.terminating]
        domains = rule.layout.domain_of[[index[pod.node] for pod in pods]].tolist()
        counts = Counter(domains)
        if counts.pop(-1, 0):
            pods = [pod for pod, domain in zip(pods, domains, strict=True) if domain >= 0]
        return pods, counts

    def _skew(self, rule: _Rule, subject: str) -> Skew | None:
        pods, counts = self._count(rule)
        excess = _excess(rule, skew.histogram(counts.values(), rule.layout.domains))
        if not excess:
            return None
        over = rule.topology_key.rpartition("/")[2]
        return Skew(
            subject=subject,
            problem=f"has {excess} of {len(pods)} pods out of place by {over}",
            remedy=f"spread {subject} by {over}",
            namespace=rule.namespace,
            selector=rule.selector,
            topology_key=rule.topology_key,
            pods=tuple(sorted(pods, key=lambda pod: pod.name)),
            domain_of=rule.layout.domain_of,
            counts=counts,
            domains=rule.layout.domains,
            max_skew=rule.max_skew,
            capped=rule.capped,
            excess=excess,
        )


def _excess(rule: _Rule, counts: skew.Histogram) -> int:
    return skew.excess(counts, rule.max_skew, capped=rule.capped)
