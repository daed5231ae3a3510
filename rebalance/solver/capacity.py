"""What pods need and what nodes have. The solver counts room only through this file."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np

from rebalance.goals.findings import Need
from rebalance.model.base import PODS, Resources
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.quantities import devices_first
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.cutoff import check_cutoff
from rebalance.placement.placement import Placement


def needs(pod: Pod) -> Resources:
    """What the pod takes on a node, and frees when it goes."""
    return requests(pod)


def amount(amounts: Resources, resource: str) -> int:
    return 1 if resource == PODS else amounts.get(resource, 0)


class Capacity:
    """It is valid for one state of the placement. The slots of `keeps` are free, but not spare."""

    def __init__(self, placement: Placement, keeps: Iterable[Need] = ()) -> None:
        self._placement = placement
        self._kept: dict[str, Counts] = {}
        self._free: dict[str, Counts] = {}
        self._spare: dict[str, Counts] = {}
        self.free_in_all = cache(lambda name: self.free(name).clip(0).sum(dtype=float))
        self._fitting: dict[Resources, Mask] = {}
        for shape in keeps:
            slots = np.where(shape.nodes, self.slots(shape.requests), 0)
            for name, asked in {**shape.requests, PODS: 1}.items():
                self._kept[name] = np.maximum(self._kept.get(name, 0), slots * asked)

    def total(self, resource: str) -> Counts:
        return self._placement.allocatable(resource)

    def free(self, resource: str) -> Counts:
        """What waiting pods and slots may take. It is negative where a node is overcommitted."""
        if resource not in self._free:
            self._free[resource] = self._placement.free(resource, after_run=True)
        return self._free[resource]

    def spare(self, resource: str) -> Counts:
        """What replacements may take. They are scheduled while the run's own pod is there."""
        check_cutoff()
        if resource not in self._spare:
            unkept = self.free(resource) - self._kept.get(resource, 0)
            self._spare[resource] = np.minimum(unkept, self._placement.free(resource))
        return self._spare[resource]

    def scarce_resource(self, wanted: Iterable[Need]) -> str:
        """Moves free nothing in total, so no plan can give what the cluster lacks as a whole."""
        asked: Counter[str] = Counter()
        for need in wanted:
            asked.update({name: each * need.count for name, each in need.requests.items()})
        return next((n for n in devices_first(asked) if asked[n] > self.free_in_all(n)), "")

    def slots(self, amounts: Resources) -> Counts:
        return self._placement.slots(amounts, after_run=True)

    def replacement_slots(self, amounts: Resources) -> Counts:
        return self._placement.slots(amounts)

    def fits(self, amounts: Resources) -> Mask:
        """The nodes whose spare room is enough for these amounts."""
        if amounts not in self._fitting:
            each = [self.spare(name) >= amount(amounts, name) for name in (*amounts, PODS)]
            self._fitting[amounts] = np.logical_and.reduce(each)
        return self._fitting[amounts]

    def size(self, amounts: Resources) -> float:
        """The sum of the shares that these amounts take of the largest node's resources."""
        return sum(n / max(1, int(self.total(name).max())) for name, n in amounts.items())
