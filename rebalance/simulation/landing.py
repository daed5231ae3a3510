"""Where one victim's replacement can land, over every order that events could take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rebalance.model.gpus import is_gpu
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.scheduler.arrays import Counts, Mask
from rebalance.simulation.simulation import Simulation


@dataclass(frozen=True)
class InFlight:
    """What a run has in flight when a fix is proven again."""

    leaving: tuple[str, ...] = ()  # earlier victims, which may go at any moment
    keep_clear: frozenset[str] = frozenset()  # cleared for pods that are not bound yet
    begun: bool = False  # some moves of this fix have been made


NONE_IN_FLIGHT = InFlight()


class Prediction(NamedTuple):
    nodes: Mask  # the landing set
    feasible: Mask  # whichever way the race goes
    scores: Counts
    sampled: bool


def races(simulation: Simulation, victim: Pod, in_flight: InFlight) -> Iterator[None]:
    """Puts the placement in each state that the scheduler could see, and then restores it.

    Pods that are leaving can only go, so the state with all of them and the one with none are
    the extremes.
    """
    placement = simulation.placement
    leaving = [pod for key in in_flight.leaving if (pod := placement.pod(key)) and pod.terminating]
    with placement.trial():
        if simulation.replacement(victim).overlaps:
            leaving.append(replace(victim, terminating=True))
            placement.add(leaving[-1])
        else:
            placement.remove(victim)
        if leaving:
            yield
        for pod in leaving:
            placement.remove(pod)
        yield


def depart(simulation: Simulation, victim: Pod, in_flight: InFlight) -> None:
    """Leaves the placement in the last state of `races`."""
    placement = simulation.placement
    placement.remove(victim)
    for key in in_flight.leaving:
        if (pod := placement.pod(key)) and pod.terminating:
            placement.remove(pod)


def predict_landing(
    simulation: Simulation, victim: Pod, fenced: Mask, in_flight: InFlight
) -> Prediction:
    pod = simulation.replacement(victim).pod
    each = [simulation.scheduler.landing(pod, fenced) for _ in races(simulation, victim, in_flight)]
    return Prediction(
        nodes=np.logical_or.reduce([landing.nodes for landing in each]),
        feasible=np.logical_and.reduce([landing.feasible for landing in each]),
        scores=each[0].scores,
        sampled=any(landing.sampled for landing in each),
    )


def model_of(simulation: Simulation, pod: Pod) -> str:
    """The model of the GPUs that a bound pod uses; empty if it uses none or no label tells."""
    if not any(is_gpu(resource, simulation.policy.gpus.resources) for resource in requests(pod)):
        return ""
    return str(simulation.gpu_models[simulation.placement.index[pod.node]])
