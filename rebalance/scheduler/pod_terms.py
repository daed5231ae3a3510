"""Which pods an affinity or anti-affinity term matches, and which terms match a pod."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from rebalance.model.base import NAMESPACE_NAME
from rebalance.model.pods import Pod, PodSpec, PodTerm
from rebalance.model.values.selectors import Selector
from rebalance.placement.arrays import NodeCounts
from rebalance.placement.membership import Query, QueryIndex
from rebalance.placement.placement import Placement


def term_matches(placement: Placement, declarer: Pod, term: PodTerm, other: Pod) -> bool:
    """Whether a term of `declarer` selects `other`, wherever the two are."""
    query = term_query(placement, declarer.namespace, term)
    return query is not None and query.matches(other)


def term_query(placement: Placement, namespace: str, term: PodTerm) -> Query | None:
    """The pods that a term of a pod in `namespace` selects; None if it can select none."""
    if term.selector is None:
        return None
    if term.namespace_selector is None:
        return Query(frozenset(term.namespaces or [namespace]), term.selector)
    if not term.namespace_selector.requirements:
        return Query(None, term.selector)
    selected = placement.shared(_Namespaces).matching(term.namespace_selector)
    return Query(selected.union(term.namespaces) if term.namespaces else selected, term.selector)


class _Namespaces:
    def __init__(self, placement: Placement) -> None:
        known = placement.snapshot.namespaces
        self._labels = {
            name: known[name].labels if name in known else {NAMESPACE_NAME: name}
            for name in {*known, *(pod.namespace for pod in placement.snapshot.pods)}
        }
        self.matching = cache(self._matching)

    def _matching(self, selector: Selector) -> frozenset[str]:
        return frozenset(name for name, labels in self._labels.items() if selector.matches(labels))


class ResidentTerm(NamedTuple):
    """One term, and how many pods on each node declare it."""

    topology_key: str
    repels: bool
    weight: int  # 0 for a required term
    declarers: NodeCounts
    query: Query  # the pods that it matches


class ResidentTerms:
    """The terms of the pods that are on nodes. Use `placement.shared(ResidentTerms)`."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._index: QueryIndex[ResidentTerm] = QueryIndex()
        self._counters: dict[tuple[Query, str, bool, int], NodeCounts] = {}
        self._counters_of = cache(self._file_terms)
        for group in placement.initial.alike:
            if group.bound:
                for counts in self._counters_for(group.first):
                    counts.add_each(group.positions)
        placement.watch_changes(self._change)

    def matching(self, pod: Pod) -> list[ResidentTerm]:
        return [resident for resident in self._index.matching(pod) if resident.declarers.total]

    def _change(self, pod: Pod, position: int, sign: int) -> None:
        for counts in self._counters_for(pod):
            counts.add(position, sign)

    def _counters_for(self, pod: Pod) -> Sequence[NodeCounts]:
        has_terms = pod.spec.affinity or pod.spec.anti_affinity
        return self._counters_of(pod.namespace, pod.spec) if has_terms else ()

    def _file_terms(self, namespace: str, spec: PodSpec) -> list[NodeCounts]:
        counters = []
        for repels, terms in ((False, spec.affinity), (True, spec.anti_affinity)):
            for term in terms:
                if (query := term_query(self._placement, namespace, term)) is None:
                    continue
                key = (query, term.topology_key, repels, term.weight)
                if key not in self._counters:
                    counts = self._counters[key] = NodeCounts(len(self._placement.nodes))
                    resident = ResidentTerm(term.topology_key, repels, term.weight, counts, query)
                    self._index.add(query, resident)
                counters.append(self._counters[key])
        return counters
