"""What our check should say of each Workload, as a function of one snapshot."""

import random
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rebalance.commands.admit.fitting import FitProofs
from rebalance.demand.pod_sets import awaited, pods_by_workload
from rebalance.demand.room_verdicts import LACKS_ROOM, VerdictCode, WaitVerdict
from rebalance.demand.verdicts import joint_verdict
from rebalance.demand.waiters import Waiter, find_waiters
from rebalance.model.blockers import Code
from rebalance.model.kueue import GATES, PENDING, READY, REJECTED, RETRY, KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.durations import format_duration
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Admit, Policy
from rebalance.results.admissions import Decision
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key, start

_MOST_DOUBLINGS = 30


class Judged(NamedTuple):
    workload: KueueWorkload
    decision: Decision
    wants_room: bool = False
    overdue: bool = False  # it has waited for us for too long, and can be sent back at no loss


def open_workloads(snapshot: Snapshot) -> list[KueueWorkload]:
    """The Workloads that have quota, are not admitted, and that no check has sent back."""
    return [
        workload
        for workload in snapshot.kueue.workloads.values()
        if workload.has_quota
        and not workload.admitted
        and snapshot.kueue.our_checks(workload)
        and all(check.state in (PENDING, READY) for check in workload.checks)
    ]


def to_reactivate(snapshot: Snapshot) -> Iterator[KueueWorkload]:
    """The Workloads whose back-off is over and whose quota is freed, or that a person activated."""
    for each in snapshot.kueue.workloads.values():
        if each.reactivate_at is not None and not each.finished:
            is_due = each.reactivate_at <= snapshot.taken_at and each.reserved_at is None
            if each.active or is_due:
                yield each


def judge(
    snapshot: Snapshot, policy: Policy, first: str = "", unwritable: Container[str] = ()
) -> Iterator[Judged]:
    """Judges the Workloads already passed, then the one named `first`, then by priority and age.

    The room of each Ready counts as taken for all that follow it. So does that of a Ready that we
    cannot take back.
    """
    workloads = open_workloads(snapshot)
    if workloads:
        judge = _Judge(snapshot, policy, unwritable)
        workloads.sort(key=lambda w: (not judge.passed(w), w.key != first, -w.priority, w.created))
        yield from map(judge.next, workloads)


def sent_back(judged: Judged, settings: Admit) -> Decision:
    """The decision, with Retry for Pending. Jitter keeps jobs from all returning together."""
    workload, decision = judged.workload, judged.decision
    retries = max(workload.check_evictions, *(check.retries for check in workload.checks))
    retries += workload.deactivations
    longest = min(settings.backoff * 2 ** min(retries, _MOST_DOUBLINGS), settings.max_backoff)
    seconds = max(1, int(random.uniform(longest / 2, longest)))
    message = f"no room within {format_duration(settings.max_wait)}: {decision.message}"
    return replace(decision, state=RETRY, message=message, requeue_after_seconds=seconds)


