"""The proof that lets a move begin while earlier replacements have yet to be scheduled.

One set of fences must then serve all those pods, and each must have a place in any order.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rebalance.checker.any_order import Arrivals, places_left, stray_node, uncountable
from rebalance.checker.harmlessness import GoalMove, last_resorts
from rebalance.checker.measures import Comparison
from rebalance.checker.outcomes import good_nodes
from rebalance.goals.goal import Goal
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Step
from rebalance.scheduler.kueue_topology import TIGHTEST_FIT
from rebalance.simulation.landing import effective_fences
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition


class Awaited(NamedTuple):
    """A replacement as it is predicted, and the nodes on which it does as well as on its target."""

    pod: Pod
    nodes: frozenset[str]


def awaited(goal: Goal[Any], step: Step, transitions: Sequence[Transition]) -> list[Awaited]:
    """The replacements of the step's first moves, one for each of the transitions."""
    simulation, found = transitions[0].simulation, []
    comparison = Comparison(goal, transitions)
    for move, each in zip(step.moves, transitions, strict=False):
        nodes = simulation.mask(move.landing_set)
        if not move.is_of_gang:
            good = good_nodes(comparison, each, move.target, lasting=False)
            resorts = (ban.nodes for ban in last_resorts(GoalMove(each, goal)))
            for avoided in (*resorts, *goal.avoided(each.victim), simulation.mask(step.fix.clears)):
                good &= ~avoided
            nodes |= good
        found.append(Awaited(each.replacement, frozenset(simulation.names(nodes))))
    return found


def shared_fences(
    simulation: Simulation,
    racing: Sequence[Awaited],
    later: Sequence[Awaited],
    leaving: Collection[str],
    also: Mask,
) -> Mask | None:
    """The fences with which the `racing` pods land well, and leave the `later` ones a place.

    The victims that are `leaving` may go at any moment, and `also` is fenced in any case. Returns
    None if there are no such fences.
    """
    placement, scheduler = simulation.placement, simulation.scheduler
    pods = [each.pod for each in racing]
    if uncountable(placement, pods) or any(TIGHTEST_FIT in pod.annotations for pod in pods):
        return None
    groups = _grouped(simulation, racing)
    with placement.trial():
        for victim in filter(None, map(placement.pod, leaving)):
            placement.remove(victim)
        unwanted = np.logical_or.reduce([scheduler.feasible(g.pod) & ~g.nodes for g in groups])
        ours = (unwanted | also) & ~simulation.fixed_fences
        fenced = effective_fences(simulation, ours)
        groups = [each._replace(nodes=each.nodes & ~fenced) for each in groups]
        if (unwanted & ~fenced).any() or ours.sum() > simulation.most_fences:
            return None
        if _strays(simulation, groups, fenced):
            return None
    rest = _grouped(simulation, later)
    for own in (*groups, *rest):
        rivals = groups if any(own is each for each in groups) else [*groups, *rest]
        if places_left(scheduler, own, (e for e in rivals if e is not own)) < own.many:
            return None
    return None if _strays(simulation, groups, fenced) else ours


def _grouped(simulation: Simulation, pods: Iterable[Awaited]) -> list[Arrivals]:
    keyed = [((e.pod.namespace, e.pod.spec, e.pod.owner, e.nodes), e) for e in pods]
    counts = Counter(key for key, _ in keyed)
    return [Arrivals(e.pod, simulation.mask(e.nodes), counts[k]) for k, e in dict(keyed).items()]


def _strays(simulation: Simulation, groups: Sequence[Arrivals], fenced: Mask) -> bool:
    turns, scheduler = sum(each.many for each in groups), simulation.scheduler
    return any(stray_node(scheduler, g._replace(many=turns), fenced) is not None for g in groups)
