"""What one run leaves for the next: its outcome, cooldowns and evictions, in a bounded size."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from rebalance.model.blockers import Code
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import timestamp
from rebalance.model.workloads import WorkloadId
from rebalance.plan.history import History
from rebalance.plan.plan import Record
from rebalance.plan.request import POLICY_GOALS, Request
from rebalance.policy.presets import PresetName
from rebalance.policy.schema import Guards, Policy
from rebalance.results.reservations import ReservedRoom
from rebalance.results.rooms import RoomMade, judged, refilled_slots
from rebalance.results.run import LastRun
from rebalance.scheduler.candidates import candidate_presets

log = logging.getLogger(__name__)

DAY = 24 * 3600
_LONGEST_COOLDOWN = 7 * DAY  # and how long after its end a miss still counts against a workload
_LEARNED_SECONDS = 7 * DAY
_MOST_ENTRIES = 200
# No snapshot shows that the cause of these halts has gone.
FOR_A_PERSON = (Code.TOO_MANY_MISSES, Code.JOB_ENDED, Code.GANG_SPLIT)


class Cooldown(Record, frozen=True, kw_only=True):
    until: float
    misses: int
    run: str
    at: float | None = None  # of the last miss
    workload: str = ""  # empty, like the two below, in what release 0.2.0 stored
    kind: str = ""
    uid: str = ""

    def end(self, cooldown: float) -> float:
        """A policy that now has a shorter `guards.cooldown` ends it sooner."""
        if self.at is None:
            return self.until if cooldown else 0
        return min(self.until, round(self.at + _doubled(cooldown, self.misses)))


class Spent(Record, frozen=True, kw_only=True):
    run: str
    at: float  # of its last eviction
    evictions: int


class LastHalt(Record, frozen=True, kw_only=True):
    run: str
    at: float
    code: str
    message: str
    subject: str = ""
    workload: str = ""
    workload_kind: str = ""
    workload_uid: str = ""
    replicas: int = 0  # that the workload wanted before the run
    nodes: tuple[str, ...] = ()

    @property
    def workload_id(self) -> WorkloadId:
        return WorkloadId(self.workload, self.workload_kind, self.workload_uid)

    @property
    def clears_itself(self) -> bool:
        """A halt that 0.1.0 recorded does not say what to look at."""
        return bool(self.subject) and self.code not in FOR_A_PERSON

    def __str__(self) -> str:
        return f"run {self.run} halted at {timestamp(self.at)}: {self.message}"


class LearnedScheduler(Record, frozen=True, kw_only=True):
    """The candidates for the scheduler that landings have not ruled out."""

    candidates: tuple[str, ...]
    at: float


class Stop(Record, frozen=True, kw_only=True):
    """What `rebalance stop` records beside the switch. kubectl and older releases do not."""

    text: str  # of the switch; with any other, the record is of an earlier stop
    since: str = ""
    for_all: bool = False  # it was set for every installation, and not for this one alone


class PersistedState(Record, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    last_run: LastRun | None = None
    halt: LastHalt | None = None
    stop: Stop | None = None
    cooldowns: dict[str, Cooldown] = msgspec.field(default_factory=dict)  # by workload
    spent: tuple[Spent, ...] = ()  # oldest first
    in_flight: tuple[str, ...] = ()  # victims, as the last run that evicted last knew them
    rooms: tuple[RoomMade, ...] = ()  # oldest first
    scheduler: LearnedScheduler | None = None
    reservations: dict[str, ReservedRoom] = msgspec.field(default_factory=dict)  # by node

    def with_what_is_learned(self, policy: Policy, snapshot: Snapshot) -> Policy:
        """Adds the learned candidates, unless the policy or the platform names the scheduler."""
        learned = self.scheduler
        # They lapse after a week: no landing would contradict one that predicts too little.
        if learned is None or learned.at < snapshot.taken_at - _LEARNED_SECONDS:
            return policy
        if policy.scheduler_candidates or not candidate_presets(snapshot, policy):
            return policy
        names = tuple(name for name in get_args(PresetName) if name in learned.candidates)
        return replace(policy, scheduler_candidates=names)

    def policy_for(self, snapshot: Snapshot, policy: Policy) -> Policy:
        """The policy to plan with, so that the plan is the best one that the day still allows."""
        if (left := self.left_today(policy, snapshot.taken_at)) < policy.budgets.total:
            log.warning("budgets.perDay lowers this run's total budget to %d", left)
            policy = replace(policy, budgets=replace(policy.budgets, total=int(left)))
        return self.with_what_is_learned(policy, snapshot)

    def history_for(self, snapshot: Snapshot, policy: Policy, request: Request) -> History:
        now, is_limited = snapshot.taken_at, policy.budgets.per_day is not None
        return History(
            cooling=self.cooling(policy.guards, now, request),
            refilled_slots=refilled_slots(judged(self.rooms, snapshot), now),
            left_today=int(self.left_today(policy, now)) if is_limited else None,
        )

    def with_rooms(self, snapshot: Snapshot, made: Iterable[RoomMade]) -> "PersistedState":
        known = {(room.at, room.node, room.evictions) for room in self.rooms}
        new = (room for room in made if (room.at, room.node, room.evictions) not in known)
        return replace(self, rooms=judged((*self.rooms, *new), snapshot)[-_MOST_ENTRIES:])

    def with_reservations(
        self, snapshot: Snapshot, made: Mapping[str, ReservedRoom]
    ) -> "PersistedState":
        kept = {n: self.reservations[n] for n in snapshot.reserved() if n in self.reservations}
        return replace(self, reservations=dict([*kept.items(), *made.items()][-_MOST_ENTRIES:]))

    def cooling(
        self, guards: Guards, now: float, request: Request = POLICY_GOALS
    ) -> dict[WorkloadId, float]:
        """A cooldown keeps scheduled runs from repeating a failure, so no drain heeds one."""
        ends = {
            WorkloadId(each.workload or key, each.kind, each.uid): each.end(guards.cooldown)
            for key, each in self.cooldowns.items()
        }
        return {each: end for each, end in ends.items() if end > now and not request.is_mandatory}

    def spent_in_a_day(self, now: float) -> int:
        return sum(each.evictions for each in self.spent if each.at > now - DAY)

    def left_today(self, policy: Policy, now: float) -> float:
        per_day = policy.budgets.per_day
        return math.inf if per_day is None else max(0, per_day - self.spent_in_a_day(now))

    def with_spent(self, latest: Spent) -> "PersistedState":
        kept = [e for e in self.spent if e.run != latest.run and e.at > latest.at - DAY]
        if len(kept) >= _MOST_ENTRIES:
            # Under the later time, so that the budget errs towards fewer evictions.
            kept[:2] = [replace(kept[1], evictions=kept[0].evictions + kept[1].evictions)]
        return replace(self, spent=(*kept, latest) if latest.evictions else tuple(kept))

    def with_progress(self, spent: Spent, in_flight: Iterable[str]) -> "PersistedState":
        flying = tuple(in_flight)[-_MOST_ENTRIES:]
        state = replace(self.with_spent(spent), in_flight=flying)
        return state.with_last_run(spent.run, evictions=spent.evictions, in_flight=flying)

    def with_last_run(self, run: str, **changes: object) -> "PersistedState":
        """A run that has lost the Lease leaves the record of its successor alone."""
        if self.last_run is None or self.last_run.id != run:
            return self
        return replace(self, last_run=replace(self.last_run, **changes))

    def with_miss(
        self, workload: WorkloadId, run: str, now: float, cooldown: float
    ) -> "PersistedState":
        forgiven = now - _LONGEST_COOLDOWN
        kept = {key: each for key, each in self.cooldowns.items() if each.until > forgiven}
        key = f"{workload.kind}/{workload.uid or workload.key}"
        earlier = kept.pop(key, None) or kept.pop(workload.key, None)
        misses = earlier.misses + (earlier.run != run) if earlier else 1
        latest = sorted(kept.items(), key=lambda item: item[1].until)[1 - _MOST_ENTRIES :]
        ours = Cooldown(
            until=round(now + _doubled(cooldown, misses)),
            misses=misses,
            run=run,
            at=round(now),
            workload=workload.key,
            kind=workload.kind,
            uid=workload.uid,
        )
        return replace(self, cooldowns={**dict(latest), key: ours})


def _doubled(cooldown: float, misses: int) -> float:
    """Each further miss doubles the cooldown."""
    return min(cooldown * 2.0 ** min(misses - 1, 30), max(cooldown, _LONGEST_COOLDOWN))
