"""Sorts a landing set into the outcomes that the rest of a fix can tell apart.

A landing set may hold hundreds of nodes, and a fix several moves. Two nodes are one outcome if
every goal measures them alike and no later move depends on which was taken. A later move with more
good nodes than there are moves before it depends on none: each landing fills one node at most.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from rebalance.checker.harmlessness import GoalMove, bans, spot_nodes, zones
from rebalance.checker.measures import Comparison
from rebalance.controllers.owners import is_stateful
from rebalance.model.base import HOSTNAME
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Step
from rebalance.scheduler.starting import equivalence_key
from rebalance.simulation.transition import Transition


class Outcomes:
    def __init__(
        self, comparison: Comparison, step: Step, transitions: Sequence[Transition]
    ) -> None:
        simulation = transitions[0].simulation
        self._placement, self._comparison = simulation.placement, comparison
        self._replacements = [each.replacement for each in transitions]
        fix, moves = step
        special = simulation.mask(fix.clears)
        self._special: list[Mask] = []
        for index in reversed(range(len(moves))):
            self._special.insert(0, special)
            if index:
                source = simulation.mask([moves[index].source])
                good = good_nodes(comparison, transitions[index], moves[index].target, lasting=True)
                good &= ~simulation.mask([*moves[index].fences, *fix.clears]) & ~source
                special = special | source | (good if good.sum() <= index else False)

    def of(self, index: int, landing: Mask) -> list[list[int]]:
        """The nodes of move `index`'s landing set, grouped by outcome."""
        nodes = np.flatnonzero(landing)
        columns = [np.where(self._special[index][nodes], nodes, -1)]
        columns += [
            each[nodes] for each in self._comparison.node_classes(self._replacements[index])
        ]
        keys = self._shared_keys(index) - {HOSTNAME}
        columns += [self._placement.domains(key).ids[nodes] for key in sorted(keys)]
        pod = self._replacements[index]
        if any(pod.owner == later.owner for later in self._replacements[index + 1 :]):
            # Where one pod of a workload lands decides where the next may.
            columns.append(self._placement.shared(spot_nodes)[nodes])
            columns += [zones(self._placement)[nodes]] * is_stateful(pod)
        columns = [column for column in columns if column.min() < column.max()]
        if not columns:
            return [nodes.tolist()]
        groups = defaultdict(list)
        for node, *outcome in zip(nodes.tolist(), *(c.tolist() for c in columns), strict=True):
            groups[tuple(outcome)].append(node)
        return list(groups.values())

    def trace(self, index: int) -> Hashable:
        """All that the rest of the fix can notice of this replacement, wherever it lands."""
        pod = self._replacements[index]
        has_kin = any(pod.labels == later.labels for later in self._replacements[index + 1 :])
        plain = not (
            has_kin
            or pod.spec.device_claims
            or pod.spec.has_host_ports
            or pod.spec.claims
            or self._shared_keys(index)
        )
        return requests(pod) if plain else equivalence_key(pod)

    def _shared_keys(self, index: int) -> set[str]:
        """The topology keys through which this replacement's place bears on a later one's."""
        pod = self._replacements[index]
        return {
            key
            for later in self._replacements[index + 1 :]
            for key in _keys_counting(later, pod) | _keys_counting(pod, later)
        }


def good_nodes(comparison: Comparison, move: Transition, target: str, *, lasting: bool) -> Mask:
    """Those that the move fits now and may use, and that every goal measures like its target.

    With `lasting`, a ban that another move could lift does not count.
    """
    good = move.simulation.scheduler.feasible(move.replacement).copy()
    for ban in bans(GoalMove(move, comparison.goals[0]), lasting=lasting):
        good &= ~ban.nodes
    for classes in comparison.node_classes(move.replacement):
        good &= classes == classes[move.placement.index[target]]
    return good


def _keys_counting(declarer: Pod, other: Pod) -> set[str]:
    spec = declarer.spec
    rules = [(term.topology_key, term.selector) for term in spec.affinity + spec.anti_affinity]
    if declarer.namespace == other.namespace:
        rules += [(constraint.topology_key, constraint.selector) for constraint in spec.spread]
    return {key for key, selector in rules if selector and selector.matches(other.labels)}
