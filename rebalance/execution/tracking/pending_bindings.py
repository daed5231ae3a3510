"""Room that fixes have freed for waiting pods, until those pods are running."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.plan.plan import Fix


@dataclass(eq=False)
class PendingBinding:
    fix: Fix
    served: list[Pod]  # empty if a queue has yet to make them
    takers: set[str]  # UIDs of all waiting pods: the scheduler may prefer a served pod's like
    owed: int
    due: bool = False  # every move of the fix has been made
    free_since: float | None = None  # and its victims have gone


class Starting(NamedTuple):
    """A pod that has been bound to the room of a fix."""

    fix: Fix
    pod: Pod
    since: float  # on the monotonic clock


class PendingBindings:
    """`waiting` is the cluster's waiting pods by UID, which the caller keeps current."""

    def __init__(self, waiting: Mapping[str, Pod]) -> None:
        self._waiting = waiting
        self._known = {pod.key: pod for pod in waiting.values()}  # also once they are bound
        self._open: list[PendingBinding] = []
        self.starting: dict[str, Starting] = {}  # by UID, until its containers run
        self.unplaced: set[str] = set()  # Workloads without quota, which the caller keeps current
        self.served_nodes: set[str] = set()  # where this run makes room for waiting pods

    def begin(self, fix: Fix) -> None:
        if fix.serves:
            self.served_nodes.update(fix.clears)
            self._open.append(
                PendingBinding(fix, self._served(fix), set(self._waiting), len(fix.serves))
            )

    def end(self, *, completed: bool) -> None:
        """For the one fix that is begun."""
        self._open = [binding for binding in self._open if binding.due or completed]
        for binding in self._open:
            binding.due = True

    def cancel(self, fix: Fix) -> None:
        self._open = [binding for binding in self._open if binding.fix is not fix]

    def see_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.waiting and new and new.node:
            self._see_binding(new)
        if old and (starting := self.starting.get(old.uid)) and not starting.pod.finished:
            if new and not new.terminating and new.phase in ("Pending", "Failed"):
                self.starting[old.uid] = starting._replace(pod=new)
            else:
                del self.starting[old.uid]

    def _see_binding(self, pod: Pod) -> None:
        takes = [each for each in self._open if each.owed and pod.uid in each.takers]
        there = [each for each in takes if pod.node in each.fix.clears]
        for binding in (there or [each for each in takes if _beside(each, pod)])[:1]:
            binding.owed -= 1
            self.starting[pod.uid] = Starting(binding.fix, pod, time.monotonic())

    def keep_clear(self) -> frozenset[str]:
        unkept = (binding for binding in self._open if binding.due and binding.owed)
        return frozenset(node for binding in unkept for node in binding.fix.clears)

    def awaited(self) -> list[PendingBinding]:
        """Of pods that do not exist yet, only the quota can be. Their room stays clear all run."""
        unkept = (each for each in self._open if each.due and each.owed)
        return [each for each in unkept if self._alike_waiting(each.served) or self._queued(each)]

    def give_up(self, occupied: Collection[str], now: float, patience: float) -> list[Fix]:
        """Forgets the room that has been free for that long, and returns the fixes whose pods wait.

        `occupied` are the nodes that a victim has yet to leave.
        """
        for each in self._open:
            if each.due and each.free_since is None and {*each.fix.clears}.isdisjoint(occupied):
                each.free_since = now
        old = [
            each
            for each in self._open
            if (each.served or self._queued(each))
            and each.free_since
            and now - each.free_since > patience
        ]
        broken = [each.fix for each in self.awaited() if each in old] if old else []
        self._open = [each for each in self._open if each not in old]
        return broken

    def oversold(self, fix: Fix) -> bool:
        """Whether room already promised may start the last pods that this fix could start."""
        served = self._served(fix)
        promised = sum(each.owed for each in self.awaited() if _alike(each.served, served))
        return promised > 0 and self._alike_waiting(served) < promised + len(served)

    def _queued(self, binding: PendingBinding) -> bool:
        """A pod that is built from a pod set is named after its Workload."""
        return any(key.rpartition("/")[0] in self.unplaced for key in binding.fix.serves)

    def _served(self, fix: Fix) -> list[Pod]:
        if fix.serves:
            self._known |= {pod.key: pod for pod in self._waiting.values()}
        return [self._known[key] for key in fix.serves if key in self._known]

    def _alike_waiting(self, served: Collection[Pod]) -> int:
        return _alike(self._waiting.values(), served)


def _alike(pods: Collection[Pod], served: Collection[Pod]) -> int:
    needs = {requests(pod) for pod in served}
    return sum(requests(pod) in needs for pod in pods)


def _beside(binding: PendingBinding, pod: Pod) -> bool:
    """Some pods of a job may start outside the cleared nodes, but each of those must get one."""
    return pod.key in binding.fix.serves and binding.owed > len(binding.fix.clears)
