"""The model of pods that should leave where they are, one by one or a whole node's at once."""

import math
from collections.abc import Collection, Sequence
from itertools import islice

from rebalance.goals.findings import Evacuation
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.solver.bounds.relaxation import Relaxation, RelaxedMove, open_nodes
from rebalance.solver.first_fit import first_fit
from rebalance.solver.linked_moves import linked_moves
from rebalance.solver.milp.assignment import Assignment, Draft
from rebalance.solver.milp.formulation import Formulation, Price, Proposal, Solved, affordable
from rebalance.solver.milp.room_candidates import RoomCandidates
from rebalance.solver.victims import ReplacementClass

_PLENTY = 30
_PODS_A_FINDING = 24  # of an overloaded node's pods, those that would relieve it most
_LEAST_CANDIDATES = 100


class EvacuationModel(Formulation[Evacuation]):
    @property
    def _is_all_or_nothing(self) -> bool:
        return self.victims.simulation.request.is_all_or_nothing

    def solve(
        self, cuts: Sequence[Collection[str]], deadline: float, *, wide: bool
    ) -> Solved | None:
        helped = wide and any(found.empties for found in self.findings)
        chosen, pruned = self._candidates(
            (3 if wide else 1) * max(2 * self.budget, _LEAST_CANDIDATES), helped=helped
        )
        groups = [
            group
            for found, pods in chosen.items()
            for group in self.victims.groups(pods, improving=not found.empties)
        ]
        phases, whole = 1, self.unpruned
        if helped and chosen:
            groups += self.victims.groups(self._helpers(chosen), improving=False)
            phases = 3 if whole else 2
        assignment = Assignment(
            self.victims, self.capacity, groups, cuts, is_pruned=not whole, phases=phases
        )
        emptied = self.victims.simulation.mask(found.empties for found in chosen)
        assignment.route(min(self.budget, _PLENTY), emptied)
        gains = {
            found: self._add_gain(assignment, found, pods, place / len(chosen), helped=helped)
            for place, (found, pods) in enumerate(chosen.items())
        }
        solution = assignment.program.solve(deadline, self.to_beat)
        if solution is None:
            return None
        drafts = assignment.drafts(solution)
        if any(found.empties for found in chosen):
            met = [found for found, variable in gains.items() if solution.values[variable]]
            proposals = self._emptying(met, drafts)
        else:
            of_pod = {draft.victim.key: draft for draft in drafts}
            proposals = [
                Proposal((found,), (of_pod[pod.key],))
                for found, pods in chosen.items()
                for pod in pods
                if pod.key in of_pod
            ]
        partial = bool(proposals) and not self._is_all_or_nothing
        pruned |= any(found.empties for found in self.findings)
        return Solved(proposals, solution.gain, pruned, solution.timed_out, partial)

    def heuristic_fixes(self) -> list[Proposal]:
        if not self._is_all_or_nothing:
            return []
        free = [each for each in self.findings if not any(map(self.victims.refusal, each.relief))]
        pods = [pod for found in free for pod in found.relief]
        drafts = first_fit(self.victims, pods)
        if len(drafts) < len(pods) <= _LEAST_CANDIDATES:
            return []  # the model is small enough to place them all together
        placed = {draft.victim for draft in drafts}
        met = [found for found in free if placed.issuperset(found.relief)]
        return self._emptying(met, drafts)

    def bound(self, evictions: int) -> int:
        prices = []
        for found in self.findings:
            movable = [pod for pod in found.relief if open_nodes(self.victims, pod).any()]
            if found.empties and len(movable) == len(found.relief):
                prices.append(Price(len(movable) / found.excess, found.excess))
            elif not found.empties and (relief := [found.relief[pod] for pod in movable]):
                prices.append(Price(1 / max(1, *relief), min(found.excess, sum(relief))))
        return affordable(prices, evictions)

    def wanted_nodes(self) -> Mask:
        return self.placement.mask(found.empties for found in self.findings)

    def add_relaxed_gain(self, relaxation: Relaxation) -> None:
        program = relaxation.program
        for found in self.findings:
            relief = [
                (move.variable, -max(found.relief.get(pod, 0) for pod in move.pods))
                for move in relaxation.moves
                if self._may_help(move)
            ]
            if not found.empties:
                program.require([(program.variable(found.excess, gain=1), 1), *relief], most=0)
                continue
            node, emptied = (
                self.placement.index[found.empties],
                program.variable(1, gain=found.excess),
            )
            program.require([(emptied, len(found.relief)), *relief], most=0)
            arrivals = [(move.variable, 1) for move in relaxation.moves if move.target == node]
            most = len(self.placement.snapshot.pods)
            program.require([*arrivals, (emptied, most)], most=most)

    def _may_help(self, move: RelaxedMove) -> bool:
        goal = self.victims.evaluator.goal
        if not goal.has_fixed_costs:
            return True
        costs = goal.arrival_cost(move.replacement).values()
        return any(cost[move.target] < cost[move.source] for cost in costs)

    def _candidates(self, most: int, *, helped: bool) -> tuple[dict[Evacuation, list[Pod]], bool]:
        chosen: dict[Evacuation, list[Pod]] = {}
        taken: set[str] = set()
        pruned = False
        for found in sorted(self.findings, key=lambda f: len(f.relief) if f.empties else 0):
            if len(taken) >= most and not self._is_all_or_nothing:
                return chosen, True
            movable = (
                pod
                for pod in by_relief(found)
                if pod.key not in taken
                and not self.victims.refusal(pod)
                and self._may_get_a_spot(pod, improving=not found.empties, helped=helped)
            )
            if found.empties and any(map(self.victims.refusal, found.relief)):
                continue
            pods = list(
                movable if found.empties else islice(movable, found.excess + _PODS_A_FINDING)
            )
            pruned |= next(movable, None) is not None
            if pods and (not found.empties or len(pods) == len(found.relief)):
                chosen[found] = pods
                taken.update(pod.key for pod in pods)
        return chosen, pruned

    def _may_get_a_spot(self, pod: Pod, *, improving: bool, helped: bool) -> bool:
        if helped:
            found = self.victims.replacement_class(pod, improving=improving)
            return isinstance(found, ReplacementClass)
        return not self.victims.obstacle(pod, improving=improving)

    def _helpers(self, chosen: dict[Evacuation, list[Pod]]) -> list[Pod]:
        """Pods on other nodes, whose moving could make room for those that have to go."""
        candidates = RoomCandidates(self.victims, self.capacity)
        own = {pod.key: pod for pods in chosen.values() for pod in pods}
        candidates.pods |= own
        if self.unpruned:
            candidates.take_everything(self.unpruned)
        else:
            candidates.take_helpers(for_all=self._is_all_or_nothing)
        # A service that the drain disturbs already loses no further replica to it.
        workload = self.placement.snapshot.workload_id
        drained = {workload(pod) for pod in own.values()} if self._is_all_or_nothing else set()
        others = (pod for key, pod in candidates.pods.items() if key not in own)
        return [pod for pod in others if workload(pod) not in drained]

    def _add_gain(
        self,
        assignment: Assignment,
        found: Evacuation,
        pods: list[Pod],
        lateness: float,
        *,
        helped: bool,
    ) -> int:
        program, departures = assignment.program, assignment.departures_of(pods)
        # Among equals, the findings that the goal put first.
        cost = lateness / (2 * self.budget + 2) / found.excess
        if not found.empties:
            gain = program.variable(found.excess, gain=1, cost=cost)
            relief = [(d.variable, -found.relief[d.group.pods[0]]) for d in departures]
            program.require([(gain, 1), *relief], most=0)
            return gain
        emptied = program.variable(1, gain=found.excess, cost=cost)
        for group in dict.fromkeys(each.group for each in departures):
            gone = [(each.variable, 1) for each in departures if each.group is group]
            most = math.inf if helped else 0  # they may go to help empty another node
            program.require([*gone, (emptied, -len(group.pods))], least=0, most=most)
        for arrival in assignment.arriving.get(self.placement.index[found.empties], ()):  # big-M
            program.require([(arrival.variable, 1), (emptied, self.budget)], most=self.budget)
        return emptied

    def _emptying(self, met: list[Evacuation], drafts: list[Draft]) -> list[Proposal]:
        index = self.placement.index
        return [
            Proposal(tuple(own), tuple(moves), tuple(index[each.empties] for each in own))
            for nodes, moves in linked_moves(self.placement, drafts, ())
            if (own := [found for found in met if index[found.empties] in nodes])
        ]


def by_relief(found: Evacuation) -> list[Pod]:
    return sorted(found.relief, key=lambda pod: -found.relief[pod])
