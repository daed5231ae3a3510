"""Makes room for pods that need particular devices, by trying sets of victims on each node."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from rebalance.goals.findings import DeviceRoom
from rebalance.model.blockers import Blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.protection.disruption import disruption
from rebalance.scheduler.starting import start_on
from rebalance.solver.bounds.relaxation import Relaxation
from rebalance.solver.milp.assignment import Draft
from rebalance.solver.milp.formulation import Formulation, Proposal, Solved, about, unproven

_MOST_SETS = 400  # of victims tried on one node; past it, the search is restricted


class _Room(NamedTuple):
    node: int
    victims: tuple[Pod, ...]


class DeviceRooms(Formulation[DeviceRoom]):
    """One finding a round, the first that can be served. Steering finds the victims' targets."""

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
            if len(rooms) == len(found.pods) and victims and not self._over_budget(victims):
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
    def without_nodes(cls, findings: Sequence[DeviceRoom], nodes: Mask) -> list[DeviceRoom]:
        return [
            replace(each, needs=tuple(replace(n, nodes=n.nodes & ~nodes) for n in each.needs))
            for each in findings
        ]

    def why_not(self, finding: DeviceRoom) -> Blocker:
        for node in np.flatnonzero(finding.needs[0].nodes).tolist():
            everyone = list(self.placement.pods_on(node))
            if victims := self._fewest(finding.pods[0], node, everyone, (), len(everyone)):
                obstacles = (self.victims.obstacle(pod, improving=False) for pod in victims)
                if cause := next(filter(None, obstacles), None):
                    where = f"{cause.subject} is in the way on {self.placement.nodes[node].name}"
                    cause = Blocker(cause.code, "", f"{where}: {cause.message}", cause.remedy)
                if cause := cause or self._over_budget(victims):
                    return about(finding, cause, named=False)
        return unproven(finding)

    def _over_budget(self, victims: Sequence[Pod]) -> Blocker | None:
        budgets, simulation = self.victims.budgets, self.victims.simulation
        return budgets.refusal("", [c for pod in victims for c in simulation.charges(budgets, pod)])

    def _rooms_for(self, found: DeviceRoom, cuts: Sequence[Collection[str]]) -> Iterator[_Room]:
        """The cheapest for each pod in turn, which it leaves on its node."""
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
                most = (
                    len(best.victims) - 1
                    if best
                    else min(self.budget, self.victims.budgets.per_node)
                )
                present = [each for each in pods if self.placement.pod(each.key)]
                if (victims := self._fewest(pod, node, present, cuts, most)) is not None:
                    best = _Room(node, victims)
            if best is None:
                return
            for victim in best.victims:
                self.placement.remove(victim)
            start_on(self.placement, pod, best.node)
            yield best

    def _may_go(self, pod: Pod) -> bool:
        if self.victims.refusal(pod) or self.victims.obstacle(pod, improving=False):
            return False
        simulation = self.victims.simulation
        spots = simulation.scheduler.feasible(simulation.replacement(pod).pod)
        return bool((spots & ~simulation.mask([pod.node])).any())

    def _fewest(
        self, pod: Pod, node: int, among: Sequence[Pod], cuts: Sequence[Collection[str]], most: int
    ) -> tuple[Pod, ...] | None:
        """Those that hold devices are tried first, and the least disruptive of those."""
        if most < 0 or not self._fits_without(pod, node, among):
            return None
        ordered = sorted(
            among, key=lambda p: (not p.generated_claims, disruption(self.placement, p), p.key)
        )
        needed = tuple(p for p in ordered if not self._fits_without(pod, node, {*ordered} - {p}))
        others = [each for each in ordered if each not in needed]
        sets = (
            (*needed, *more)
            for size in range(min(most - len(needed), len(others)) + 1)
            for more in combinations(others, size)
        )
        for victims in islice(sets, _MOST_SETS):
            keys = {victim.key for victim in victims}
            if not any(keys.issuperset(cut) for cut in cuts) and self._fits_without(
                pod, node, victims
            ):
                return victims
        return None

    def _fits_without(self, pod: Pod, node: int, victims: Collection[Pod]) -> bool:
        with self.placement.trial():
            for victim in victims:
                self.placement.remove(victim)
            return bool(self.victims.simulation.scheduler.feasible(pod)[node])
