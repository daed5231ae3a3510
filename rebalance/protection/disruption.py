"""How much an eviction disturbs, to choose among victims that gain the same."""

import math
from bisect import bisect_right
from contextlib import suppress

from rebalance.model.pods import DELETION_COST, Pod
from rebalance.model.requests import quality_of_service
from rebalance.placement.placement import Placement
from rebalance.protection.surge import may_not_go_down

COST_KEYS = (
    "karpenter.sh/disruption-cost",
    DELETION_COST,
    "scheduling.koordinator.sh/eviction-cost",
)
GOES_DOWN = 0.5  # the least disruption of a pod that may not go down
_CLASSES = ("BestEffort", "Burstable", "Guaranteed")


class _Ranks:
    """The priorities and costs that occur, in order. Ranks keep close values apart."""

    def __init__(self, placement: Placement) -> None:
        pods = placement.snapshot.pods
        self.priorities = sorted({pod.spec.priority for pod in pods})
        self.costs = sorted({0} | {_deletion_cost(pod) for pod in pods if pod.annotations})


def disruption(placement: Placement, pod: Pod) -> float:
    """A rank in [0, 1): by whether the pod may go down, then priority, QoS and deletion cost."""
    ranks = placement.shared(_Ranks)
    digits = (
        (int(may_not_go_down(placement, pod)), 2),
        _place(ranks.priorities, pod.spec.priority),
        (_CLASSES.index(quality_of_service(pod.spec)), len(_CLASSES)),
        _place(ranks.costs, _deletion_cost(pod)),
    )
    number = 0
    for digit, base in digits:
        number = number * base + digit
    return number / math.prod(base for _, base in digits)


def _place(ranked: list[int], value: int) -> tuple[int, int]:
    """A value that the snapshot lacks counts as the next lower one."""
    return max(bisect_right(ranked, value) - 1, 0), max(len(ranked), 1)


def _deletion_cost(pod: Pod) -> int:
    for key in COST_KEYS:
        if key in pod.annotations:
            with suppress(ValueError):
                return int(pod.annotations[key])
    return 0
