"""What one run leaves for the next: its halt, cooldowns and evictions, in a bounded size."""

import dataclasses
import logging
import math
from collections.abc import Iterable
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from rebalance.model.blockers import Code
from rebalance.model.snapshot import Snapshot
from rebalance.model.wording import timestamp
from rebalance.plan.plan import Record
from rebalance.plan.request import PlanRequest
from rebalance.policy.presets import PresetName
from rebalance.policy.schema import Policy
from rebalance.results.rooms import RoomMade, judged, refilled_slots
from rebalance.scheduler.candidates import candidate_presets

log = logging.getLogger(__name__)

DAY = 24 * 3600
_LONGEST_COOLDOWN = 7 * DAY  # and how long after its end a miss is still held against a workload
_LEARNED_SECONDS = 7 * DAY
_MOST_ENTRIES = 200


class Cooldown(Record, frozen=True, kw_only=True):
    until: float
    misses: int
    run: str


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
    replicas: int = 0  # that the workload wanted before the run
    nodes: tuple[str, ...] = ()

    @property
    def clears_itself(self) -> bool:
        """A halt that 0.1.0 recorded does not say what to look at."""
        return bool(self.subject) and self.code != Code.TOO_MANY_MISSES

    def __str__(self) -> str:
        return f"run {self.run} halted at {timestamp(self.at)}: {self.message}"


class LearnedScheduler(Record, frozen=True, kw_only=True):
    """The candidates that landings have not ruled out."""

    candidates: tuple[str, ...]
    at: float


class PersistedState(Record, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    halt: LastHalt | None = None
    cooldowns: dict[str, Cooldown] = msgspec.field(default_factory=dict)  # by workload
    spent: tuple[Spent, ...] = ()  # oldest first
    in_flight: tuple[str, ...] = ()  # victims, as the last run that evicted last knew them
    rooms: tuple[RoomMade, ...] = ()  # oldest first
    scheduler: LearnedScheduler | None = None

    def learned_candidates(self, now: float) -> tuple[PresetName, ...]:
        """Forgotten after a week: no landing would contradict one that predicts too little."""
        if self.scheduler is None or self.scheduler.at < now - _LEARNED_SECONDS:
            return ()
        return tuple(name for name in get_args(PresetName) if name in self.scheduler.candidates)

    def with_what_is_learned(self, policy: Policy, snapshot: Snapshot) -> Policy:
        """The policy's own word, and the platform's, come first."""
        if policy.scheduler_candidates or not candidate_presets(snapshot, policy):
            return policy
        return replace(policy, scheduler_candidates=self.learned_candidates(snapshot.taken_at))

    def request(self, snapshot: Snapshot, asked: PlanRequest) -> PlanRequest:
        """With what the planner should know of earlier runs."""
        now = snapshot.taken_at
        refilled = refilled_slots(judged(self.rooms, snapshot), now)
        return dataclasses.replace(asked, cooling=self.cooling(now), refilled_slots=refilled)

    def applied_to(
        self, snapshot: Snapshot, policy: Policy, asked: PlanRequest
    ) -> tuple[Policy, PlanRequest]:
        """What a run that began now would plan with."""
        now, request = snapshot.taken_at, self.request(snapshot, asked)
        if policy.budgets.per_day is not None:
            request = dataclasses.replace(request, left_today=int(self.left_today(policy, now)))
        return self.with_what_is_learned(self.within_daily_budget(policy, now), snapshot), request

    def with_rooms(self, snapshot: Snapshot, made: Iterable[RoomMade]) -> "PersistedState":
        known = {(room.at, room.node, room.evictions) for room in self.rooms}
        new = (room for room in made if (room.at, room.node, room.evictions) not in known)
        return replace(self, rooms=judged((*self.rooms, *new), snapshot)[-_MOST_ENTRIES:])

    def cooling(self, now: float) -> dict[str, float]:
        return {key: each.until for key, each in self.cooldowns.items() if each.until > now}

    def spent_in_a_day(self, now: float) -> int:
        return sum(each.evictions for each in self.spent if each.at > now - DAY)

    def left_today(self, policy: Policy, now: float) -> float:
        per_day = policy.budgets.per_day
        return math.inf if per_day is None else max(0, per_day - self.spent_in_a_day(now))

    def within_daily_budget(self, policy: Policy, now: float) -> Policy:
        """The policy to plan with, so that the plan is the best one that the day still allows."""
        left = self.left_today(policy, now)
        if left >= policy.budgets.total:
            return policy
        log.warning("budgets.perDay lowers this run's total budget to %d", left)
        return replace(policy, budgets=replace(policy.budgets, total=int(left)))

    def with_spent(self, latest: Spent) -> "PersistedState":
        kept = [e for e in self.spent if e.run != latest.run and e.at > latest.at - DAY]
        if len(kept) >= _MOST_ENTRIES:
            # Under the later time, so that the budget errs towards fewer evictions.
            kept[:2] = [replace(kept[1], evictions=kept[0].evictions + kept[1].evictions)]
        return replace(self, spent=(*kept, latest) if latest.evictions else tuple(kept))

    def with_in_flight(self, victims: Iterable[str]) -> "PersistedState":
        return replace(self, in_flight=tuple(victims)[-_MOST_ENTRIES:])

    def with_miss(self, workload: str, run: str, now: float, cooldown: float) -> "PersistedState":
        """Each further miss doubles the cooldown."""
        kept = {
            k: each for k, each in self.cooldowns.items() if each.until + _LONGEST_COOLDOWN > now
        }
        earlier = kept.pop(workload, None)
        misses = earlier.misses + (earlier.run != run) if earlier else 1
        seconds = min(cooldown * 2 ** min(misses - 1, 30), max(cooldown, _LONGEST_COOLDOWN))
        latest = sorted(kept.items(), key=lambda item: item[1].until)[1 - _MOST_ENTRIES :]
        ours = Cooldown(until=round(now + seconds), misses=misses, run=run)
        return replace(self, cooldowns={**dict(latest), workload: ours})
