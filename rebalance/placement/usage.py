"""What the pods on each node add up to."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain

import numpy as np

from rebalance.model.base import Resources
from rebalance.model.pod_index import PodIndex
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts

# More than any node has, and small enough that a hundred times a node's sum fits in 64 bits.
LARGEST_AMOUNT = 2**53
TOO_LARGE = LARGEST_AMOUNT + 1  # a request is cut to this, so that it still fits no node


class Usage:
    """By resource, the sum over each node's pods of `amounts`, a function of their requests."""

    def __init__(self, initial: PodIndex, amounts: Callable[[Pod], Resources]) -> None:
        self._amounts = amounts
        size = len(initial.on)
        self.sums: defaultdict[str, Counts] = defaultdict(lambda: np.zeros(size, np.int64))
        self.pods: Counts = np.array([len(pods) for pods in initial.on], np.int64)
        groups = [each for each in initial.alike if each.positions]
        shapes = [amounts(each.first) for each in groups]
        replicas = [len(each.positions) for each in groups]
        node_of = np.fromiter(chain.from_iterable(each.positions for each in groups), np.intp)
        for resource in {resource for shape in shapes for resource in shape}:
            column = np.array([min(shape.get(resource, 0), LARGEST_AMOUNT) for shape in shapes])
            np.add.at(self.sums[resource], node_of, column.repeat(replicas))

    def change(self, pod: Pod, position: int, sign: int) -> None:
        self.pods[position] += sign
        for resource, amount in self._amounts(pod).items():
            self.sums[resource][position] += sign * min(amount, LARGEST_AMOUNT)
