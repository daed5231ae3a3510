"""Sorts a landing set into the outcomes that the rest of a fix can tell apart.

A landing set may have hundreds of nodes, and a fix several moves. Two nodes are one outcome if
every goal measures them alike and no later move depends on which was taken. A later move with more
good nodes than there are moves before it depends on none: each landing fills one node at most.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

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
        pod, *later = self._replacements[index:]
        columns = [np.where(self._special[index][nodes], nodes, -1)]
        columns += [each[nodes] for each in self._comparison.node_classes(pod)]
        keys = self._shared_keys(index) - {HOSTNAME}
        columns += [self._placement.domains(key).ids[nodes] for key in sorted(keys)]
        if any(pod.owner == other.owner for other in later):
            # Where one pod of a workload lands decides where the next may.
            columns.append(self._placement.shared(spot_nodes)[nodes])
            if is_stateful(pod):
                columns.append(zones(self._placement)[nodes])
        columns = [column for column in columns if column.min() < column.max()]
        if not columns:
            return [nodes.tolist()]
        groups = defaultdict(list)
        for node, *outcome in zip(nodes.tolist(), *(c.tolist() for c in columns), strict=True):
            groups[tuple(outcome)].append(node)
        return list(groups.values())

    def trace(self, index: int) -> Hashable:
        """All that the rest of the fix can notice of this replacement, wherever it lands."""
        pod, *later = self._replacements[index:]
        has_kin, spec = any(pod.labels == other.labels for other in later), pod.spec
        takes_more_than_room = spec.has_device_claims or spec.has_host_ports or spec.claims
        plain = not (has_kin or takes_more_than_room or self._shared_keys(index))
        return requests(pod) if plain else equivalence_key(pod)

    def _shared_keys(self, index: int) -> set[str]:
        """The topology keys through which this replacement's place bears on a later one's."""
        pod, *later = self._replacements[index:]
        return {key for other in later for key, _ in rules_between(pod, other)}


def good_nodes(comparison: Comparison, move: Transition, target: str, *, lasting: bool) -> Mask:
    """The nodes that the move fits now and may use, and that every goal measures like its target.

    With `lasting`, a ban that another move could lift does not count.
    """
    good = move.simulation.scheduler.feasible(move.replacement).copy()
    for ban in bans(GoalMove(move, comparison.goals[0]), lasting=lasting):
        good &= ~ban.nodes
    for classes in comparison.node_classes(move.replacement):
        good &= classes == classes[move.placement.index[target]]
    return good


def rules_between(pod: Pod, other: Pod, *, only_hard: bool = False) -> Iterator[tuple[str, bool]]:
    """The topology key of each rule of either pod that counts the other, and whether it repels."""
    for declarer, counted in ((pod, other), (other, pod)):
        spec = declarer.spec
        for repels, terms in ((False, spec.affinity), (True, spec.anti_affinity)):
            for term in terms:
                binds = not (term.weight and only_hard)
                if binds and term.selector and term.selector.matches(counted.labels):
                    yield term.topology_key, repels
        if pod.namespace == other.namespace:
            for rule in spec.spread:
                binds = rule.hard or not only_hard
                if binds and rule.selector and rule.selector.matches(counted.labels):
                    yield rule.topology_key, True
