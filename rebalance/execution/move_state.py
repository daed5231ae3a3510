"""Follows each eviction until the victim is gone and its replacement is Ready."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from rebalance.execution.halts import Halted
from rebalance.model.blockers import Code
from rebalance.model.durations import format_duration
from rebalance.model.pods import Pod
from rebalance.model.workloads import StatefulTerms, Workload
from rebalance.plan.plan import Move
from rebalance.results.run import EVICTED, Eviction

_FIRST_JOB_DELAY, _LONGEST_JOB_DELAY = 10, 600  # the Job controller's back-off after a failure


def replacement_delay(victim: Pod, controller: Workload | None) -> float:
    """The longest that a healthy controller may take to make the replacement."""
    delay = victim.spec.grace_seconds  # a StatefulSet waits for this, and so may a quota
    if controller and controller.job:
        delay += min(_FIRST_JOB_DELAY * 2 ** min(controller.job.failed, 6), _LONGEST_JOB_DELAY)
    return delay


@dataclass(eq=False)
class MoveState:
    move: Move
    victim: Pod
    controller: Workload | None  # as it was at the eviction
    at: float = 0
    began: float = 0  # on the monotonic clock
    answer: str = EVICTED  # the API's, or "unknown" if none came
    victim_left: bool = False  # it was seen terminating, or gone
    victim_gone: bool = False
    replacement: Pod | None = None
    excused: bool = False  # the controller has since come to want fewer pods
    landed: Pod | None = None  # the first replacement that was bound
    seconds_to_create: float | None = None
    seconds_to_schedule: float | None = None
    seconds_to_ready: float | None = None

    @property
    def age(self) -> float:
        return round(time.monotonic() - self.began, 3)

    @property
    def unreplaced(self) -> bool:
        """Whether no replacement is to be expected."""
        return not self.move.target or (self.excused and self.replacement is None)

    @property
    def placed(self) -> bool:
        return self.unreplaced or self.landed is not None

    @property
    def restored(self) -> bool:
        """Whether the workload has all that it wants back."""
        pod = self.replacement
        return self.unreplaced or (pod is not None and (pod.ready or pod.phase == "Succeeded"))

    @property
    def in_order(self) -> StatefulTerms | None:
        return self.controller.in_order if self.controller else None

    @property
    def available(self) -> bool:
        """Whether its StatefulSet would now make a later pod again."""
        terms, pod = self.in_order, self.replacement
        return not (terms and pod) or terms.is_available(pod, time.time())

    @property
    def done(self) -> bool:
        return self.restored and self.victim_gone

    @property
    def missed(self) -> bool:
        return self.landed is not None and self.landed.node not in self.move.landing_set

    def takes(self, pod: Pod) -> bool:
        """Whether a pod that has just appeared is the replacement."""
        if self.replacement or not self.move.target or pod.terminating:
            return False
        if self.controller and self.controller.stateful:
            return pod.key == self.victim.key
        return (pod.namespace, pod.owner) == (self.victim.namespace, self.victim.owner)

    def see_replacement(self, pod: Pod | None) -> None:
        if pod is None or pod.terminating or pod.phase == "Failed":
            self.replacement = None  # its controller makes another, unless it wants fewer
            return
        self.replacement = pod
        if self.seconds_to_create is None:
            self.seconds_to_create = self.age
        if pod.node and self.landed is None:
            self.landed, self.seconds_to_schedule = pod, self.age
        if self.restored and self.seconds_to_ready is None:
            self.seconds_to_ready = self.age

    def check_time(self, timeout: float) -> None:
        """Raises Halted if the replacement or the victim is overdue."""
        if self.answer != EVICTED and not self.victim_left:
            return
        victim, pod, late = self.victim, self.replacement, f"after {format_duration(timeout)}"
        created = self.seconds_to_create
        if created is None:
            created = replacement_delay(victim, self.controller)
        if not self.restored and self.age > created + timeout:
            if pod and pod.node:
                state = f" ({', '.join(pod.states)})" if pod.states else ""
                message = f"{pod.key}, which replaces {victim.name}, is not Ready {late}{state}"
                raise Halted(Code.NOT_READY, pod.key, message, harmful=True)
            if pod:
                message = f"{pod.key}, which replaces {victim.name}, is still Pending {late}"
                raise Halted(Code.STAYS_PENDING, pod.key, message, harmful=True)
            if self.victim_gone:
                message = f"{victim.key} has no running replacement {late}"
                raise Halted(Code.NOT_REPLACED, victim.key, message, harmful=True)
        if not self.victim_gone and self.age > victim.spec.grace_seconds + timeout:
            message = f"{victim.key} is still on {victim.node} {late} beyond its grace period"
            raise Halted(Code.VICTIM_STUCK, victim.key, message, harmful=True)

    def record(self) -> Eviction:
        pod = self.replacement or self.landed
        return Eviction(
            pod=self.victim.key,
            uid=self.victim.uid,
            workload=self.move.workload,
            goal=self.move.goal,
            source=self.move.source,
            target=self.move.target,
            result=EVICTED if self.victim_left else self.answer,
            at=self.at,
            replacement=pod.key if pod else "",
            landed_on=self.landed.node if self.landed else "",
            missed=self.missed,
            seconds_to_schedule=self.seconds_to_schedule,
            seconds_to_ready=self.seconds_to_ready,
            not_needed=bool(self.move.target) and self.unreplaced,
        )


class MoveTracker:
    """Those of one run. Only the present wave's are still followed."""

    def __init__(self) -> None:
        self.all: list[MoveState] = []
        self.wave: list[MoveState] = []
        self.replacements: set[str] = set()  # UIDs
        self._refusals: list[Eviction] = []

    def add(self, state: MoveState) -> None:
        state.at, state.began = time.time(), time.monotonic()
        self.all.append(state)
        self.wave.append(state)

    def discard(self, state: MoveState) -> None:
        """It was not evicted, and is kept only as an attempt."""
        self._refusals.append(state.record())
        self.all.remove(state)
        self.wave.remove(state)

    def see_pod(self, old: Pod | None, new: Pod | None) -> None:
        """`old` and `new` are one pod: they never differ in UID."""
        for state in self.wave:
            if old and old.uid == state.victim.uid:
                state.victim_gone = new is None or (new.finished and new.terminating)
                state.victim_left = new is None or new.terminating
                return
            if old and state.replacement and old.uid == state.replacement.uid:
                state.see_replacement(new)
                return
        if old is None and new and (taker := next((f for f in self.wave if f.takes(new)), None)):
            self.replacements.add(new.uid)
            taker.see_replacement(new)

    def see_controller(self, old: Workload, new: Workload | None) -> None:
        for state in self.wave:
            if state.controller and state.controller.uid == old.uid:
                state.excused |= _wants_fewer(old, new)

    def unsettled(self) -> Iterator[MoveState]:
        return (state for state in self.wave if not state.done)

    def records(self) -> tuple[Eviction, ...]:
        made = [state.record() for state in self.all]
        return tuple(sorted([*self._refusals, *made], key=lambda each: each.at))


def _wants_fewer(old: Workload, new: Workload | None) -> bool:
    if new is None or new.uid != old.uid or new.terminating or new.replicas < old.replicas:
        return True
    return bool(
        old.job and new.job and (new.job.suspended or new.job.succeeded > old.job.succeeded)
    )
