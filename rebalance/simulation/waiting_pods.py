"""The pods that wait for a node, indexed so that one can ask who would take a gap."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from rebalance.model.base import PODS
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.usage import TOO_LARGE
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key, start


class WaitingPods:
    """Entries are never removed: the placement says who still waits, so trials need no undo."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._placement = scheduler.placement
        self._positions: dict[EquivalenceKey, int] = {}
        self._alike: list[dict[str, Pod]] = []
        self._open_to = cache(self._find_open_nodes)
        self._asked: dict[str, Counts] | None = None
        for pod in sorted(self._placement.waiting(), key=_queue_order):
            self.note(pod)

    def note(self, pod: Pod) -> None:
        if pod.waiting and not pod.spec.scheduling_gates:
            if equivalence_key(pod) not in self._positions:
                self._positions[equivalence_key(pod)] = len(self._alike)
                self._alike.append({})
                self._asked = None
            self._alike[self._positions[equivalence_key(pod)]][pod.key] = pod

    def start_those_that_fit(self) -> None:
        """Starts them as the scheduler is about to, so their room is not ours to promise.

        They are not taken to be Ready: their workloads are short of them until they are.
        """
        for alike in self._alike:
            for pod in self._still_waiting(alike):
                unpredictable = pod.nominated_node or self._scheduler.unmodelled(pod)
                if unpredictable or not start(self._scheduler, pod, ready=False):
                    break

    def with_room_on(self, position: int) -> list[Pod]:
        """The waiting pods that the node is open to and has room for, in the queue's order."""
        has_room = np.full(len(self._alike), self._placement.free(PODS)[position] > 0)
        for resource, amounts in self._amounts().items():
            has_room &= amounts <= max(0, int(self._placement.free(resource)[position]))
        pods = [
            pod
            for kind in np.flatnonzero(has_room).tolist()
            if self._open_to(kind)[position]
            for pod in self._still_waiting(self._alike[kind])
        ]
        return sorted(pods, key=_queue_order)

    def could_take(self, pod: Pod, position: int) -> bool:
        """Whether a pod with room there could land. One that we cannot model is taken to."""
        return bool(self._scheduler.unmodelled(pod) or self._scheduler.feasible(pod)[position])

    def _find_open_nodes(self, kind: int) -> Mask:
        return self._scheduler.open_to(next(iter(self._alike[kind].values())))

    def _still_waiting(self, alike: dict[str, Pod]) -> Iterator[Pod]:
        for key in alike:
            if (pod := self._placement.pod(key)) and pod.waiting:
                yield pod

    def _amounts(self) -> dict[str, Counts]:
        if self._asked is None:
            asked = [requests(next(iter(alike.values()))) for alike in self._alike]
            self._asked = {
                name: np.array([min(each.get(name, 0), TOO_LARGE) for each in asked], np.int64)
                for name in {name for each in asked for name in each}
            }
        return self._asked


def _queue_order(pod: Pod) -> tuple[int, float, str]:
    return -pod.spec.priority, pod.created, pod.key
