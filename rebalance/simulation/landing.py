"""Where one victim's replacement can land, over every order that events could take."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition


class Prediction(NamedTuple):
    nodes: Mask  # the landing set
    feasible: Mask  # whichever way the race goes
    scores: Counts
    sampled: bool


def predict_landing(move: Transition, fenced: Mask) -> Prediction:
    scheduler = move.simulation.scheduler
    fenced = effective_fences(move.simulation, fenced)
    each = [scheduler.landing(move.replacement, fenced) for _ in move.scheduling_states()]
    return Prediction(
        nodes=np.logical_or.reduce([landing.nodes for landing in each]),
        feasible=np.logical_and.reduce([landing.feasible for landing in each]),
        scores=each[0].scores,
        sampled=any(landing.sampled for landing in each),
    )


def feasible_nodes(move: Transition, ignoring: Collection[str] = ()) -> Mask:
    nodes = move.placement.everywhere()
    for _ in move.scheduling_states():
        nodes &= move.simulation.scheduler.feasible(move.replacement, ignoring)
    return nodes


def with_rivals_fenced(move: Transition, fenced: Mask, unwanted: Mask) -> Mask:
    """Adds to `fenced` the unwanted nodes that could still win. Verify with `predict_landing`."""
    for _ in move.scheduling_states():
        fenced = fenced | move.simulation.scheduler.rivals(move.replacement, fenced, unwanted)
    return fenced


def effective_fences(simulation: Simulation, asked: Mask) -> Mask:
    """The fences that would stand, since some nodes keep theirs or refuse ours."""
    return np.where(simulation.fixed_fences, simulation.placement.shared(_standing), asked)


def _standing(placement: Placement) -> Mask:
    return placement.mask(placement.snapshot.fences)
