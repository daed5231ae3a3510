"""The model of spread: the excess that is left of each rule once the moves are made."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import islice, zip_longest

import numpy as np

from rebalance.goals import skew
from rebalance.goals.findings import Skew
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.protection.budgets import Budget
from rebalance.protection.disruption import disruption
from rebalance.solver.bounds.relaxation import Relaxation, open_nodes
from rebalance.solver.milp.assignment import Assignment
from rebalance.solver.milp.formulation import Formulation, Price, Proposal, Solved, affordable
from rebalance.solver.milp.program import Program
from rebalance.solver.victims import ReplacementClass

_Change = defaultdict[int, list[tuple[int, float]]]  # by domain, terms for the pods that it gains

_UNPRUNED_PODS = 300
_PLENTY = 20  # nodes with room in one domain; if they run out, the next round sees it
_MOST_MOVES = 200  # in one round, as a model of independent rules gains nothing from size


class SkewModel(Formulation[Skew]):
    def solve(
        self, cuts: Sequence[Collection[str]], deadline: float, *, wide: bool
    ) -> Solved | None:
        self._pruned = sum(len(found.pods) for found in self.findings) > _UNPRUNED_PODS
        pods = self._candidates(3 if wide else 1)
        groups, whole = self.victims.groups(pods, improving=True), self.unpruned
        assignment = Assignment(self.victims, self.capacity, groups, cuts, is_pruned=not whole)
        self._rules_of: dict[str, list[Skew]] = {pod.key: [] for pod in pods}
        namespaces = {pod.namespace for pod in pods}
        for found in (each for each in self.findings if each.namespace in namespaces):
            for pod in found.pods:
                self._rules_of.get(pod.key, []).append(found)
        self._involved = list(dict.fromkeys(f for rules in self._rules_of.values() for f in rules))
        assignment.route(min(self.budget, _PLENTY), self.placement.nowhere(), self._split)
        for found in self._involved:
            _add_excess(assignment.program, found, _change(assignment, found))
        solution = assignment.program.solve(deadline)
        if solution is None:
            return None
        proposals = [
            Proposal(tuple(self._rules_of[draft.victim.key]), (draft,))
            for draft in assignment.drafts(solution)
        ]
        return Solved(
            _interleaved(proposals),
            solution.gain,
            self._pruned,
            solution.timed_out,
            bool(proposals),
        )

    def bound(self, evictions: int) -> int:
        mendable = [
            found
            for found in self.findings
            if any(self._could_change_domain(found, pod) for pod in found.pods)
        ]
        # One move can mend a rule for each that counts the pod.
        rules = Counter(id(pod) for found in mendable for pod in found.pods)
        prices = [
            Price(1 / max(rules[id(pod)] for pod in found.pods), found.excess) for found in mendable
        ]
        return affordable(prices, evictions)

    def add_relaxed_gain(self, relaxation: Relaxation) -> None:
        for found in self.findings:
            change: _Change = defaultdict(list)
            for variable, pods, replacement, source, target in relaxation.moves:
                for pod, node, sign in ((pods[0], source, -1), (replacement, target, 1)):
                    if _counts(found, pod) and (domain := int(found.domain_of[node])) >= 0:
                        change[domain].append((variable, sign))
            _add_excess(relaxation.program, found, change)

    def _could_change_domain(self, found: Skew, pod: Pod) -> bool:
        domains = found.domain_of[open_nodes(self.victims, pod)]
        return bool((domains != found.domain_of[self.placement.index[pod.node]]).any())

    def _candidates(self, width: int) -> list[Pod]:
        """Picks enough victims to spend the budget, from as few rules as that takes."""
        victims, budgets = self.victims, self.victims.budgets
        if not self._pruned:
            return [
                pod
                for found in self.findings
                for pod in surplus(self.placement, found)
                if not victims.refusal(pod)
            ]
        chosen: list[Pod] = []
        supply = 0
        drawn: Counter[Budget] = Counter()
        for found in self.findings:
            namespace = budgets.charged_for(found.namespace, "")[-1]
            wanted = min(found.excess, width * budgets.left(namespace) - drawn[namespace])
            if wanted <= 0:
                continue
            movable = (
                pod
                for pod in surplus(self.placement, found, gently=True)
                if not victims.refusal(pod)
            )
            tried = islice(movable, width * (2 * wanted + 8))
            spotted = (pod for pod in tried if not victims.obstacle(pod, improving=True))
            pods = list(islice(spotted, width * (wanted + wanted // 4 + 1)))
            chosen += pods
            drawn[namespace] += min(wanted, len(pods))
            supply += min(wanted, len(pods))
            if supply >= width * min(self.budget, _MOST_MOVES):
                break
        return chosen

    def _split(self, replacement_class: ReplacementClass, nodes: Mask) -> list[Mask]:
        """Divides the nodes by domain, and keeps the emptiest if there are far too many."""
        rules = [found for found in self._involved if _counts(found, replacement_class.example)]
        positions = np.flatnonzero(nodes)
        cell = np.zeros(len(positions), np.int64)
        for found in rules:
            cell = np.unique(
                cell * (len(nodes) + 1) + found.domain_of[positions], return_inverse=True
            )[1]
        cells, first = np.unique(cell, return_index=True)
        most = max((2 * found.excess + _PLENTY for found in rules), default=1)
        if len(cells) > most:
            self._pruned = True
            crowding = [
                sum(found.counts.get(int(found.domain_of[node]), 0) for found in rules)
                for node in positions[first].tolist()
            ]
            room = self.capacity.replacement_slots(replacement_class.requests)[positions[first]]
            cells = cells[np.lexsort((-room, np.array(crowding)))[:most]]
        masks = np.zeros((len(cells), len(nodes)), np.bool_)
        masks[:, positions] = cell == cells[:, None]
        return list(masks)


def surplus(placement: Placement, found: Skew, *, gently: bool = False) -> list[Pod]:
    """The pods whose going could help, in the order that would level the domains."""
    index = placement.index
    pods: Sequence[Pod] = found.pods
    if gently:
        pods = sorted(pods, key=lambda pod: disruption(placement, pod))
    lowest = min(found.counts.values()) if len(found.counts) == found.domains else 0
    left = dict(found.counts)
    heights = []
    for pod in pods:
        domain = int(found.domain_of[index[pod.node]])
        if found.capped or found.counts[domain] > lowest + 1:
            heights.append((left[domain], pod))
            left[domain] -= 1
    return [pod for _, pod in sorted(heights, key=lambda pair: -pair[0])]


def _counts(found: Skew, pod: Pod) -> bool:
    return found.namespace == pod.namespace and found.selector.matches(pod.labels)


def _change(assignment: Assignment, found: Skew) -> _Change:
    change: _Change = defaultdict(list)
    for variable, group, _ in assignment.departures_of(found.pods):
        change[int(found.domain_of[group.source])].append((variable, -1))
    classes = {
        replacement_class
        for replacement_class in {a.replacement_class for a in assignment.arrivals}
        if _counts(found, replacement_class.example)
    }
    for arrival in assignment.arrivals:
        if (
            arrival.replacement_class in classes
            and (domain := int(found.domain_of[arrival.node])) >= 0
        ):
            change[domain].append((arrival.variable, 1))
    return change


def _add_excess(program: Program, found: Skew, change: _Change) -> None:
    """Requires gain <= excess - max(pods above the ceiling, pods lacking below the floor)."""
    untouched = skew.histogram(
        (count for domain, count in found.counts.items() if domain not in change),
        found.domains - len(change),
    )
    kinds = [(found.counts.get(domain, 0), 1, terms) for domain, terms in change.items()]
    kinds += [(count, many, []) for count, many in untouched]

    pods = len(found.pods)
    floor = program.variable(0 if found.capped else pods // found.domains)
    gain = program.variable(found.excess, gain=1)
    above, below = [(gain, 1.0)], [(gain, 1.0)]
    for count, many, terms in kinds:
        over, under = program.variable(pods), program.variable(pods)
        program.require([*terms, (floor, -1), (over, -1)], most=found.max_skew - count)
        program.require([*terms, (floor, -1), (under, 1)], least=-count)
        above.append((over, many))
        below.append((under, many))
    program.require(above, most=found.excess)
    program.require(below, most=found.excess)


def _interleaved(proposals: list[Proposal]) -> list[Proposal]:
    """Takes one move of each workload in turn, since a workload has few pods in flight."""
    by_subject: defaultdict[str, list[Proposal]] = defaultdict(list)
    for proposal in proposals:
        by_subject[proposal.findings[0].subject].append(proposal)
    return [each for turn in zip_longest(*by_subject.values()) for each in turn if each]
