"""Makes room for pods that need particular devices, by trying sets of victims on each node."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from rebalance.goals.findings import DevicesWanted
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.protection.disruption import disruption
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import start_on
from rebalance.solver.bounds.relaxation import Relaxation
from rebalance.solver.milp.assignment import Draft
from rebalance.solver.milp.formulation import Formulation, Proposal, Solved
from rebalance.solver.victims import Victims

_MOST_SETS = 400  # of victims tried on one node; past it, the search is restricted


class _Room(NamedTuple):
    node: int
    victims: tuple[Pod, ...]


class DeviceSearch(Formulation[DevicesWanted]):
    """Each round serves the first finding that it can. Steering finds the victims' targets."""

    bars_nodes = True

    def solve(
        self, cuts: Sequence[Collection[str]], deadline: float, *, wide: bool
    ) -> Solved | None:
        firsts = {found.kind: found for found in reversed(self.findings)}
        for found in (each for each in self.findings if firsts[each.kind] is each):
            if time.monotonic() > deadline:
                return None
            with self.placement.trial():
                rooms = list(self._rooms_for(found, cuts))
            victims = [victim for room in rooms for victim in room.victims]
            if len(rooms) == len(found.pods) and victims and not self.victims.over_budget(*victims):
                proposal = Proposal(
                    findings=(found,),
                    drafts=tuple(Draft(victim, None) for victim in victims),
                    clears=tuple(sorted({room.node for room in rooms})),
                    serves=found.pods,
                    queues=frozenset({found.queue} - {""}),
                )
                return Solved([proposal], len(found.pods), pruned=False)
        return Solved([], 0, pruned=False)

    def bound(self, evictions: int) -> int:
        """One victim may free the devices of many pods."""
        return sum(len(found.pods) for found in self.findings) if evictions else 0

    def add_relaxed_gain(self, relaxation: Relaxation) -> None:
        relaxation.program.variable(self.bound(self.budget), gain=1)

    @classmethod
    def without_nodes(cls, findings: Sequence[DevicesWanted], nodes: Mask) -> list[DevicesWanted]:
        return [
            replace(each, needs=tuple(replace(n, nodes=n.nodes & ~nodes) for n in each.needs))
            for each in findings
        ]

    def _rooms_for(self, found: DevicesWanted, cuts: Sequence[Collection[str]]) -> Iterator[_Room]:
        """Yields the cheapest room for each pod in turn, and starts the pod there."""
        simulation = self.victims.simulation
        nodes = (
            np.logical_or.reduce([need.nodes for need in found.needs]) & ~simulation.closed_nodes
        )
        movable = {
            node: [pod for pod in list(self.placement.pods_on(node)) if self._may_go(pod)]
            for node in np.flatnonzero(nodes).tolist()
        }
        for pod in found.pods:
            best: _Room | None = None
            for node, pods in movable.items():
                most = min(self.budget, self.victims.budgets.per_node)
                if best and not self._price(best.victims)[0]:
                    most = len(best.victims) - 1
                present = [each for each in pods if self.placement.pod(each.key)]
                if (
                    victims := fewest_victims(self.victims, pod, node, present, cuts, most)
                ) is not None and (
                    best is None or self._price(victims) < self._price(best.victims)
                ):
                    best = _Room(node, victims)
            if best is None:
                return
            for victim in best.victims:
                self.placement.remove(victim)
            start_on(self.placement, pod, best.node)
            yield best

    def _price(self, victims: Sequence[Pod]) -> tuple[int, int]:
        return self.victims.lost_work(*victims), len(victims)

    def _may_go(self, pod: Pod) -> bool:
        if self.victims.refusal(pod) or self.victims.obstacle(pod, improving=False):
            return False
        simulation = self.victims.simulation
        spots = simulation.scheduler.feasible(simulation.replacement(pod).pod)
        return bool((spots & ~simulation.mask([pod.node])).any())


def fewest_victims(
    victims: Victims,
    pod: Pod,
    node: int,
    among: Sequence[Pod],
    cuts: Sequence[Collection[str]],
    most: int,
) -> tuple[Pod, ...] | None:
    """Pods that have devices are tried first, and the least disruptive of those."""
    fits_without = partial(_fits_without, victims.simulation.scheduler, pod, node)
    if most < 0 or not fits_without(among):
        return None
    ordered = sorted(
        among,
        key=lambda p: (
            not p.generated_claims,
            victims.lost_work(p),
            disruption(victims.placement, p),
            p.key,
        ),
    )
    needed = tuple(p for p in ordered if not fits_without({*ordered} - {p}))
    others = [each for each in ordered if each not in needed]
    sets = (
        (*needed, *more)
        for size in range(min(most - len(needed), len(others)) + 1)
        for more in combinations(others, size)
    )
    for tried in islice(sets, _MOST_SETS):
        keys = {victim.key for victim in tried}
        if not any(keys.issuperset(cut) for cut in cuts) and fits_without(tried):
            return tried
    return None


def _fits_without(scheduler: Scheduler, pod: Pod, node: int, gone: Collection[Pod]) -> bool:
    with scheduler.placement.trial(), scheduler.placement.after_run():
        for victim in gone:
            scheduler.placement.remove(victim)
        return bool(scheduler.feasible(pod)[node])
