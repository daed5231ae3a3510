"""Why each waiter has not started, judged on the state from which a plan begins.

`status` and `explain` both print these verdicts, so they cannot disagree with each other, or about
what fits without an eviction.
"""

import dataclasses
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.demand.half_started import idle_members
from rebalance.demand.room_verdicts import LACKS_ROOM, WaitVerdict
from rebalance.demand.verdicts import waiter_verdict
from rebalance.demand.waiters import Waiter
from rebalance.model.blockers import Code
from rebalance.model.gpus.resources import is_gpu
from rebalance.model.gpus.sharing import sharing
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.wording import counted
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import equivalence_key
from rebalance.simulation.simulation import Simulation

_LEFT_WAITING = (Code.LOW_PRIORITY, Code.WAITED_BRIEFLY)  # these tell why no run serves it yet


class Judged(NamedTuple):
    subject: str  # namespace/name of its job, gang or workload
    waiter: Waiter
    verdict: WaitVerdict
    idle_gpus: int = 0  # held by the members of its gang that have started

    @property
    def lacks_room(self) -> bool:
        """Whether an eviction might start it."""
        return self.waiter.blocked is None and self.verdict.code in LACKS_ROOM


def waiting_verdicts(simulation: Simulation, name: str = "") -> Iterator[Judged]:
    """The verdicts on every waiter, or on those that go by the name. No move may have been made."""
    judge = _Judge(simulation)
    for waiter in simulation.pending.waiters:
        if not name or name in waiter.demand.names:
            is_left = waiter.blocked and waiter.blocked.code in _LEFT_WAITING
            yield from judge.parts(dataclasses.replace(waiter, blocked=None) if is_left else waiter)


def subject_of(simulation: Simulation, waiter: Waiter) -> str:
    """A single pod goes by the name of its workload."""
    subject, pods = waiter.demand.subject, waiter.demand.pods
    is_single = not waiter.workload and len(pods) == 1 and subject == pods[0].key
    return simulation.snapshot.workload_key(pods[0]) if is_single else subject


class _Judge:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._alike: dict[Hashable, WaitVerdict] = {}

    def parts(self, waiter: Waiter) -> Iterator[Judged]:
        """The pods that fit take their room first, or one free slot would seem enough for all."""
        simulation, pods = self._simulation, waiter.demand.pods
        subject = subject_of(simulation, waiter)
        fitting = [p for p in pods if (now := simulation.placement.pod(p.key)) and now.node]
        is_whole = waiter.blocked or not waiter.demand.exists or len(fitting) in (0, len(pods))
        if not is_whole:
            yield Judged(subject, *self._judged(_with_pods(waiter, fitting), self._as_it_is))
            started = set(map(id, fitting))
            waiter, fitting = _with_pods(waiter, [p for p in pods if id(p) not in started]), []
        _, verdict = self._judged(waiter, self._as_it_is if fitting else simulation.scheduler)
        if verdict.code in LACKS_ROOM and (left := simulation.pending.left_to_kueue(waiter.demand)):
            message = f"{verdict.message}; {left.message}"
            verdict = WaitVerdict(left.code, message, left.remedy, verdict.funnel)
        members = [] if fitting else idle_members(simulation.snapshot, waiter)
        if idle := sum(map(self._gpus, members)):
            holds = counted(
                len(members), "pod that has started holds", "pods that have started hold"
            )
            message = f"{verdict.message}; meanwhile its {holds} {counted(idle, 'GPU')} idle"
            verdict = replace(verdict, message=message)
        yield Judged(subject, waiter, verdict, idle)

    def _judged(self, waiter: Waiter, scheduler: Scheduler) -> tuple[Waiter, WaitVerdict]:
        if waiter.workload or waiter.blocked or len(waiter.demand.pods) > 1:
            return waiter, waiter_verdict(scheduler, waiter)
        kind = equivalence_key(waiter.demand.pods[0]), scheduler
        if kind not in self._alike:
            self._alike[kind] = waiter_verdict(scheduler, waiter)
        return waiter, self._alike[kind]

    def _gpus(self, pod: Pod) -> int:
        """Its whole GPUs."""
        placement, others = self._simulation.placement, self._simulation.policy.gpus.resources
        if (position := placement.index.get(pod.node)) is None:
            return 0
        gpus = {name: count for name, count in requests(pod).items() if is_gpu(name, others)}
        return sum(gpus[name] for name in gpus if not sharing(placement.nodes[position], name).mode)

    @cached_property
    def _as_it_is(self) -> Scheduler:
        return Scheduler.under(self._simulation.policy, Placement(self._simulation.snapshot))


def _with_pods(waiter: Waiter, pods: list[Pod]) -> Waiter:
    return dataclasses.replace(waiter, demand=dataclasses.replace(waiter.demand, pods=tuple(pods)))
