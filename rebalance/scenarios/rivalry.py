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
_MOST_SIZES = 400


class Contest(NamedTuple):
    """The nodes on which one class has room, and what it would take to fill them."""

    slots: Counts  # by node of the cluster
    needs: Floats  # for each node with a slot, the least weight of pods that leaves it no room
    own_weight: float
    rivals: int  # the pods of other classes that could land there
    weight: float  # of those pods
    damage: int  # the most slots that they could take
    to_fill: int  # the fewest pods, of any class, that could leave it no room


class Rivalry:
    """The waiting pods by size, where a size is a request together with the nodes open to it."""

    def __init__(self, placement: Placement, classes: Sequence[PodClass]) -> None:
        self._placement = placement
        self._limits_volumes = any(node.volume_limits for node in placement.nodes)
        asked = [self._amounts(own.example) for own in classes]
        resources = sorted({name for each in asked for name in each})
        rows = np.array([[each.get(name, 0) for name in resources] for each in asked], np.float64)
        masks = {m: n for n, m in enumerate(dict.fromkeys(c.open_to.tobytes() for c in classes))}
        mask_of = np.array([masks[own.open_to.tobytes()] for own in classes])
        sizes = _sizes(rows, mask_of)
        self._size_of = dict(zip(classes, sizes.tolist(), strict=True))
        self._counts = np.bincount(sizes, [len(own.pods) for own in classes]).astype(np.int64)
        self._requests = np.zeros((len(self._counts), len(resources)), order="F")
        np.maximum.at(self._requests, sizes, rows)
        self._masks = np.array([np.frombuffer(mask, np.bool_) for mask in masks])
        self._mask_of = np.zeros(len(self._counts), np.int64)
        self._mask_of[sizes] = mask_of
        self._free = np.array([self._room(name) for name in resources], np.float64)
        self._slots = cache(self._find_slots)
        self._reaching, self._contest = cache(self._find_reaching), cache(self._find_contest)

    def contest(self, own: PodClass, nodes: Mask) -> Contest:
        whole, count = self._contest(self._size_of[own], nodes.tobytes()), len(own.pods)
        return whole._replace(
            rivals=max(0, whole.rivals - count),
            weight=max(0.0, whole.weight - count * whole.own_weight),
            damage=max(0, whole.damage - count),
        )

    def _find_contest(self, size: int, nodes: bytes) -> Contest:
        """Here the rivals include every pod of the size itself."""
        wanted = self._requests[size] > 0
        sizes, asked = self._requests[:, wanted], self._requests[size, wanted]
        slots = self._slots(size) * np.frombuffer(nodes, np.bool_)
        # To leave no room, pods must take this much of one resource. A weight is a share of all.
        slack = self._free[wanted].compress(slots > 0, axis=1) - asked[:, None] + 1
        scale = np.maximum(slack.sum(axis=1), 1)
        needs, weights = (slack / scale[:, None]).min(axis=0), (sizes / scale).max(axis=1)
        takes = np.minimum(np.ceil(sizes / asked).max(axis=1), UNLIMITED // 2**20)
        counts = self._counts * self._reaching((slots > 0).tobytes())
        return Contest(
            slots=slots,
            needs=needs,
            own_weight=float(weights[size]),
            rivals=int(counts.sum()),
            weight=float(weights @ counts) * (1 + _ROUNDING),
            damage=int(takes @ counts),
            to_fill=max(_fewest(takes, counts, slots.sum()), _fewest(weights, counts, needs.sum())),
        )

    def _find_slots(self, size: int) -> Counts:
        asked = self._requests[size]
        fitting = np.floor(self._free[asked > 0] / asked[asked > 0, None]).min(axis=0)
        slots: Counts = fitting.clip(0, UNLIMITED).astype(np.int64)
        return slots

    def _find_reaching(self, nodes: bytes) -> Mask:
        """For each size, whether it may use one of the nodes."""
        reaches = self._masks[:, np.frombuffer(nodes, np.bool_)].sum(axis=1) > 0
        sizes: Mask = reaches[self._mask_of]
        return sizes

    def _amounts(self, pod: Pod) -> Resources:
        volumes = _volumes(pod) if self._limits_volumes else NO_RESOURCES
        return frozendict({**requests(pod), **volumes, PODS: 1})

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
    needs, weight = contest.needs[room[contest.slots > 0] > 0], contest.weight
    room = room[room > 0]
    by_slots = int(np.sort(room)[:kept].sum()) - contest.damage
    filling = float(np.sort(np.minimum(needs, room * contest.own_weight))[:kept].sum())
    by_weight = math.ceil((filling * (1 - _ROUNDING) - weight) / contest.own_weight)
    filled = np.count_nonzero(np.cumsum(np.sort(needs)) <= weight * (1 + _ROUNDING))
    return max(0, by_slots, by_weight, kept - min(int(filled), contest.rivals))


def _sizes(requests: Floats, masks: Counts) -> Counts:
    """Numbers each class's size. Among very many, those that are close count as their largest."""
    keys, per_doubling = requests, 16.0
    while True:
        found, sizes = np.unique(np.column_stack([keys, masks]), axis=0, return_inverse=True)
        if len(found) <= _MOST_SIZES or per_doubling < 2:
            return sizes.reshape(-1)
        keys, per_doubling = np.ceil(np.log2(requests + 1) * per_doubling), per_doubling / 2


def _fewest(sizes: Floats, counts: Counts, total: float) -> int:
    """How many pods it takes to reach the total, with the largest first."""
    order, total = np.argsort(-sizes), total * (1 - _ROUNDING)
    sizes, counts = sizes[order], counts[order]
    sums = np.cumsum(sizes * counts)
    if (last := int(np.searchsorted(sums, total))) == len(sums):
        return int(counts.sum())
    return int(counts[: last + 1].sum() - (sums[last] - total) // sizes[last]) if total else 0


def _volumes(pod: Pod) -> Resources:
    spec = pod.spec
    count = len(spec.claims) + len(spec.ephemeral_volumes) + len(spec.inline_disks)
    return frozendict({_VOLUMES: count}) if count else NO_RESOURCES
