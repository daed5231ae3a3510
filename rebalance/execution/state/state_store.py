"""The ConfigMap that holds the stop switch and what is remembered between runs."""

import getpass
import logging
import re
import socket
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.writes.config_map import ConfigMap
from rebalance.execution.halts import Halted
from rebalance.execution.state.persisted_state import (
    LastHalt,
    LearnedScheduler,
    PersistedState,
    Spent,
)
from rebalance.model.blockers import Code
from rebalance.model.errors import ClusterError
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import timestamp
from rebalance.model.workloads import WorkloadId
from rebalance.policy.schema import Guards
from rebalance.results.reservations import ReservedRoom
from rebalance.results.rooms import RoomMade
from rebalance.results.status import Pause

log = logging.getLogger(__name__)

_STOP = "stop"  # plain text under a key of its own, so that any version and kubectl can set it
_MEMORY = "memory"
_LONGEST_TEXT = 1000
_MOST_NODES = 1000
_SWITCH_IS_SET = "the stop switch is set"
_RESUMED = "`rebalance resume`"
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z")

Recovered = Callable[[LastHalt], bool]


class StateStore:
    """Each update may be applied twice, after a lost reply, so none of them adds to a count."""

    def __init__(self, api: Api, guards: Guards) -> None:
        self._config_map = ConfigMap(api, guards.namespace, guards.name)
        self.place = self._config_map.place
        self.claimed = False

    def recall(self) -> PersistedState:
        return self._decode(self._config_map.read())

    def peek(self, recovered: Recovered) -> tuple[PersistedState, list[Pause]]:
        """For a reader that may lack the right to. Also returns what would hold a real run."""
        try:
            data = self._config_map.read()
        except Refused as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            log.info("%s may not be read, so what earlier runs left is not counted", self.place)
            return PersistedState(), []
        persisted, holds = self._decode(data), []
        if _STOP in data:
            since = "".join(_TIME.findall(data[_STOP])[:1])
            message = data[_STOP] or _SWITCH_IS_SET
            holds.append(Pause(code=Code.STOPPED, message=message, since=since, until=_RESUMED))
        if (halt := persisted.halt) and not recovered(halt):
            until = "its cause has gone" if halt.clears_itself else _RESUMED
            holds.append(
                Pause(code=halt.code, message=str(halt), since=timestamp(halt.at), until=until)
            )
        return persisted, holds

    def check(self, recovered: Recovered = lambda _: False) -> None:
        """Raises Halted if runs are held, by the switch or by an earlier halt."""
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

    def claim(self, spent: Spent, in_flight: Iterable[str]) -> None:
        """Counts an eviction before it is sent, so that a killed run cannot overspend the day.

        The same conditional write checks the switch. So once `stop` has set it, any eviction
        that is still to come is already listed as in flight.
        """
        self._update(_progress(spent, in_flight), before=self._check)
        self.claimed = True

    def settle(self, spent: Spent, in_flight: Iterable[str]) -> None:
        self._update(_progress(spent, in_flight))

    def remember_rooms(self, snapshot: Snapshot, made: Sequence[RoomMade]) -> tuple[RoomMade, ...]:
        """Also notes what has become of the earlier ones. Returns them all."""
        old = self.recall()
        if old.with_rooms(snapshot, made) == old:
            return old.rooms
        return self._update(lambda old: old.with_rooms(snapshot, made)).rooms

    def remember_reservations(self, snapshot: Snapshot, made: Mapping[str, ReservedRoom]) -> None:
        self._update(lambda old: old.with_reservations(snapshot, made))

    def remember_scheduler(self, candidates: tuple[str, ...]) -> None:
        """No candidates forgets what was learned."""
        learned = LearnedScheduler(candidates=candidates, at=round(time.time()))
        self._update(lambda old: replace(old, scheduler=learned if candidates else None))

    def remember_halt(self, run: str, halted: Halted, replicas: int = 0) -> LastHalt:
        found, workload = halted.blocker, halted.workload or WorkloadId("")
        last = LastHalt(
            run=run,
            at=round(time.time()),
            code=found.code,
            message=found.message[:_LONGEST_TEXT],
            subject=found.subject,
            workload=workload.key,
            workload_kind=workload.kind,
            workload_uid=workload.uid,
            replicas=replicas,
            nodes=halted.nodes[:_MOST_NODES],
        )
        self._update(lambda old: replace(old, halt=last))
        return last

    def remember_miss(self, run: str, workload: WorkloadId, guards: Guards) -> float:
        """Returns the end of the workload's cooldown."""
        now = time.time()
        new = self._update(lambda old: old.with_miss(workload, run, now, guards.cooldown))
        return new.cooling(guards, now).get(workload, now)

    def stop(self, user: str, reason: str = "") -> None:
        text = f"stopped by {user} at {timestamp(time.time())}" + (f": {reason}" if reason else "")
        self._config_map.update(lambda data: data | {_STOP: text[:_LONGEST_TEXT]})

    def lift_stop(self, containing: str) -> list[str]:
        """Returns the stop that it has lifted, if its text had these words."""
        text = self._config_map.read().get(_STOP, "")
        if containing not in text:
            return []
        self._config_map.update(
            lambda data: {k: v for k, v in data.items() if (k, v) != (_STOP, text)}
        )
        return [text]

    def resume(self) -> list[str]:
        """Returns what had been holding runs."""
        data = self._config_map.read()
        halt = self._decode(data).halt
        holds = [str(each) for each in (data.get(_STOP), halt) if each is not None]
        if holds:
            self._update(lambda old: replace(old, halt=None), before=lambda new: new.pop(_STOP, ""))
        return holds

    def _check(self, data: dict[str, str], recovered: Recovered = lambda _: False) -> None:
        if _STOP in data:
            raise Halted(Code.STOPPED, self.place, data[_STOP] or _SWITCH_IS_SET)
        if (halt := self._decode(data).halt) and not recovered(halt):
            raise Halted(Code.EARLIER_HALT, self.place, str(halt))

    def _update(
        self,
        change: Callable[[PersistedState], PersistedState],
        before: Callable[[dict[str, str]], object] = lambda _: None,
    ) -> PersistedState:
        def apply(data: dict[str, str]) -> dict[str, str]:
            before(data)
            return data | {_MEMORY: msgspec.json.encode(change(self._decode(data))).decode()}

        return self._decode(self._config_map.update(apply))

    def _decode(self, data: dict[str, str]) -> PersistedState:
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


def _progress(spent: Spent, in_flight: Iterable[str]) -> Callable[[PersistedState], PersistedState]:
    victims = tuple(in_flight)
    return lambda old: old.with_spent(spent).with_in_flight(victims)
