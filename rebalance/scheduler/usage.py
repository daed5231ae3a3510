"""What the pods on each node add up to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import numpy as np

from rebalance.model.base import Resources
from rebalance.model.pods import Pod
from rebalance.scheduler.arrays import Counts

# More than any node has, and small enough that a hundred times a node's sum fits in 64 bits.
LARGEST_AMOUNT = 2**53
TOO_LARGE = LARGEST_AMOUNT + 1  # a request is cut to this, so that it still fits no node


class Usage:
    """By resource, the sum over each node's pods of `amounts`, a function of their requests."""

    def __init__(
        self, pods_by_node: Sequence[Collection[Pod]], amounts: Callable[[Pod], Resources]
    ) -> None:
        self._amounts = amounts
        size = len(pods_by_node)
        self.sums: defaultdict[str, Counts] = defaultdict(lambda: np.zeros(size, np.int64))
        self.pods: Counts = np.array([len(pods) for pods in pods_by_node], np.int64)
        pods = [pod for pods in pods_by_node for pod in pods]
        kinds = [pod if pod.resized else pod.spec for pod in pods]
        examples = dict(zip(kinds, pods, strict=True))
        shapes = [amounts(pod) for pod in examples.values()]
        numbers = {kind: number for number, kind in enumerate(examples)}
        shape_of = np.fromiter(map(numbers.__getitem__, kinds), np.intp, len(kinds))
        node_of = np.repeat(np.arange(size), self.pods)
        for resource in {resource for shape in shapes for resource in shape}:
            column = np.array([min(shape.get(resource, 0), LARGEST_AMOUNT) for shape in shapes])
            np.add.at(self.sums[resource], node_of, column[shape_of])

    def change(self, pod: Pod, position: int, sign: int) -> None:
        self.pods[position] += sign
        for resource, amount in self._amounts(pod).items():
            self.sums[resource][position] += sign * min(amount, LARGEST_AMOUNT)
