"""Whether pods have a place, and stay off fenced nodes, whichever of them is scheduled first.

Places are counted, and not listed: a pod takes just one of its own kind's slots wherever it lands,
and every other pod is taken to land where it spoils the most.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rebalance.checker.outcomes import rules_between
from rebalance.model.base import HOSTNAME, PODS
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.devices.counting import Counting
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler, likeliest
from rebalance.scheduler.starting import start_on

_MOST_STATES = 64  # of one node; past that, any further pod is taken to spoil all of it
_Room = tuple[int, ...]  # by resource


class Arrivals(NamedTuple):
    """Pods that are alike, and the nodes on which they may land."""

    pod: Pod
    nodes: Mask
    many: int = 1


def uncountable(placement: Placement, pods: Sequence[Pod]) -> str:
    """Why the places of these pods depend on more than each node's room; empty if they do not."""
    for pod in pods:
        if not placement.shared(Counting).is_enough_for(pod):
            return "claim particular devices"
        if any(rule.hard for rule in pod.spec.spread):
            return "have a hard spread rule"
        if key := next((key for other in pods for key in _ties(pod, other)), ""):
            return f"have a required rule about each other on {key}"
    return ""


def slots(scheduler: Scheduler, own: Arrivals) -> Counts:
    """How many of the pods each of their nodes could take now."""
    found = scheduler.placement.slots(requests(own.pod)) * (own.nodes & scheduler.feasible(own.pod))
    return np.minimum(found, 1) if _exclude_each_other(own.pod, own.pod) else found


def places_left(scheduler: Scheduler, own: Arrivals, others: Iterable[Arrivals]) -> int:
    """A lower bound on the slots for these pods that the others leave, wherever those land."""
    others, room = list(others), slots(scheduler, own)
    if any(True for other in others for _ in _ties(own.pod, other.pod)):
        return 0
    others = [each for each in others if room[each.nodes].any()]
    if not others:
        return int(room.sum())
    reached = np.logical_or.reduce([each.nodes for each in others]) & (room > 0)
    at_most = int(np.sort(room[reached])[::-1][: sum(each.many for each in others)].sum())
    if room.sum() - at_most < own.many:
        at_most = min(at_most, _spoiled(scheduler.placement, own.pod, room * reached, others))
    return int(room.sum()) - at_most


def stray_node(scheduler: Scheduler, own: Arrivals, fenced: Mask) -> int | None:
    """A node outside `own.nodes` that the scheduler could prefer while one of them has room.

    The best nodes are filled first, since that leaves the least attractive for the last pod.
    """
    placement = scheduler.placement
    with placement.trial():
        for turn in range(own.many):
            landing = scheduler.landing(own.pod, fenced)
            if not ((landing.feasible & own.nodes).any() and (landing.feasible & ~own.nodes).any()):
                return None
            if (astray := landing.nodes & ~own.nodes).any():
                return int(astray.argmax())
            copy = replace(own.pod, name=f"{own.pod.name}/{turn}")
            start_on(placement, copy, likeliest(landing.nodes, landing.scores))
    return None


def _ties(pod: Pod, other: Pod) -> Iterator[str]:
    """The keys of the required rules between two pods, but for those that keep them apart."""
    rules = rules_between(pod, other, only_hard=True)
    return (key for key, repels in rules if not (repels and key == HOSTNAME))


def _exclude_each_other(pod: Pod, other: Pod) -> bool:
    has_ports = pod.spec.has_host_ports and other.spec.has_host_ports
    return has_ports or (HOSTNAME, True) in rules_between(pod, other, only_hard=True)


def _spoiled(placement: Placement, pod: Pod, room: Counts, others: Sequence[Arrivals]) -> int:
    """An upper bound on the slots that the others take, as the sum of a knapsack for each kind."""
    names = sorted({PODS, *requests(pod), *(n for each in others for n in requests(each.pod))})
    free = np.array([placement.free(name) for name in names]).clip(0).T

    def size(each: Pod) -> _Room:
        return tuple(1 if name == PODS else requests(each).get(name, 0) for name in names)

    def fitting(left: _Room, asked: _Room) -> int:
        return min(have // need for have, need in zip(left, asked, strict=True) if need)

    def share(each: Arrivals) -> float:
        return max(b / a for a, b in zip(size(pod), size(each.pod), strict=True) if a)

    # The room that each node may have left, after the kinds that have been counted.
    states = {node: {tuple(free[node].tolist())} for node in np.flatnonzero(room).tolist()}
    total, own = 0, size(pod)
    for other in sorted(others, key=share, reverse=True):
        asked, excludes = size(other.pod), _exclude_each_other(pod, other.pod)
        best = np.zeros(other.many + 1, np.int64)  # by the number of its pods
        for node in (each for each in states if other.nodes[each]):
            most, before = int(room[node]), best.copy()
            is_vague = len(states[node]) > _MOST_STATES
            losses = {1: most} if is_vague else {}
            for left in () if is_vague else list(states[node]):
                for count in range(1, min(other.many, fitting(left, asked)) + 1):
                    after = tuple(a - count * b for a, b in zip(left, asked, strict=True))
                    kept = 0 if excludes else min(most, fitting(after, own))
                    lost = min(most, fitting(left, own)) - kept
                    losses[count] = max(lost, losses.get(count, 0))
                    states[node].add(after)
            for count, lost in losses.items():
                best[count:] = np.maximum(best[count:], before[:-count] + lost)
        total += int(best[-1])
    return total
