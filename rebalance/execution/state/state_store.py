"""The ConfigMap with the stop switch and what is remembered between runs."""

import getpass
import logging
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.writes.config_map import ConfigMap
from rebalance.execution.clock import SYSTEM_CLOCK, Clock
from rebalance.execution.halts import Halted
from rebalance.execution.state.persisted_state import (
    LastHalt,
    LearnedScheduler,
    PersistedState,
    Spent,
    Stop,
)
from rebalance.model.blockers import Code, blocker
from rebalance.model.errors import ClusterError
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import timestamp
from rebalance.model.workloads import WorkloadId
from rebalance.policy.schema import Guards
from rebalance.results.reservations import ReservedRoom
from rebalance.results.rooms import RoomMade
from rebalance.results.run import LastRun, Run
from rebalance.results.status import Pause

log = logging.getLogger(__name__)

_STOP = "stop"  # plain text under a key of its own, so that any version and kubectl can set it
_MEMORY = "memory"
KEYS = {_STOP, _MEMORY}
_LONGEST_TEXT = 1000
_MOST_NAMES = 1000
_RESUMED = "`rebalance resume`"

_Data = dict[str, str]  # of the ConfigMap
Recovered = Callable[[LastHalt], bool]


class StateStore:
    """Each update may be applied twice, after a lost reply, so none of them adds to a count."""

    def __init__(self, api: Api, guards: Guards, clock: Clock = SYSTEM_CLOCK) -> None:
        self._config_map, self._clock = ConfigMap(api, guards.namespace, guards.name), clock
        self.place = self._config_map.place
        self._has_claimed = False

    def recall(self) -> PersistedState:
        return self._decode(self._config_map.read())

    def peek(self, recovered: Recovered = lambda _: False) -> tuple[PersistedState, list[Pause]]:
        """The state and what pauses runs. Both are empty for a caller that may not read them."""
        try:
            data = self._config_map.read()
        except Refused as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            log.info("%s may not be read, so what earlier runs left is not counted", self.place)
            return PersistedState(), []
        return self._decode(data), list(self._pauses(data, recovered))

    def check(self, recovered: Recovered = lambda _: False) -> None:
        """Raises Halted if runs are paused, by the switch or by an earlier halt."""
        self._check(self._config_map.read(), recovered)

    def is_stopped(self) -> bool:
        return _STOP in self._config_map.read()

    def clear_halt(self, recovered: Recovered) -> LastHalt | None:
        """Returns the halt that it has cleared, if its cause had gone."""
        halt = self.recall().halt
        if halt is None or not recovered(halt):
            return None
        self._update(lambda old: replace(old, halt=None) if old.halt == halt else old)
        return halt

    def begin(self, run: Run) -> None:
        """Records the run before it acts, so that one that is killed leaves a trace."""
        begun = LastRun(id=run.id, host=socket.gethostname(), started=round(run.started))
        self._update(lambda old: replace(old, last_run=begun))

    def end(self, run: Run) -> None:
        halt = run.halt and replace(run.halt.record, message=run.halt.message[:_LONGEST_TEXT])
        outcome = {
            "ended": round(self._clock.now()),
            "outcome": "halted" if halt else "finished",
            "halt": halt,
            "evictions": run.evicted,
            "in_flight": run.in_flight[:_MOST_NAMES],
            "skipped": len(run.skipped),
            "fences_left": len(run.fences_left),
        }
        self._update(lambda old: old.with_last_run(run.id, **outcome))

    def claim(self, spent: Spent, in_flight: Sequence[str]) -> None:
        """Counts an eviction before it is sent, so that a killed run cannot overspend the day.

        The same conditional write checks the switch. So once `stop` has set it, any eviction
        that is still to come is already listed as in flight.
        """
        self._update(lambda old: old.with_progress(spent, in_flight), before=self._check)
        self._has_claimed = True

    def settle(self, spent: Spent, in_flight: Sequence[str]) -> None:
        """Corrects the last claim, if there was one, as the run ends."""
        if self._has_claimed:
            self._update(lambda old: old.with_progress(spent, in_flight))

    def remember_rooms(self, snapshot: Snapshot, made: Sequence[RoomMade]) -> tuple[RoomMade, ...]:
        """Stores the new rooms and what has become of the earlier ones. Returns them all."""
        old = self.recall()
        if old.with_rooms(snapshot, made) == old:
            return old.rooms
        return self._update(lambda old: old.with_rooms(snapshot, made)).rooms

    def remember_reservations(self, snapshot: Snapshot, made: Mapping[str, ReservedRoom]) -> None:
        self._update(lambda old: old.with_reservations(snapshot, made))

    def remember_scheduler(self, candidates: tuple[str, ...]) -> None:
        """No candidates forgets what was learned."""
        learned = LearnedScheduler(candidates=candidates, at=round(self._clock.now()))
        self._update(lambda old: replace(old, scheduler=learned if candidates else None))

    def remember_halt(self, run: str, halted: Halted, replicas: int = 0) -> LastHalt:
        found, workload = halted.blocker, halted.workload or WorkloadId("")
        last = LastHalt(
            run=run,
            at=round(self._clock.now()),
            code=found.code,
            message=found.message[:_LONGEST_TEXT],
            subject=found.subject,
            workload=workload.key,
            workload_kind=workload.kind,
            workload_uid=workload.uid,
            replicas=replicas,
            nodes=halted.nodes[:_MOST_NAMES],
        )
        self._update(lambda old: replace(old, halt=last))
        return last

    def remember_miss(self, run: str, workload: WorkloadId, guards: Guards) -> float:
        """Returns the end of the workload's cooldown."""
        now = self._clock.now()
        new = self._update(lambda old: old.with_miss(workload, run, now, guards.cooldown))
        return new.cooling(guards, now).get(workload, now)

    def stop(self, user: str, reason: str = "", *, for_all: bool = False) -> None:
        since, scope = timestamp(self._clock.now()), ", for every installation," if for_all else ""
        text = f"stopped by {user}{scope} at {since}" + (f": {reason}" if reason else "")
        stop = Stop(text=text[:_LONGEST_TEXT], since=since, for_all=for_all)

        def apply(data: _Data) -> _Data:
            with suppress(ClusterError):  # the switch must work even if the memory is unreadable
                data = _with_memory(data, replace(self._decode(data), stop=stop))
            return data | {_STOP: stop.text}

        self._config_map.update(apply)

    def lift_stop(self) -> None:
        self._config_map.update(_without_stop)

    def delete(self) -> None:
        self._config_map.delete()

    def lift_stop_for_all(self) -> list[str]:
        """Lifts a stop that was set for every installation, and returns its text."""
        stop = self._stop_in(self._config_map.read())
        if not (stop and stop.for_all):
            return []
        self._config_map.update(
            lambda new: _without_stop(new) if self._stop_in(new) == stop else new
        )
        return [stop.text]

    def resume(self) -> list[str]:
        """Lifts the stop and clears the halt. Returns the text of each that there was."""
        data = self._config_map.read()
        found = [str(e) for e in (data.get(_STOP), self._decode(data).halt) if e is not None]
        if found:
            self._update(lambda old: replace(old, halt=None), before=_without_stop)
        return found

    def _stop_in(self, data: _Data) -> Stop | None:
        if _STOP not in data:
            return None
        with suppress(ClusterError):
            if (record := self._decode(data).stop) and record.text == data[_STOP]:
                return record
        return Stop(text=data[_STOP])

    def _pauses(self, data: _Data, recovered: Recovered) -> Iterator[Pause]:
        if stop := self._stop_in(data):
            message = stop.text or "the stop switch is set"
            yield Pause(code=Code.STOPPED, message=message, since=stop.since, until=_RESUMED)
        if (halt := self._decode(data).halt) and not recovered(halt):
            until = "its cause has gone" if halt.clears_itself else _RESUMED
            yield Pause(code=halt.code, message=str(halt), since=timestamp(halt.at), until=until)

    def _check(self, data: _Data, recovered: Recovered = lambda _: False) -> _Data:
        if pause := next(self._pauses(data, recovered), None):
            code = Code.STOPPED if pause.code == Code.STOPPED else Code.EARLIER_HALT
            raise Halted(blocker(code, self.place, pause.message))
        return data

    def _update(
        self,
        change: Callable[[PersistedState], PersistedState],
        before: Callable[[_Data], _Data] = dict,
    ) -> PersistedState:
        """`before` checks or changes the ConfigMap's data, in the same conditional write."""

        def apply(data: _Data) -> _Data:
            data = before(data)
            return _with_memory(data, change(self._decode(data)))

        return self._decode(self._config_map.update(apply))

    def _decode(self, data: _Data) -> PersistedState:
        try:
            return msgspec.json.decode(data.get(_MEMORY, "{}"), type=PersistedState)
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


def _with_memory(data: _Data, memory: PersistedState) -> _Data:
    return data | {_MEMORY: msgspec.json.encode(memory).decode()}


def _without_stop(data: _Data) -> _Data:
    return {key: value for key, value in data.items() if key != _STOP}
