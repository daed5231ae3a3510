"""The model of pods that should leave where they are, one by one or a whole node's at once."""

from collections.abc import Collection, Sequence
from itertools import islice

from rebalance.goals.findings import Evacuation
from rebalance.model.blockers import Blocker
from rebalance.model.pods import Pod
from rebalance.solver.assignment import Assignment, Draft
from rebalance.solver.formulation import (
    Formulation,
    Price,
    Proposal,
    Solved,
    about,
    affordable,
    unproven,
)
from rebalance.solver.relaxation import Relaxation, RelaxedMove, open_nodes

_PLENTY = 30
_PODS_A_FINDING = 24  # of an overloaded node's pods, those that would relieve it most
_LEAST_CANDIDATES = 100


class Evacuations(Formulation[Evacuation]):
    def solve(
        self, cuts: Sequence[Collection[str]], deadline: float, *, wide: bool
    ) -> Solved | None:
        chosen, pruned = self._candidates(
            (3 if wide else 1) * max(2 * self.budget, _LEAST_CANDIDATES)
        )
        groups = [
            group
            for found, pods in chosen.items()
            for group in self.victims.groups(pods, improving=not found.empties)
        ]
        assignment = Assignment(self.victims, self.capacity, groups, cuts)
        emptied = self.victims.simulation.mask(found.empties for found in chosen)
        assignment.route(min(self.budget, _PLENTY), emptied)
        for place, (found, pods) in enumerate(chosen.items()):
            self._add_gain(assignment, found, pods, lateness=place / len(chosen))
        solution = assignment.program.solve(deadline)
        if solution is None:
            return None
        drafts = {draft.victim.key: draft for draft in assignment.drafts(solution)}
        proposals = [
            proposal
            for found, pods in chosen.items()
            for proposal in self._proposals(found, [drafts[p.key] for p in pods if p.key in drafts])
        ]
        return Solved(proposals, solution.gain, pruned, solution.timed_out, bool(proposals))

    def bound(self, evictions: int) -> int:
        prices = []
        for found in self.findings:
            movable = [pod for pod in found.relief if open_nodes(self.victims, pod).any()]
            if found.empties and len(movable) == len(found.relief):
                prices.append(Price(len(movable) / found.excess, found.excess))
            elif not found.empties and (relief := [found.relief[pod] for pod in movable]):
                prices.append(Price(1 / max(1, *relief), min(found.excess, sum(relief))))
        return affordable(prices, evictions)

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

    def why_not(self, finding: Evacuation) -> Blocker:
        victims, pods = self.victims, _by_relief(finding)
        if not finding.empties:
            return self._why_none_moves(finding, pods, improving=True)
        if protected := next(filter(None, map(victims.protection, pods)), None):
            return about(finding, protected)
        charges = [
            each for pod in pods for each in victims.simulation.charges(victims.budgets, pod)
        ]
        obstacles = (victims.obstacle(pod, improving=False) for pod in pods)
        cause = victims.budgets.refusal(finding.subject, charges) or next(
            filter(None, obstacles), None
        )
        return about(finding, cause) if cause else unproven(finding)

    def _candidates(self, most: int) -> tuple[dict[Evacuation, list[Pod]], bool]:
        chosen: dict[Evacuation, list[Pod]] = {}
        taken: set[str] = set()
        pruned = False
        for found in sorted(self.findings, key=lambda f: len(f.relief) if f.empties else 0):
            if len(taken) >= most:
                return chosen, True
            movable = (
                pod
                for pod in _by_relief(found)
                if pod.key not in taken
                and not self.victims.refusal(pod)
                and not self.victims.obstacle(pod, improving=not found.empties)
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

    def _add_gain(
        self, assignment: Assignment, found: Evacuation, pods: list[Pod], *, lateness: float
    ) -> None:
        program, departures = assignment.program, assignment.departures_of(pods)
        # Among equals, the findings that the goal put first.
        cost = lateness / (2 * self.budget + 2) / found.excess
        if not found.empties:
            gain = program.variable(found.excess, gain=1, cost=cost)
            relief = [(d.variable, -found.relief[d.group.pods[0]]) for d in departures]
            program.require([(gain, 1), *relief], most=0)
            return
        emptied = program.variable(1, gain=found.excess, cost=cost)
        for variable, group, _ in departures:
            program.require([(variable, 1), (emptied, -len(group.pods))], least=0, most=0)
        for arrival in assignment.arriving.get(self.placement.index[found.empties], ()):
            program.require([(arrival.variable, 1), (emptied, self.budget)], most=self.budget)

    def _proposals(self, found: Evacuation, drafts: list[Draft]) -> list[Proposal]:
        if found.empties and drafts:
            return [Proposal((found,), tuple(drafts), (self.placement.index[found.empties],))]
        return [Proposal((found,), (draft,)) for draft in drafts]


def _by_relief(found: Evacuation) -> list[Pod]:
    return sorted(found.relief, key=lambda pod: -found.relief[pod])
