"""How long moves may take, if each victim uses all its grace and starts as slowly as before."""

import heapq
import math
from collections.abc import Iterable

from rebalance.cli.flags import Flag
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.durations import format_duration
from rebalance.model.workloads import Workload, WorkloadId
from rebalance.plan.plan import Move, by_unit
from rebalance.policy.schema import Guards

_FIRST_JOB_DELAY, _LONGEST_JOB_DELAY = 10, 600  # the Job controller's back-off after a failure
_LEAST_TIMEOUT = 300
_LONGEST_START = 2 * 3600  # a pod that turned Ready later than this has been unready in between


def ready_timeout(guards: Guards, victim: Pod | None = None) -> float:
    """The time-out for the victim's replacement. Without a victim, it is the least of any."""
    if guards.ready_timeout != "auto":
        return guards.ready_timeout
    if victim is None:
        return _LEAST_TIMEOUT
    return max(_LEAST_TIMEOUT, victim.spec.startup_seconds, 2 * _last_start(victim))


def replacement_delay(victim: Pod, controller: Workload | None, failures: int = 1) -> float:
    """The longest that a healthy controller may take to make the replacement.

    A Job backs off for each of the `failures` that the move causes, even for those that it ignores.
    """
    delay = victim.spec.grace_seconds  # a StatefulSet waits for this, and so may a quota
    if controller and controller.job and failures:
        doublings = min(controller.job.failed + failures - 1, 6)
        delay += min(_FIRST_JOB_DELAY * 2**doublings, _LONGEST_JOB_DELAY)
    return delay


def seconds_to_ready(snapshot: Snapshot, victim: Pod, failures: int = 1) -> int:
    controller = snapshot.workload(victim.namespace, victim.owner)
    return math.ceil(replacement_delay(victim, controller, failures) + _last_start(victim))


def settle_seconds(guards: Guards, min_ready_seconds: int) -> int:
    return math.ceil(max(guards.settle, min_ready_seconds))


def move_seconds(guards: Guards, snapshot: Snapshot, victim: Pod, failures: int = 1) -> int:
    """The time until the victim's replacement has settled."""
    if victim.finished:
        return 0
    settling = settle_seconds(guards, snapshot.min_ready_seconds(victim))
    return seconds_to_ready(snapshot, victim, failures) + settling


def total_seconds(guards: Guards, moves: Iterable[Move], parallelism: int = 1) -> int:
    """The time for the moves in their order, with a parallelism that grows as they end.

    A workload waits for its first replacement to settle, and for the later ones to be available.
    """
    now, end, in_flight, free_at = 0, 0, list[int](), dict[WorkloadId, int]()
    for unit in by_unit(moves):
        move = max(unit, key=lambda each: each.expected_seconds)
        now = max(now, free_at.get(move.workload_id, 0))
        while in_flight and (in_flight[0] <= now or len(in_flight) >= parallelism):
            now, parallelism = (
                max(now, heapq.heappop(in_flight)),
                min(parallelism + 1, guards.wave_size),
            )
        settled = now + move.expected_seconds
        ready = max(now, settled - settle_seconds(guards, move.min_ready_seconds))
        waits = move.strategy.replaces_first or move.workload_id not in free_at
        free_at[move.workload_id] = settled if waits else ready + move.min_ready_seconds
        heapq.heappush(in_flight, settled if move.strategy.replaces_first else ready)
        end = max(end, settled)
    return end


def past_deadline(guards: Guards, subject: str, needed: float) -> Blocker | None:
    """Why a run would not begin work of this length even at its start."""
    if guards.deadline is None or needed <= guards.deadline:
        return None
    takes, deadline = format_duration(needed), format_duration(guards.deadline)
    message = f"it may take {takes}, and the deadline is {deadline}"
    return blocker(Code.OUT_OF_TIME, subject, message, f"raise {Flag.DEADLINE}")


def past_job_deadline(
    snapshot: Snapshot,
    guards: Guards,
    subject: str,
    victims: Iterable[Pod],
    needed: float,
    now: float | None = None,
) -> Blocker | None:
    """Why the run's own Job could be ended while a replacement is still within its time-out.

    Without `now`, the work is taken to begin when that Job does.
    """
    own = snapshot.own_pod
    controller = own and snapshot.workload(own.namespace, own.owner)
    if not (controller and (job := controller.job) and job.deadline):
        return None
    left = job.deadline - (max(0, now - job.started) if now and job.started else 0)
    timeout = max((ready_timeout(guards, pod) for pod in victims if not pod.finished), default=0)
    if needed + timeout <= left:
        return None
    takes, given, remains = (format_duration(max(0, round(n))) for n in (needed, timeout, left))
    message = (
        f"it may take {takes}, and {given} more for a slow replacement, "
        f"and Kubernetes ends this run's Job in {remains}"
    )
    return blocker(Code.OUT_OF_TIME, subject, message, "raise activeDeadlineSeconds in the chart")


def _last_start(pod: Pod) -> float:
    seconds = (pod.ready_at or 0) - (pod.scheduled_at or pod.created)
    return seconds if 0 < seconds <= _LONGEST_START else 0
