"""How many waiting pods would have no place, in whatever order the scheduler takes them.

Both ends are bounds, so the truth is between them. docs/capacity.md says what they assume.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rebalance.controllers.owners import controller_of, position_in_set
from rebalance.model.base import PODS
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.workloads import Workload
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.scenarios.class_bounds import fewest_placed, most_placed
from rebalance.scenarios.pod_classes import PodClass, pod_classes
from rebalance.scenarios.rivalry import Floats, Rivalry
from rebalance.scheduler.framework import Scheduler

_MOST_GROUPS = 30  # of classes that are bounded together


class Shortfall(NamedTuple):
    """So many pods of one class would have no place."""

    pods: PodClass
    least: int
    most: int
    others_placed: int = 0  # if one of them has none, at least so many waiting pods have one


class PendingRange(NamedTuple):
    """So many would have no place, if no pod is preempted."""

    least: int
    most: int
    shortfalls: Sequence[Shortfall]  # without the classes that are sure of their places
    with_preemption: tuple[int, int] | None = None  # if a pod may preempt; it counts victims too


def pending_range(scheduler: Scheduler, pods: Sequence[Pod]) -> PendingRange:
    placement, classes = scheduler.placement, pod_classes(scheduler, pods)
    if not (classes and placement.nodes):
        whole = [Shortfall(each, len(each.pods), len(each.pods)) for each in classes]
        return PendingRange(len(pods), len(pods), whole)
    rivalry = Rivalry(placement, classes)
    found = _in_order(placement, [_shortfall(placement, rivalry, each) for each in classes])
    short = [each for each in found if each.most]
    least, most = _least_in_all(placement, short), _most_in_all(short, len(pods))
    victims = _preemptible(placement, found)
    widened = _with_preemption(short, victims, least) if victims else None
    return PendingRange(least, max(least, most), short, widened)


def _shortfall(placement: Placement, rivalry: Rivalry, own: PodClass) -> Shortfall:
    count = len(own.pods)
    if (least := max(0, count - most_placed(placement, own))) == count:
        return Shortfall(own, count, count)
    if (placed := fewest_placed(placement, rivalry, own)) >= count:
        return Shortfall(own, 0, 0)
    others_placed = placed
    if not (own.doubt or own.apart or own.spreads or +own.closers):
        others_placed = max(placed, rivalry.contest(own, own.sure).to_fill)
    return Shortfall(own, least, max(least, count - placed), others_placed)


def _in_order(placement: Placement, found: list[Shortfall]) -> list[Shortfall]:
    """An ordered StatefulSet makes no pod while an earlier one has no place."""
    sets: defaultdict[Workload, list[tuple[int, int]]] = defaultdict(list)
    for number, each in enumerate(found):
        owner = controller_of(placement.snapshot, each.pods.example)
        if owner and owner.in_order and each.pods.example.victim_key:
            sets[owner] += [(position_in_set(owner, pod), number) for pod in each.pods.pods]
    for members in sets.values():
        first = min((ordinal for ordinal, number in members if found[number].most), default=None)
        later = [number for ordinal, number in members if first is not None and ordinal > first]
        for number in dict.fromkeys(later):
            own, least, most, _ = found[number]
            if not most:
                own.doubt = "its StatefulSet makes it only once an earlier pod is Ready"
            found[number] = Shortfall(own, least, len(own.pods))
    return found


def _most_in_all(short: Sequence[Shortfall], pods: int) -> int:
    """Each class may be the unlucky one, but a class is left out only if other pods got in."""
    most, so_far = 0, 0
    for each in sorted(short, key=lambda each: each.others_placed):
        so_far += each.most
        most = max(most, min(so_far, pods - each.others_placed))
    return most


def _least_in_all(placement: Placement, short: Sequence[Shortfall]) -> int:
    """The sum for the classes, or more where several of them want the same room."""
    asked = [{**requests(each.pods.example), PODS: 1} for each in short]
    names = sorted({name for each in asked for name in each})
    sizes = np.array([[each.get(name, 0) for name in names] for each in asked], np.float64)
    free = np.array([placement.free(name) for name in names], np.float64).clip(0)
    counts = np.array([len(each.pods.pods) for each in short], np.int64)
    alone = np.array([each.least for each in short], np.int64)
    least, keys = int(alone.sum()), [each.pods.open_to.tobytes() for each in short]
    masks = Counter(keys)
    for key, _ in masks.most_common(_MOST_GROUPS):
        nodes = np.frombuffer(key, np.bool_)
        inside = {m for m in masks if not (np.frombuffer(m, np.bool_) & ~nodes).any()}
        room = free[:, nodes & placement.ready]
        for group in _at_least_as_large(sizes, np.array([own in inside for own in keys])):
            lacking = counts[group].sum() - _most_that_fit(room, sizes[group], counts[group])
            least = max(least, int(alone[~group].sum() + lacking))
    return least


def _at_least_as_large(sizes: Floats, members: Mask) -> Iterable[Mask]:
    """All the members, and for each common size those that are no smaller."""
    yield members
    distinct, classes = np.unique(sizes[members], axis=0, return_counts=True)
    for size in distinct[np.argsort(-classes, kind="stable")[:_MOST_GROUPS]]:
        yield members & (sizes >= size).all(axis=1)


def _most_that_fit(room: Floats, sizes: Floats, counts: Counts) -> int:
    """By each resource alone, with the smallest pods first. `room` is by resource and node."""
    smallest = sizes.min(axis=0)
    slots = np.floor(room[smallest > 0] / smallest[smallest > 0, None]).min(axis=0)
    sums = np.sort(np.repeat(sizes.T, counts, axis=1)).cumsum(axis=1)
    fitting = sums <= room[:, slots > 0].sum(axis=1, keepdims=True) * (1 + 1e-12)
    return int(min(slots.sum(), fitting.sum(axis=1).min()))


def _preemptible(placement: Placement, found: Sequence[Shortfall]) -> int:
    """The most pods that could be preempted, or 0 if no pod that may lack a place would preempt."""
    able = [e for e in found if e.most and e.pods.example.spec.may_preempt and e.pods.could.any()]
    if not able:
        return 0
    top = max(each.pods.example.spec.priority for each in able)
    lower = [each for each in placement.initial.alike if each.first.spec.priority < top]
    if not lower:
        return 0
    victims, priorities = 0, {each.first.spec.priority for each in lower}
    by_node = np.zeros(len(placement.nodes), np.int64)
    for each in lower:
        np.add.at(by_node, each.positions, 1)
    waiting = [e.pods for e in found if e.pods.example.spec.priority < top]
    nodes = np.logical_or.reduce(
        [each.pods.open_to for each in able if each.pods.example.spec.priority > min(priorities)]
    )
    if not (by_node[nodes].any() or any((own.open_to & nodes).any() for own in waiting)):
        return 0
    victims = int(by_node.sum())
    if len(priorities) == 1:  # otherwise a victim's replacement may preempt in its turn
        preemptors = sum(len(e.pods.pods) for e in able if e.pods.example.spec.priority == top)
        victims = min(int(by_node[nodes].sum()), preemptors * int(by_node[nodes].max()))
    return victims + sum(len(own.pods) for own in waiting)


def _with_preemption(short: Sequence[Shortfall], victims: int, least: int) -> tuple[int, int]:
    """One victim may make room for many pods, so only the pods with no node at all are certain."""
    certain = sum(each.least for each in short if not each.pods.open_to.any())
    return max(certain, min(least, 1)), sum(each.most for each in short) + victims
