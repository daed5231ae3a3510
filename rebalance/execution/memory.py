"""What one run leaves for the next, and the stop switch, in one ConfigMap of bounded size."""

import getpass
import logging
import math
import socket
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Literal

import msgspec
from msgspec.structs import replace

from rebalance.cluster.api import Api
from rebalance.cluster.records import Records
from rebalance.cluster.replies import Refused
from rebalance.execution.halts import Halted
from rebalance.model.blockers import Blocker, Code
from rebalance.model.errors import ClusterError
from rebalance.policy.schema import Guards, Policy
from rebalance.proof.plan import Record

log = logging.getLogger(__name__)

DAY = 24 * 3600
_STOP = "stop"  # plain text under a key of its own, so that any version and kubectl can set it
_MEMORY = "memory"
_LONGEST_COOLDOWN = 7 * DAY  # and how long after its end a miss is still held against a workload
_MOST_ENTRIES = 200
_LONGEST_TEXT = 1000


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

    def __str__(self) -> str:
        return f"run {self.run} halted at {_when(self.at)}: {self.message}"


class Remembered(Record, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    halt: LastHalt | None = None
    cooldowns: dict[str, Cooldown] = msgspec.field(default_factory=dict)  # by workload
    spent: tuple[Spent, ...] = ()  # oldest first
    in_flight: tuple[str, ...] = ()  # victims, as the last run that evicted last knew them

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

    def with_spent(self, latest: Spent) -> "Remembered":
        kept = [e for e in self.spent if e.run != latest.run and e.at > latest.at - DAY]
        if len(kept) >= _MOST_ENTRIES:
            # Under the later time, so that the budget errs towards fewer evictions.
            kept[:2] = [replace(kept[1], evictions=kept[0].evictions + kept[1].evictions)]
        return replace(self, spent=(*kept, latest) if latest.evictions else tuple(kept))

    def with_miss(self, workload: str, run: str, now: float, cooldown: float) -> "Remembered":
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


class Memory:
    """Each update may be applied twice, after a lost reply, so none of them adds to a count."""

    def __init__(self, api: Api, guards: Guards) -> None:
        self._records = Records(api, guards.namespace, guards.name)
        self.place = self._records.place
        self.claimed = False

    def recall(self) -> Remembered:
        return self._decode(self._records.read())

    def peek(self) -> Remembered:
        """For a dry run, which may lack the right to read it. Warns if a real run would be held."""
        try:
            data = self._records.read()
            self._check(data)
        except Halted as held:
            log.warning("%s; runs are held until `rebalance resume`", held)
        except Refused as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            log.info(
                "%s may not be read, so cooldowns and the day's budget are left out", self.place
            )
            return Remembered()
        return self._decode(data)

    def check(self) -> None:
        """Raises Halted if runs are held, by the switch or by an earlier halt."""
        self._check(self._records.read())

    def claim(self, spent: Spent, in_flight: Iterable[str]) -> None:
        """Counts an eviction before it is sent, so that a killed run cannot overspend the day.

        The same conditional write checks the switch. So once `stop` has set it, any eviction
        that is still to come is already listed as in flight.
        """
        self._update(_progress(spent, in_flight), before=self._check)
        self.claimed = True

    def settle(self, spent: Spent, in_flight: Iterable[str]) -> None:
        self._update(_progress(spent, in_flight))

    def remember_halt(self, run: str, halt: Blocker) -> None:
        message = halt.message[:_LONGEST_TEXT]
        last = LastHalt(run=run, at=round(time.time()), code=halt.code, message=message)
        self._update(lambda old: replace(old, halt=last))

    def remember_miss(self, run: str, workload: str, cooldown: float) -> float:
        """Returns the end of the workload's cooldown."""
        now = time.time()
        new = self._update(lambda old: old.with_miss(workload, run, now, cooldown))
        return new.cooldowns[workload].until

    def stop(self, user: str, reason: str = "") -> None:
        text = f"stopped by {user} at {_when(time.time())}" + (f": {reason}" if reason else "")
        self._records.update(lambda data: data | {_STOP: text[:_LONGEST_TEXT]})

    def resume(self) -> list[str]:
        """Returns what had been holding runs."""
        data = self._records.read()
        halt = self._decode(data).halt
        holds = [str(each) for each in (data.get(_STOP), halt) if each is not None]
        if holds:
            self._update(lambda old: replace(old, halt=None), before=lambda new: new.pop(_STOP, ""))
        return holds

    def _check(self, data: dict[str, str]) -> None:
        if _STOP in data:
            raise Halted(Code.STOPPED, self.place, data[_STOP] or "the stop switch is set")
        if halt := self._decode(data).halt:
            raise Halted(Code.EARLIER_HALT, self.place, str(halt))

    def _update(
        self,
        change: Callable[[Remembered], Remembered],
        before: Callable[[dict[str, str]], object] = len,
    ) -> Remembered:
        def apply(data: dict[str, str]) -> dict[str, str]:
            before(data)
            return data | {_MEMORY: msgspec.json.encode(change(self._decode(data))).decode()}

        return self._decode(self._records.update(apply))

    def _decode(self, data: dict[str, str]) -> Remembered:
        try:
            return msgspec.json.decode(data.get(_MEMORY, "{}"), type=Remembered)
        except msgspec.DecodeError as error:
            raise ClusterError(
                f"{self.place}: the key {_MEMORY} cannot be read: {error}. If a newer rebalance "
                "wrote it, upgrade; otherwise remove the key, which forgets cooldowns and halts."
            ) from error


def local_user() -> str:
    """Who runs this command, and where. In a pod, the host is the pod's name."""
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()


def _progress(spent: Spent, in_flight: Iterable[str]) -> Callable[[Remembered], Remembered]:
    victims = tuple(in_flight)[-_MOST_ENTRIES:]
    return lambda old: replace(old.with_spent(spent), in_flight=victims)


def _when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