class _Judge:
    def __init__(self, snapshot: Snapshot, policy: Policy, unwritable: Container[str]) -> None:
        self._unwritable = unwritable
        self._snapshot, self._settings = snapshot, policy.admit
        self._placement = Placement(snapshot)
        self._scheduler = Scheduler.under(policy, self._placement)
        waiters = list(find_waiters(self._scheduler))
        self._waiters = {each.workload.key: each for each in waiters if each.workload}
        self._present = pods_by_workload(snapshot, snapshot.pods)
        self._proofs = FitProofs(self._scheduler)
        self._crowded_out: dict[Hashable, WaitVerdict] = {}
        self._ahead = self._about_to_start(waiters)

    def passed(self, workload: KueueWorkload) -> bool:
        return all(check.state == READY for check in self._snapshot.kueue.our_checks(workload))

    def next(self, workload: KueueWorkload) -> Judged:
        waiter = self._waiters.get(workload.key)
        pods, blocked = (waiter.to_come, waiter.blocked) if waiter else ((), None)
        # Kueue stops the whole job when its Workload is rejected or deactivated.
        runs = self._has_started(workload)
        if blocked and blocked.code == Code.KUEUE_NEVER_FITS and not runs:
            return Judged(workload, self._decision(workload, REJECTED, WaitVerdict.of(blocked)))
        other_check = blocked is not None and blocked.code == Code.KUEUE_CHECK
        if blocked and (not other_check or self._snapshot.kueue.runs_elsewhere(workload)):
            found = WaitVerdict.of(blocked)
        else:
            found = self._left_behind(waiter) or self._room(pods, proven=self.passed(workload))
        if found.code == VerdictCode.FITS:
            self._ahead += pods
            return Judged(workload, self._decision(workload, READY, found))
        if self.passed(workload) and workload.key in self._unwritable:
            self._ahead += pods
        since = max(workload.reserved_at or 0, *(check.since for check in workload.checks))
        waited = 0 if self.passed(workload) else self._snapshot.taken_at - since
        return Judged(
            workload,
            self._decision(workload, PENDING, found),
            wants_room=not blocked and found.code in LACKS_ROOM,
            overdue=not (other_check or runs) and waited >= self._settings.max_wait,
        )

    def _has_started(self, workload: KueueWorkload) -> bool:
        """Whether its job has a pod that Kueue has let go, or may make one at any moment."""
        owner = self._snapshot.workload(workload.namespace, workload.job)
        if workload.elastic and owner and owner.job and not owner.suspended:
            return True
        pods = self._present.get(workload.key, ())
        return any(GATES.isdisjoint(pod.spec.scheduling_gates) for pod in pods)

    def _left_behind(self, waiter: Waiter | None) -> WaitVerdict | None:
        """Why the pods that a job had before it scaled up cannot start. They get room first."""
        if waiter is None or not waiter.demand.exists:
            return None
        found = joint_verdict(self._scheduler, waiter.demand.pods)
        return None if found.code == VerdictCode.FITS else found

    def _room(self, pods: Sequence[Pod], *, proven: bool) -> WaitVerdict:
        """A Ready that was `proven` stands while the likely outcome fits, so it does not flap."""
        if not pods:
            return WaitVerdict(VerdictCode.FITS, "it has no pods left to run")
        kinds = {equivalence_key(pod): pod for pod in pods}.values()
        if unknown := next(filter(None, map(self._scheduler.unmodelled, kinds)), None):
            return WaitVerdict.of(unknown)
        alone = joint_verdict(self._scheduler, pods)
        if alone.code != VerdictCode.FITS or self._proofs.by_counting([*self._ahead, *pods]):
            return alone
        # A burst of like jobs gets one answer. Only a no is shared, which errs towards waiting.
        key = (proven, len(self._ahead), pods[0].namespace, *(pod.spec for pod in pods))
        if key not in self._crowded_out:
            found = self._among_rivals(pods, kinds, proven=proven)
            if found.code == VerdictCode.FITS or proven:
                return found
            self._crowded_out[key] = found
        return self._crowded_out[key]

    def _among_rivals(
        self, pods: Sequence[Pod], kinds: Iterable[Pod], *, proven: bool
    ) -> WaitVerdict:
        scheduler = self._scheduler
        nodes = np.logical_or.reduce([scheduler.open_to(pod) for pod in kinds])
        rivals = [pod for pod in self._ahead if (scheduler.open_to(pod) & nodes).any()]
        with self._placement.trial():
            started = [pod for pod in rivals if start(scheduler, pod)]
            found = joint_verdict(scheduler, pods)
        if found.code != VerdictCode.FITS:
            return replace(found, message=f"{found.message}, counting the room promised to others")
        together = [*started, *pods]
        if proven or self._proofs.by_counting(together) or self._proofs.by_trying(together):
            return found
        whose = "other pods that are about to start" if started else "its own pods"
        message = f"it fits only if the scheduler places {whose} well, which cannot be proven"
        return WaitVerdict(Code.TOO_MANY_OUTCOMES, message)

    def _about_to_start(self, waiters: Sequence[Waiter]) -> list[Pod]:
        """The unbound pods that are past our check, of each kind as many as have room."""
        unbound = [pod for pod in self._placement.waiting() if not pod.spec.scheduling_gates]
        admitted = {w.workload.key for w in waiters if w.workload and w.workload.admitted}
        unbound += [
            pod
            for pod in awaited(self._snapshot)
            if (workload := self._snapshot.kueue_workload(pod)) and workload.key in admitted
        ]
        room: Counter[EquivalenceKey] = Counter()
        starting = []
        for pod in sorted(unbound, key=lambda pod: (-pod.spec.priority, pod.created)):
            if (kind := equivalence_key(pod)) not in room:
                slots = self._placement.slots(requests(pod))
                room[kind] = int(slots.any() and slots[self._scheduler.feasible(pod)].sum())
            if room[kind]:
                room[kind] -= 1
                starting.append(pod)
        return starting

    def _decision(self, workload: KueueWorkload, state: str, found: WaitVerdict) -> Decision:
        return Decision(
            workload=workload.key,
            subject=workload.subject,
            cluster_queue=workload.cluster_queue,
            previous=READY if self.passed(workload) else PENDING,
            state=state,
            reason=found.code,
            message=found.message,
            waited_seconds=max(0, int(self._snapshot.taken_at - (workload.reserved_at or 0))),
        )
