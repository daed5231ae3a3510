"""Where a replacement may land so that every later move of its fix still has a place.

This is the step of a proof by induction. The targets are one way to complete the fix. If each
landing leaves that way open, the fix can be completed however its replacements land.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from rebalance.checker.harmlessness import spot_nodes, zones
from rebalance.checker.measures import Comparison
from rebalance.checker.outcomes import good_nodes, rules_between
from rebalance.controllers.owners import is_stateful
from rebalance.model.base import HOSTNAME, PODS
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts, Mask
from rebalance.plan.plan import Fix, Move
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition


class Ties:
    """How one replacement's place bears on another's, apart from the room that it takes."""

    def __init__(self, simulation: Simulation) -> None:
        self._placement = simulation.placement
        # A drain may worsen a soft rule, and may gather a workload as a last resort.
        self._only_hard = simulation.request.is_mandatory
        self._spot = self._placement.shared(spot_nodes)
        self._has_spot = bool(self._spot.any())

    def domains(self, pod: Pod, other: Pod) -> Iterator[Counts | Mask]:
        """Arrays by node. It matters to the other pod which value of each this one lands on."""
        for key, repels in rules_between(pod, other, only_hard=self._only_hard):
            if not (repels and key == HOSTNAME):
                yield self._placement.domains(key).ids
        if pod.owner == other.owner and self._has_spot:
            yield self._spot
        if pod.owner == other.owner and is_stateful(pod):
            yield zones(self._placement)

    def share_domains(self, pod: Pod, other: Pod) -> bool:
        return next(self.domains(pod, other), None) is not None

    def compete(self, pod: Pod, other: Pod) -> bool:
        """Whether a node that has room for both may still take only one of them."""
        one, two = pod.spec, other.spec
        return bool(
            (HOSTNAME, True) in rules_between(pod, other, only_hard=self._only_hard)
            or (one.has_device_claims and two.has_device_claims)
            or (_has_volumes(pod) and _has_volumes(other))
            or (one.has_host_ports and two.has_host_ports)
            or (pod.owner == other.owner and not self._only_hard)
        )

    def group_of_first(self, pods: Sequence[Pod]) -> list[int]:
        """The positions of the first pod and of all that are tied to it, through others too."""
        group, others = [0], list(range(1, len(pods)))
        for member in group:
            tied = [each for each in others if self._are_tied(pods[member], pods[each])]
            group += tied
            others = [each for each in others if each not in tied]
        return sorted(group)

    def _are_tied(self, pod: Pod, other: Pod) -> bool:
        return self.share_domains(pod, other) or self.compete(pod, other)


class LaterPlaces:
    """The places of a fix's later moves, judged on the placement as it is at each call."""

    def __init__(
        self,
        comparison: Comparison,
        fix: Fix,
        moves: Sequence[Move],
        transitions: Sequence[Transition],
    ) -> None:
        self._simulation = simulation = transitions[0].simulation
        self._placement, self._comparison = simulation.placement, comparison
        self._moves, self._transitions = moves, transitions
        self._pods = [each.replacement for each in transitions]
        self._targets = [self._placement.index[move.target] for move in moves]
        self._vacated = simulation.mask([*fix.clears, *(move.source for move in moves)])
        self._ties = Ties(simulation)
        self._has_choice = cache(self._has_many_good_nodes)

    def kept_by(self, index: int) -> Mask:
        """The nodes that are as good as this move's target, once its victim has gone."""
        pod, target, ties = self._pods[index], self._targets[index], self._ties
        nodes = ~self._vacated
        columns = self._comparison.node_classes(pod)
        for later in range(index + 1, len(self._pods)):
            columns += ties.domains(pod, self._pods[later])
            if ties.compete(pod, self._pods[later]) and not self._has_choice(later):
                nodes[self._targets[later]] = False
        for column in columns:
            nodes &= column == column[target]
        for later in self._crowded_out(index + 1, pod):
            nodes[self._targets[later]] = False
        nodes[target] = True
        return nodes

    def without_a_place(self, first: int) -> Move | None:
        """A move, from `first` on, whose target is closed to it or lacks the room."""
        scheduler, closed = self._simulation.scheduler, self._simulation.closed_nodes
        for later in range(first, len(self._pods)):
            target = self._targets[later]
            is_open = scheduler.open_to(self._pods[later])[target] and not closed[target]
            if not (is_open or self._has_choice(later)):
                return self._moves[later]
        return next((self._moves[later] for later in self._crowded_out(first)), None)

    def _crowded_out(self, first: int, newcomer: Pod | None = None) -> Iterator[int]:
        """The moves from this one on that need their target, and would find no room on it."""
        free = cache(self._placement.free)
        extra = Counter(_amounts(newcomer) if newcomer else ())
        taken: defaultdict[int, Counter[str]] = defaultdict(extra.copy)
        for later in range(first, len(self._pods)):
            move, target = self._transitions[later], self._targets[later]
            asked = _amounts(move.replacement)
            (there := taken[target]).update(asked)
            is_short = any(there[name] > free(name)[target] for name in asked if asked[name])
            if is_short and not self._has_choice(later):
                yield later
            taken[move.source].subtract(_amounts(move.victim))

    def _has_many_good_nodes(self, index: int) -> bool:
        """Whether the move needs no place kept for it, as each other move fills one node only."""
        pod, target = self._pods[index], self._moves[index].target
        others = (*self._pods[:index], *self._pods[index + 1 :])
        if len(self._placement.nodes) <= len(self._pods) or any(
            self._ties.share_domains(pod, other) for other in others
        ):
            return False
        good = good_nodes(self._comparison, self._transitions[index], target, lasting=False)
        with self._placement.trial():  # a spread rule is stricter once the sources are empty
            for each in self._transitions:
                if pod.spec.spread and self._ties.compete(pod, each.replacement):
                    each.depart()
            good &= self._simulation.scheduler.feasible(pod)
        return int((good & ~self._vacated).sum()) >= len(self._pods)


def _amounts(pod: Pod) -> dict[str, int]:
    return {**requests(pod), PODS: 1}


def _has_volumes(pod: Pod) -> bool:
    spec = pod.spec
    return bool(spec.claims or spec.ephemeral_volumes or spec.inline_disks)
