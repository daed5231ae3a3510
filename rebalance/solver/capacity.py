"""The free room that replacements may take: all of it, less the slots that must stay."""

from collections.abc import Iterable

import numpy as np

from rebalance.goals.findings import Need
from rebalance.model.base import PODS, Resources
from rebalance.scheduler.arrays import Counts, Mask
from rebalance.scheduler.placement import Placement


def amount(amounts: Resources, resource: str) -> int:
    return 1 if resource == PODS else amounts.get(resource, 0)


class Capacity:
    """Good for one state of the placement."""

    def __init__(self, placement: Placement, keeps: Iterable[Need] = ()) -> None:
        self._placement = placement
        self._kept: dict[str, Counts] = {}
        self._free: dict[str, Counts] = {}
        self._fitting: dict[Resources, Mask] = {}
        for shape in keeps:
            slots = np.where(shape.nodes, placement.slots(shape.requests), 0)
            for name, asked in {**shape.requests, PODS: 1}.items():
                self._kept[name] = np.maximum(self._kept.get(name, 0), slots * asked)

    def free(self, resource: str) -> Counts:
        if resource not in self._free:
            self._free[resource] = self._placement.free(resource) - self._kept.get(resource, 0)
        return self._free[resource]

    def fits(self, requests: Resources) -> Mask:
        if requests not in self._fitting:
            each = [self.free(name) >= amount(requests, name) for name in (*requests, PODS)]
            self._fitting[requests] = np.logical_and.reduce(each)
        return self._fitting[requests]
