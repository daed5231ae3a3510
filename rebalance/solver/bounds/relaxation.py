"""Upper bounds on a goal's gain. Each rests on fewer rules than a plan must keep, never on more.

Pods that may not be evicted now are taken to stay so.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from rebalance.checker.harmlessness import GoalMove, bans
from rebalance.model.base import PODS, Resources
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.protection.budgets import Budget
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import equivalence_key
from rebalance.simulation.transition import Transition
from rebalance.solver.capacity import amount, needs
from rebalance.solver.milp.program import Program
from rebalance.solver.victims import Victims


def open_nodes(victims: Victims, pod: Pod) -> Mask:
    """Where the pod's replacement could land if all other pods were gone."""
    if victims.protection(pod):
        return victims.placement.nowhere()
    if pod.finished:
        return victims.placement.everywhere()
    move = Transition(victims.simulation, pod)
    nodes = victims.simulation.scheduler.open_to(move.replacement)
    for name, asked in needs(move.replacement).items():
        nodes &= victims.capacity.total(name) >= asked
    for ban in bans(GoalMove(move, victims.evaluator.goal), lasting=True):
        nodes &= ~ban.nodes
    return nodes


class RelaxedMove(NamedTuple):
    variable: int  # how many of the pods make it
    pods: list[Pod]
    replacement: Pod
    source: int
    target: int


class Relaxation:
    """It models only the final placement, with no order of moves, no scores and no other goal."""

    def __init__(self, victims: Victims, *, within_budgets: bool) -> None:
        self.program = Program()
        self.moves: list[RelaxedMove] = []
        self._victims = victims
        self._free: dict[str, list[int]] = {}
        self._taken: defaultdict[tuple[int, str], list[tuple[int, float]]] = defaultdict(list)
        charged: defaultdict[Budget, list[tuple[int, float]]] = defaultdict(list)
        for pods, targets in _movable(victims):
            move = Transition(victims.simulation, pods[0])
            terms = []
            for target in np.flatnonzero(targets).tolist():
                variable = self.program.variable(len(pods))
                terms.append((variable, 1.0))
                self.moves.append(
                    RelaxedMove(variable, pods, move.replacement, move.source, target)
                )
                self.take(target, needs(move.replacement), variable)
                self.take(move.source, needs(move.victim), variable, sign=-1)
            self.program.require(terms, most=len(pods))
            for budget in victims.simulation.charges(victims.budgets, move.victim):
                charged[budget] += terms
        if within_budgets:
            for budget, terms in charged.items():
                self.program.require(terms, most=victims.budgets.left(budget))

    def take(self, node: int, amounts: Resources, variable: int, *, sign: int = 1) -> None:
        """Each unit of the variable takes these amounts of the node's room."""
        for name in (*amounts, PODS):
            self._taken[node, name].append((variable, sign * amount(amounts, name)))
            if name not in self._free:
                self._free[name] = self._victims.capacity.free(name).clip(0).tolist()

    def bound(self, deadline: float) -> int | None:
        """The most gain, from the placement as it was at the start. None if time ran out."""
        while self._taken:
            (node, name), terms = self._taken.popitem()
            self.program.require(terms, most=self._free[name][node])
        return self.program.upper_bound(deadline)


def _movable(victims: Victims) -> list[tuple[list[Pod], Mask]]:
    """Groups of alike pods, each with its possible targets.

    A pod can move only into room that is free, or that pods which can move before it would free.
    """
    placement = Placement(victims.simulation.as_snapshot())
    scheduler = Scheduler(placement, *victims.simulation.scheduler.configs)
    alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for node in range(len(placement.nodes)):
        for pod in placement.pods_on(node):
            if not victims.protection(pod):
                alike[node, equivalence_key(pod), pod.resized].append(pod)
    groups = [
        (pods, victims.simulation.replacement(pods[0]).pod, open_nodes(victims, pods[0]))
        for pods in alike.values()
    ]
    while True:
        found, state = [], placement.state
        for pods, replacement, nodes in groups:
            mark = placement.checkpoint()
            for pod in (each for each in pods if placement.pod(each.key)):
                placement.remove(pod)
            # An arrival can meet these two filters, as no departure could.
            seeks = any(not term.weight for term in replacement.spec.affinity)
            ignored = ["PodTopologySpread", *(["InterPodAffinity"] if seeks else [])]
            if (targets := nodes & scheduler.feasible(replacement, ignored)).any():
                found.append((pods, targets))
            else:
                placement.rollback(mark)
        if placement.state == state:
            return found
