"""Which nodes a pod's tolerations, node selector and node affinity allow. No eviction alters it."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from rebalance.model.base import Labels
from rebalance.model.nodes import PREFER_NO_SCHEDULE, Taint, Toleration
from rebalance.model.pods import PodSpec, PreferredNodeTerm
from rebalance.model.values.selectors import NodeTerm, Selector
from rebalance.placement.arrays import CACHED_ARRAYS, Counts, Mask, sealed
from rebalance.placement.domains import Domains
from rebalance.placement.placement import Placement


def tolerated(tolerations: Sequence[Toleration], taint: Taint) -> bool:
    return any(each.tolerates(taint) for each in tolerations)


class NodeRules:
    """Each rule's nodes, cached on the fields that it reads. Use `placement.shared(NodeRules)`."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        nodes = placement.nodes
        self.names = Domains([node.name for node in nodes])
        kinds: dict[tuple[Taint, ...], int] = {}
        self._kind_of = np.array([kinds.setdefault(n.taints, len(kinds)) for n in nodes], np.intp)
        self._kinds = list(kinds)
        cache = lru_cache(CACHED_ARRAYS)
        self.tolerable = cache(self._tolerable)
        self.soft_taints = cache(self._soft_taints)
        self.preference = cache(self._preference)
        self.any_term = cache(self._any_term)
        self._selected = cache(self._select)

    def selected(self, spec: PodSpec) -> Mask:
        """The nodes that meet the node selector and the required node affinity."""
        return self._selected(spec.node_selector, spec.required_nodes)

    def barriers(self, tolerations: tuple[Toleration, ...]) -> dict[Taint, Mask]:
        """The nodes that a taint closes, under the first taint of each that does."""
        first = enumerate(self._first_barriers(tolerations))
        return self._nodes_by_taint((kind, taint) for kind, taint in first if taint is not None)

    @cached_property
    def softly_tainted(self) -> dict[Taint, Mask]:
        """The nodes that have each PreferNoSchedule taint."""
        return self._nodes_by_taint(
            (kind, taint)
            for kind, taints in enumerate(self._kinds)
            for taint in taints
            if taint.effect == PREFER_NO_SCHEDULE
        )

    def _nodes_by_taint(self, kinds: Iterable[tuple[int, Taint]]) -> dict[Taint, Mask]:
        nodes: dict[Taint, Mask] = {}
        for kind, taint in kinds:
            nodes[taint] = (self._kind_of == kind) | nodes.get(taint, False)
        return nodes

    def _first_barriers(self, tolerations: tuple[Toleration, ...]) -> list[Taint | None]:
        def bars(taint: Taint) -> bool:
            return taint.effect != PREFER_NO_SCHEDULE and not tolerated(tolerations, taint)

        return [next(filter(bars, taints), None) for taints in self._kinds]

    def _tolerable(self, tolerations: tuple[Toleration, ...]) -> Mask:
        passable = [taint is None for taint in self._first_barriers(tolerations)]
        return sealed(np.array(passable, np.bool_)[self._kind_of])

    def _soft_taints(self, tolerations: tuple[Toleration, ...]) -> Counts:
        counts = [
            sum(t.effect == PREFER_NO_SCHEDULE and not tolerated(tolerations, t) for t in taints)
            for taints in self._kinds
        ]
        return np.array(counts, np.int64)[self._kind_of]

    def _select(self, labels: Labels, terms: tuple[NodeTerm, ...] | None) -> Mask:
        return sealed(self._placement.nodes_matching(Selector.of(labels)) & self.any_term(terms))

    def _any_term(self, terms: tuple[NodeTerm, ...] | None) -> Mask:
        mask = np.full(len(self._kind_of), terms is None)
        for term in terms or ():
            mask |= self._term(term)
        return sealed(mask)

    def _preference(self, terms: tuple[PreferredNodeTerm, ...]) -> Counts:
        weights = np.zeros(len(self._kind_of), np.int64)
        for each in terms:
            weights += each.weight * self._term(each.term)
        return weights

    def _term(self, term: NodeTerm) -> Mask:
        says_something = bool(term.expressions or term.fields)
        mask = self._placement.nodes_matching(Selector(term.expressions)) & says_something
        for requirement in term.fields:
            mask &= self.names.accepted(requirement)
        return mask
