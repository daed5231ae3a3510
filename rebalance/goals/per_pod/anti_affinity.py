"""The `antiAffinity` goal: part the pods that a required anti-affinity should keep apart.

The measure counts conflicts: a term, the pod that has it, and a pod that it matches in the same
domain. Either pod may move. A terminating pod is in no conflict, as that one mends itself.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from rebalance.goals.goal import Costs, GoalSettings
from rebalance.goals.per_pod.base import PerPodGoal
from rebalance.model.pods import Pod, PodSpec
from rebalance.placement.arrays import Counts, NodeCounts
from rebalance.placement.membership import Query, QueryIndex
from rebalance.placement.placement import Placement
from rebalance.scheduler.pod_terms import term_query
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key

_Term = tuple[Query, str]  # the pods that it repels, and its topology key


class _Conflicts:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._declarers: dict[_Term, NodeCounts] = {}
        self._index: QueryIndex[_Term] = QueryIndex()
        self._terms = cache(self._file_terms)
        placement.watch(self._change)

    def concern(self, pod: Pod) -> bool:
        return bool(self._terms(pod.namespace, pod.spec)) or any(self._index.matching(pod))

    def by_node(self, pod: Pod, *, placed: bool) -> Counts:
        """The pod's conflicts on each node. If it is placed, only its own node's count is right."""
        placement = self._placement
        total = np.zeros(len(placement.nodes), np.int64)
        for query, key in self._terms(pod.namespace, pod.spec):
            domains = placement.domains(key)
            total += domains.totals(placement.matching(query).staying.counts())
            if placed and query.matches(pod):
                total -= 2 * domains.labelled  # it counts itself here, and again below
        for term in self._index.matching(pod):
            total += placement.domains(term[1]).totals(self._declarers[term].counts())
        return total

    def between(self, pods: list[Pod]) -> int:
        """The conflicts in which both pods are among these."""
        placement = self._placement
        sharing: defaultdict[tuple[_Term, int], list[Pod]] = defaultdict(list)
        terms = {term for pod in pods for term in self._terms(pod.namespace, pod.spec)}
        for term in terms:
            for pod in pods:
                domain = int(placement.domains(term[1]).ids[placement.index[pod.node]])
                if domain >= 0:
                    sharing[term, domain].append(pod)
        count = 0
        for (term, _), near in sharing.items():
            declarers = {pod.key for pod in near if term in self._terms(pod.namespace, pod.spec)}
            matched = {pod.key for pod in near if term[0].matches(pod)}
            count += len(declarers) * len(matched) - len(declarers & matched)
        return count

    def _change(self, pod: Pod, position: int, sign: int) -> None:
        if pod.spec.anti_affinity and not pod.terminating:
            for term in self._terms(pod.namespace, pod.spec):
                self._declarers[term].add(position, sign)

    def _file_terms(self, namespace: str, spec: PodSpec) -> list[_Term]:
        terms = dict.fromkeys(
            (query, term.topology_key)
            for term in spec.anti_affinity
            if not term.weight and (query := term_query(self._placement, namespace, term))
        )
        for term in terms:
            if term not in self._declarers:
                self._declarers[term] = NodeCounts(len(self._placement.nodes))
                self._index.add(term[0], term)
        return list(terms)


class AntiAffinity(PerPodGoal[GoalSettings]):
    name = "antiAffinity"
    rank = 12
    gains = "end {} more anti-affinity conflicts"
    label = "Pods in anti-affinity conflicts"
    remedy = "move {subject} away from the pods that it must not be with"

    def candidates(self) -> Iterator[Pod]:
        """Exactly the pods in conflict, found with one array for all that are alike."""
        conflicts, index = self.placement.shared(_Conflicts), self.placement.index
        alike: defaultdict[EquivalenceKey, list[Pod]] = defaultdict(list)
        for pod in self.placement.pods():
            if pod.node in index and not pod.terminating:
                alike[equivalence_key(pod)].append(pod)
        for pods in alike.values():
            if conflicts.concern(pods[0]):
                by_node = conflicts.by_node(pods[0], placed=True)
                yield from (pod for pod in pods if by_node[index[pod.node]])

    def violation(self, pod: Pod) -> int:
        conflicts = self.placement.shared(_Conflicts)
        if pod.terminating or not conflicts.concern(pod):
            return 0
        return int(conflicts.by_node(pod, placed=True)[self.placement.index[pod.node]])

    def problem_of(self, pod: Pod) -> str:
        return f"in conflict with a required anti-affinity, as on {pod.node}"

    def tier(self, relief: dict[Pod, int]) -> int:
        """The pod in the most conflicts goes first, since that mends them for all the others."""
        return -max(relief.values())

    def excess(self, relief: dict[Pod, int]) -> int:
        return sum(relief.values()) - self.placement.shared(_Conflicts).between(list(relief))

    def node_classes(self, pod: Pod) -> Iterator[Counts]:
        if (conflicts := self.placement.shared(_Conflicts)).concern(pod):
            yield conflicts.by_node(pod, placed=False)

    def arrival_cost(self, pod: Pod) -> Costs:
        conflicts = self.placement.shared(_Conflicts)
        return {self.name: conflicts.by_node(pod, placed=False)} if conflicts.concern(pod) else {}
