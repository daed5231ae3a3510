"""How many pods of one class are sure to get room, wherever the other waiting pods land.

The scheduler tries a pod again whenever something changes. So if one stays Pending, each of its
nodes has been filled, and that takes a least amount of other pods. Each count below follows from
that, and the best of them is used.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from frozendict import frozendict
from numpy.typing import NDArray

from rebalance.model.base import NO_RESOURCES, PODS, Resources
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.scenarios.pod_classes import PodClass

Floats = NDArray[np.float64]
UNLIMITED = 2**40
_VOLUMES = "attached volumes"  # unlike any real resource
_ROUNDING = 1e-9


class Contest(NamedTuple):
    """The nodes on which one class has room, and what it would take to fill them."""

    slots: Counts  # by node of the cluster
    needs: Floats  # by node, the least weight of pods that leaves it no room
    own_weight: float
    takes: Counts  # by size of waiting pod, the most slots that one takes
    weights: Floats
    others: Counts  # by size, how many could land there, without the class's own

    @property
    def damage(self) -> int:
        """The most slots that the other pods could take."""
        return int(self.takes @ self.others)


class Rivalry:
    """The waiting pods by size, where a size is a request together with the nodes open to it."""

    def __init__(self, placement: Placement, classes: Sequence[PodClass]) -> None:
        self._placement = placement
        self._limits_volumes = any(node.volume_limits for node in placement.nodes)
        self._asked = {own: self._amounts(own.example) for own in classes}
        sizes = Counter[tuple[bytes, Resources]]()
        for own in classes:
            sizes[own.open_to.tobytes(), self._asked[own]] += len(own.pods)
        self._size_of = {size: number for number, size in enumerate(sizes)}
        self._resources = sorted({name for _, asked in sizes for name in asked})
        self._counts = np.array(list(sizes.values()), np.int64)
        self._requests = np.array([self._row(asked) for _, asked in sizes])
        masks = {mask: number for number, mask in enumerate(dict.fromkeys(m for m, _ in sizes))}
        self._masks = np.array([np.frombuffer(mask, np.bool_) for mask in masks])
        self._mask_of = np.array([masks[mask] for mask, _ in sizes])
        self._free = np.array([self._room(name) for name in self._resources], np.float64)
        self._reaching = cache(self._find_reaching)

    def contest(self, own: PodClass, nodes: Mask) -> Contest:
        asked = self._row(self._asked[own])
        wanted = asked > 0
        asked, free, sizes = asked[wanted], self._free[wanted], self._requests[:, wanted]
        slots = np.floor(free / asked[:, None]).min(axis=0).clip(0, UNLIMITED).astype(np.int64)
        slots *= nodes
        # To leave no room, pods must take this much of one resource. A weight is a share of all.
        slack = (free - asked[:, None] + 1) * (slots > 0)
        scale = np.maximum(slack.sum(axis=1), 1)
        others = self._counts.copy()
        others[self._size_of[own.open_to.tobytes(), self._asked[own]]] -= len(own.pods)
        return Contest(
            slots=slots,
            needs=(slack / scale[:, None]).min(axis=0),
            own_weight=float((asked / scale).max()),
            takes=np.ceil(sizes / asked).max(axis=1).clip(0, UNLIMITED // 2**20).astype(np.int64),
            weights=(sizes / scale).max(axis=1),
            others=others * self._reaching((slots > 0).tobytes()),
        )

    def _find_reaching(self, nodes: bytes) -> Mask:
        """For each size, whether it may use one of the nodes."""
        reaches = self._masks[:, np.frombuffer(nodes, np.bool_)].sum(axis=1) > 0
        sizes: Mask = reaches[self._mask_of]
        return sizes

    def _amounts(self, pod: Pod) -> Resources:
        volumes = _volumes(pod) if self._limits_volumes else NO_RESOURCES
        return frozendict({**requests(pod), **volumes, PODS: 1})

    def _row(self, asked: Resources) -> Floats:
        return np.array([asked.get(name, 0) for name in self._resources], np.float64)

    def _room(self, resource: str) -> Counts:
        """Every volume is taken to count against the lowest limit of its node."""
        placement = self._placement
        if resource != _VOLUMES:
            return placement.free(resource)
        limits = [min(node.volume_limits.values(), default=UNLIMITED) for node in placement.nodes]
        attached = Counter(each.node for each in placement.snapshot.attachments)
        in_use = placement.usage(_volumes).sums[_VOLUMES]
        counts = np.array([attached[node.name] for node in placement.nodes], np.int64)
        room: Counts = np.array(limits, np.int64) - np.maximum(in_use, counts)
        return room


def surely_placed(contest: Contest, caps: Counts, closed: int) -> int:
    """`caps` is the most that the class's own rules let each node take of it.

    The other pods may also close so many nodes to it by their rules, and those are taken to be the
    best ones.
    """
    room = np.minimum(contest.slots, caps)
    if (kept := int(np.count_nonzero(room)) - closed) <= 0:
        return 0
    needs, weight = contest.needs[room > 0], float(contest.weights @ contest.others)
    room = room[room > 0]
    by_slots = int(np.sort(room)[:kept].sum()) - contest.damage
    filling = float(np.sort(np.minimum(needs, room * contest.own_weight))[:kept].sum())
    by_weight = math.ceil((filling * (1 - _ROUNDING) - weight) / contest.own_weight)
    filled = np.count_nonzero(np.cumsum(np.sort(needs)) <= weight * (1 + _ROUNDING))
    return max(0, by_slots, by_weight, kept - min(int(filled), int(contest.others.sum())))


def fewest_to_fill(contest: Contest, own: int) -> int:
    """The fewest pods, of the class's `own` or any others, that could leave it no room."""
    counts = np.append(contest.others, own)
    by_slots = _fewest(np.append(contest.takes, 1.0), counts, float(contest.slots.sum()))
    weights = np.append(contest.weights, contest.own_weight)
    return max(by_slots, _fewest(weights, counts, float(contest.needs.sum())))


def _fewest(sizes: Floats, counts: Counts, total: float) -> int:
    order = np.argsort(-sizes)
    taken, left = 0, total * (1 - _ROUNDING)
    for size, count in zip(sizes[order].tolist(), counts[order].tolist(), strict=True):
        if left <= 0 or size <= 0:
            break
        some = min(count, math.ceil(left / size))
        taken, left = taken + some, left - some * size
    return taken


def _volumes(pod: Pod) -> Resources:
    spec = pod.spec
    count = len(spec.claims) + len(spec.ephemeral_volumes) + len(spec.inline_disks)
    return frozendict({_VOLUMES: count}) if count else NO_RESOURCES
