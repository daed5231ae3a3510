"""The assignment model that every goal shares: victims out, replacements in, room and budgets.

Moves are made in phases, and a replacement may use only room that was free before its phase. So a
solution can always be carried out in order: chains are found, and swaps that lack a third place are
not.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from rebalance.model.base import PODS
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.protection.budgets import Budget
from rebalance.protection.disruption import GOES_DOWN
from rebalance.solver.capacity import Capacity, amount
from rebalance.solver.milp.program import Program, Solution
from rebalance.solver.victims import Group, ReplacementClass, Victims

_MANY_CLASSES = 20  # then each keeps only some of its targets
_SPARE_TARGETS = 5
_PHASE_COST = 1e-3  # so that a move is made as early as it can be


class Draft(NamedTuple):
    victim: Pod
    target: int | None  # none where there is room to spare, and steering may choose
    phase: int = 0


class Departure(NamedTuple):
    variable: int
    group: Group
    phase: int


class Arrival(NamedTuple):
    variable: int
    replacement_class: ReplacementClass
    node: int  # the target, or one of many that are as good
    phase: int
    counted: bool  # against that node's room


class Assignment:
    def __init__(
        self,
        victims: Victims,
        capacity: Capacity,
        groups: list[Group],
        cuts: Iterable[Collection[str]],
        *,
        is_pruned: bool,
        phases: int = 1,
    ) -> None:
        """Each of `cuts` is a no-good cut: a set of victims that may not all go."""
        self._is_pruned = is_pruned
        self.program = Program(proves_ties=not is_pruned)
        self._victims = victims
        self._phases = phases
        self._capacity = capacity
        self.budget = victims.budgets.left()
        # A gang has one variable for its restart. Only the members that change node are departures.
        self._restarts = {
            gang: self.program.variable(1, cost=gang.size, loss=gang.lost_work)
            for gang in dict.fromkeys(group.gang for group in groups if group.gang)
        }
        self.departures = [
            Departure(self._eviction(group, phase), group, phase)
            for group in groups
            for phase in range(phases)
        ]
        self.arrivals: list[Arrival] = []
        self.leaving: defaultdict[int, list[Departure]] = defaultdict(list)
        self.arriving: defaultdict[int, list[Arrival]] = defaultdict(list)
        self._of_pod: defaultdict[str, list[Departure]] = defaultdict(list)
        for departure in self.departures:
            self.leaving[departure.group.source].append(departure)
            for pod in departure.group.pods:
                self._of_pod[pod.key].append(departure)
        self._limit_evictions(groups, cuts)

    def departures_of(self, pods: Iterable[Pod]) -> list[Departure]:
        """The departures of the groups that these pods are in."""
        return list(dict.fromkeys(d for pod in pods for d in self._of_pod.get(pod.key, ())))

    def route(
        self,
        plenty: int,
        contested: Mask,
        split: Callable[[ReplacementClass, Mask], list[Mask]] | None = None,
    ) -> None:
        """Gives every class its targets, and every target its limit of room.

        `split` divides a class's nodes into sets that are alike to the goal. A set with `plenty` of
        nodes that have room and are not `contested` is one variable, and its room is not counted.
        """
        classes: defaultdict[ReplacementClass, list[Departure]] = defaultdict(list)
        for departure in self.departures:
            classes[departure.group.replacement_class].append(departure)
        for replacement_class, departures in classes.items():
            most = min(self.budget, sum(len(d.group.pods) for d in departures if not d.phase))
            fitting = (
                replacement_class.nodes
                if replacement_class.anywhere
                else replacement_class.nodes & self._capacity.fits(replacement_class.requests)
            )
            first = len(self.arrivals)
            roomy = False
            for nodes in split(replacement_class, fitting) if split else [fitting]:
                roomy = replacement_class.anywhere or int((nodes & ~contested).sum()) >= plenty
                targets = [int(np.argmax(nodes))] if roomy else np.flatnonzero(nodes).tolist()
                if len(classes) > _MANY_CLASSES and not split and self._is_pruned:
                    targets = self._best_targets(replacement_class, targets, contested, most)
                for node in targets:
                    self._arrive(replacement_class, node, 0, most, counted=not roomy)
            is_tight = not self._is_pruned or int((fitting & ~contested).sum()) < most + 2
            if self._phases > 1 and is_tight and not roomy:
                self._add_chains(replacement_class, most)
            for phase in range(self._phases):
                gone = [(d.variable, 1) for d in departures if d.phase == phase]
                come = [(a.variable, -1) for a in self.arrivals[first:] if a.phase == phase]
                self.program.require(gone + come, least=0, most=0)
        for node in list(self.arriving):
            self._limit_room(node)

    def net_arrivals(self, node: int, resource: str) -> list[tuple[int, float]]:
        """Terms for how much more of the resource is used on the node once every move is made."""
        return self._room_terms(node, resource, self._phases)

    def drafts(self, solution: Solution) -> list[Draft]:
        values = solution.values
        spots: defaultdict[tuple[ReplacementClass, int], list[Arrival]] = defaultdict(list)
        for arrival in self.arrivals:
            spots[arrival.replacement_class, arrival.phase] += [arrival] * values[arrival.variable]
        unused = {d.group: list(d.group.pods) for d in self.departures}
        drafts = []
        for variable, group, phase in self.departures:
            for _ in range(values[variable]):
                free = spots[group.replacement_class, phase]
                spot = next((each for each in free if each.node != group.source), free[0])
                free.remove(spot)
                target = spot.node if spot.counted else None
                drafts.append(Draft(unused[group].pop(0), target, phase))
        return drafts

    def _eviction(self, group: Group, phase: int) -> int:
        # All the lesser costs of a plan add up to less than one more victim.
        lesser = (group.disruption + _PHASE_COST * phase) / (2 * self.budget + 2)
        cost = lesser + _PHASE_COST / (2 * self.budget + 2) if group.gang else 1 + lesser
        variable = self.program.variable(len(group.pods), cost=cost, loss=group.lost_work)
        if group.gang:
            restart = self._restarts[group.gang]
            self.program.require([(variable, 1), (restart, -len(group.pods))], most=0)
        if group.disruption >= GOES_DOWN:
            self.program.last_resorts.append(variable)
        return variable

    def _limit_evictions(self, groups: list[Group], cuts: Iterable[Collection[str]]) -> None:
        charged: defaultdict[Budget, list[tuple[int, float]]] = defaultdict(list)
        for variable, group, _ in self.departures:
            for budget in group.charges:
                charged[budget].append((variable, 1))
        for gang, variable in self._restarts.items():
            for budget, members in gang.charges.items():
                charged[budget].append((variable, members))
        self.program.limit_loss(self._victims.budgets.work_left)
        for budget, terms in charged.items():
            self.program.require(terms, most=self._victims.budgets.left(budget))
        if self._phases > 1:
            for group in groups:
                terms = [(d.variable, 1) for d in self.departures_of(group.pods)]
                self.program.require(terms, most=len(group.pods))
        for cut in cuts:
            if all(key in self._of_pod for key in cut):
                variables = {d.variable for key in cut for d in self._of_pod[key]}
                self.program.require([(v, 1) for v in sorted(variables)], most=len(cut) - 1)

    def _arrive(
        self,
        replacement_class: ReplacementClass,
        node: int,
        phase: int,
        most: int,
        *,
        counted: bool,
    ) -> None:
        variable = self.program.variable(1 if replacement_class.alone and counted else most)
        self.arrivals.append(Arrival(variable, replacement_class, node, phase, counted))
        if counted:
            self.arriving[node].append(self.arrivals[-1])

    def _best_targets(
        self, replacement_class: ReplacementClass, nodes: list[int], contested: Mask, most: int
    ) -> list[int]:
        """Picks the tightest fits, which larger pods cannot use, and a few of the loosest."""
        if len(nodes) <= most + _SPARE_TARGETS:
            return nodes
        asked = replacement_class.requests
        room = np.minimum.reduce(
            [self._capacity.spare(name)[nodes] / amount(asked, name) for name in (*asked, PODS)]
        )
        open_nodes = [nodes[i] for i in np.lexsort((room, contested[nodes]))]
        loosest = [nodes[i] for i in np.lexsort((-room, contested[nodes]))]
        half = (most + _SPARE_TARGETS + 1) // 2
        return sorted({*open_nodes[:half], *loosest[:half]})

    def _add_chains(self, replacement_class: ReplacementClass, most: int) -> None:
        """Adds the targets that have room only once some of their own pods have left."""
        asked, shares = replacement_class.requests, {}
        for node, departures in self.leaving.items():
            groups = [each.group for each in departures if not each.phase]
            lacking = {name: n - int(self._capacity.spare(name)[node]) for name, n in asked.items()}
            freed = {n: sum(amount(g.frees, n) * len(g.pods) for g in groups) for n in asked}
            if replacement_class.nodes[node] and all(lacking[n] <= freed[n] for n in asked):
                shares[node] = max((lacking[n] / asked[n] for n in asked if asked[n]), default=0)
        # The nodes that lack least, and then those that have room for one already.
        nearest = sorted(shares, key=lambda node: (shares[node] <= 0, shares[node]))
        for node in nearest[: most + _SPARE_TARGETS] if self._is_pruned else shares:
            for phase in range(1, self._phases):
                self._arrive(replacement_class, node, phase, most, counted=True)

    def _limit_room(self, node: int) -> None:
        arrivals = self.arriving[node]
        for phase in sorted({arrival.phase for arrival in arrivals}):
            asked = {
                name for a in arrivals if a.phase == phase for name in a.replacement_class.requests
            }
            for resource in sorted({*asked, PODS}):
                free = int(self._capacity.spare(resource)[node])
                if resource != PODS or free < self.budget:
                    terms = self._room_terms(node, resource, phase)
                    self.program.require(terms, most=max(0, free))

    def _room_terms(self, node: int, resource: str, phase: int) -> list[tuple[int, float]]:
        come = [a for a in self.arriving.get(node, ()) if a.phase <= phase]
        gone = [d for d in self.leaving.get(node, ()) if d.phase < phase]
        return [
            *((a.variable, amount(a.replacement_class.requests, resource)) for a in come),
            *((d.variable, -amount(d.group.frees, resource)) for d in gone),
        ]
