"""The ConfigMap that holds the stop switch and what is remembered between runs."""

import getpass
import logging
import socket
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from rebalance.cluster.api import Api
from rebalance.cluster.config_map import ConfigMap
from rebalance.cluster.replies import Refused
from rebalance.execution.halts import Halted
from rebalance.execution.persisted_state import LastHalt, PersistedState, Spent
from rebalance.model.blockers import Blocker, Code
from rebalance.model.errors import ClusterError
from rebalance.model.wording import timestamp
from rebalance.policy.schema import Guards

log = logging.getLogger(__name__)

_STOP = "stop"  # plain text under a key of its own, so that any version and kubectl can set it
_MEMORY = "memory"
_LONGEST_TEXT = 1000


class StateStore:
    """Each update may be applied twice, after a lost reply, so none of them adds to a count."""

    def __init__(self, api: Api, guards: Guards) -> None:
        self._config_map = ConfigMap(api, guards.namespace, guards.name)
        self.place = self._config_map.place
        self.claimed = False

    def recall(self) -> PersistedState:
        return self._decode(self._config_map.read())

    def peek(self) -> PersistedState:
        """For a dry run, which may lack the right to read it. Warns if a real run would be held."""
        try:
            data = self._config_map.read()
            self._check(data)
        except Halted as held:
            log.warning("%s; runs are held until `rebalance resume`", held)
        except Refused as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            log.info(
                "%s may not be read, so cooldowns and the day's budget are left out", self.place
            )
            return PersistedState()
        return self._decode(data)

    def check(self) -> None:
        """Raises Halted if runs are held, by the switch or by an earlier halt."""
        self._check(self._config_map.read())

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
        text = f"stopped by {user} at {timestamp(time.time())}" + (f": {reason}" if reason else "")
        self._config_map.update(lambda data: data | {_STOP: text[:_LONGEST_TEXT]})

    def resume(self) -> list[str]:
        """Returns what had been holding runs."""
        data = self._config_map.read()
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
