"""Who takes the room that a fix frees. Nothing reserves it, so each gap goes to whoever fits."""

from typing import NamedTuple

from rebalance.model.base import Resources
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.proof.plan import Fix
from rebalance.proof.simulation import Simulation
from rebalance.scheduler.starting import start, start_all, start_on


class Taken(NamedTuple):
    started: int = 0  # pods that the fix serves, or their like
    rivals: tuple[str, ...] = ()
    failure: Blocker | None = None


class Gaps:
    def __init__(self, simulation: Simulation, fix: Fix) -> None:
        self._simulation = simulation
        self._placement = simulation.placement
        self._fix = fix
        known = (self._placement.pod(key) or simulation.wanted.get(key) for key in fix.serves)
        self._served = [pod for pod in known if pod and not pod.terminating]
        self._priority = min((pod.spec.priority for pod in self._served), default=0)
        self._preempts = bool(self._served) and all(pod.spec.may_preempt for pod in self._served)
        cleared = [
            self._placement.index[name] for name in fix.clears if name in self._placement.index
        ]
        # Waiting for a reason that the model does not know, so a gap changes nothing for them.
        self._stuck = {
            pod.key for node in cleared for pods in simulation.waiting.fitting(node) for pod in pods
        } - set(fix.serves)
        self._preemptable = {node for node in cleared if self._could_preempt(node)}

    @property
    def served_are_gone(self) -> bool:
        return len(self._served) < len(self._fix.serves)

    def fill(self, position: int, *, last: bool) -> Taken:
        """Starts whoever fits the node now that a victim has left it; `last` if no more will."""
        name = self._placement.nodes[position].name
        if name not in self._fix.clears:
            self._start_anyone(position)
            return Taken()
        takers = [
            pod
            for pods in self._simulation.waiting.fitting(position)
            for pod in pods
            if pod.key not in self._stuck and not self._yields(pod)
        ]
        rivals = [pod for pod in takers if pod.key not in self._fix.serves]
        # At the last gap of a fix for one pod, whoever wins the race is as good a gain.
        if not (last and len(self._served) == 1) and (thieves := self._unlike(rivals)):
            message = f"{thieves[0].key} waits too, and would take the room on {name} first"
            return Taken(failure=blocker(Code.GAP_TAKEN, self._fix.subject, message))
        started = 0
        for pod in sorted(takers, key=lambda pod: pod.key not in self._fix.serves):
            if self._unlike([pod]):
                continue
            if not self._placement.slots(requests(pod))[position]:
                continue
            if self._simulation.scheduler.feasible(pod)[position]:
                start_on(self._placement, pod, position)
                started += 1
        if not last and position not in self._preemptable and self._could_preempt(position):
            message = f"before {name} is cleared, the waiting pod could preempt pods there"
            return Taken(failure=blocker(Code.WOULD_PREEMPT, self._fix.subject, message))
        return Taken(started, tuple(pod.key for pod in rivals))

    def start_the_rest(self) -> int:
        """Once every move is made: the served pods that a queue has yet to make, all or none."""
        rest = [pod for pod in self._served if self._placement.pod(pod.key) is None]
        return len(rest) if start_all(self._simulation.scheduler, rest) else 0

    def _start_anyone(self, position: int) -> None:
        scheduler = self._simulation.scheduler
        for pods in self._simulation.waiting.fitting(position):
            for pod in pods:
                if scheduler.unmodelled(pod) or not start(scheduler, pod):
                    break

    def _yields(self, pod: Pod) -> bool:
        """Whether the served pod would preempt it, should it take the gap."""
        return self._preempts and pod.spec.priority < self._priority

    def _unlike(self, pods: list[Pod]) -> list[Pod]:
        needs = {_scarce_part(requests(pod)) for pod in self._served}
        return [
            pod
            for pod in pods
            if _scarce_part(requests(pod)) not in needs or pod.spec.priority < self._priority
        ]

    def _could_preempt(self, position: int) -> bool:
        residents = self._placement.pods_on(position)
        for pod in self._served:
            now = self._placement.pod(pod.key)
            lower = [each for each in residents if each.spec.priority < pod.spec.priority]
            if lower and now and now.waiting and pod.spec.may_preempt:
                with self._placement.trial():
                    for each in lower:
                        self._placement.remove(each)
                    if self._simulation.scheduler.feasible(pod)[position]:
                        return True
        return False


def _scarce_part(amounts: Resources) -> tuple[tuple[str, int], ...]:
    """Pods are alike as demand if they ask for the same devices, or, asking for none, the same."""
    devices = [item for item in amounts.items() if "/" in item[0]]
    return tuple(sorted(devices or amounts.items()))
