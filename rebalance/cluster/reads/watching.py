"""Follows one collection in the background, and resumes wherever a connection broke."""

import contextlib
import logging
import math
import random
import threading
import time
from collections.abc import Callable, Iterator

import msgspec
import urllib3

from rebalance.cluster.client.api import NETWORK_ERRORS, Api, Query, pauses
from rebalance.cluster.client.replies import Refused
from rebalance.model.errors import ClusterError, RebalanceError

log = logging.getLogger(__name__)

_TURN_SECONDS = (45, 75)  # the server ends each watch; if it does not, the connection is dead
_LATE_SECONDS = 10
_CHANGEOVER_SECONDS = 2  # from one turn to the next, before the watch counts as down


class _Meta(msgspec.Struct, rename="camel"):
    resource_version: str = ""


class _Subject(msgspec.Struct):
    metadata: _Meta = msgspec.field(default_factory=_Meta)
    code: int = 0  # with the message, from the Status in an ERROR event
    message: str = ""


class _Event(msgspec.Struct):
    type: str
    object: _Subject


_decode = msgspec.json.Decoder(_Event).decode


class Watch:
    """Calls `deliver` with each event's JSON line, from the list at `version` onward.

    If the server has forgotten that point, it ends as `expired`: list again, and watch anew.
    `on_state` is called when it connects, breaks or expires.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        query: Query,
        version: str,
        deliver: Callable[[bytes], None],
        on_state: Callable[[], None],
    ) -> None:
        self._api, self._path, self._query, self._version = api, path, query, version
        self._deliver, self._on_state = deliver, on_state
        self._response: urllib3.BaseHTTPResponse | None = None
        self._stopped = threading.Event()
        self._down_from = time.monotonic()
        self.failure = "it has not connected yet"
        self.refusal: Refused | None = None  # one that trying again is unlikely to overcome
        self.expired = False
        threading.Thread(target=self._follow, name=f"watch {path}", daemon=True).start()

    @property
    def down_since(self) -> float | None:
        """When the watch broke, on the monotonic clock. None while it is connected."""
        return since if (since := self._down_from) <= time.monotonic() else None

    def stop(self) -> None:
        self._stopped.set()
        if response := self._response:
            with contextlib.suppress(ValueError, RuntimeError, OSError):  # it has just ended
                response.shutdown()

    def _follow(self) -> None:
        waits = pauses()
        while not self._stopped.is_set():
            began = time.monotonic()
            try:
                if not self._take_turn():
                    self._go_down("its place in the server's history has expired")
                    self.expired = True
                    self._on_state()
                    return
            except (RebalanceError, msgspec.DecodeError) as error:
                self._go_down(str(error))
            if time.monotonic() - began > 1:
                self._down_from = min(self._down_from, time.monotonic() + _CHANGEOVER_SECONDS)
                waits = pauses()
            else:
                self._go_down(self.failure)
                self._stopped.wait(next(waits))

    def _go_down(self, failure: str) -> None:
        self.failure = failure
        if self.down_since is None and not self._stopped.is_set():
            log.debug("the watch of %s broke: %s", self._path, failure)
            self._down_from = time.monotonic()
            self._on_state()

    def _take_turn(self) -> bool:
        """Follows one connection to its end. False if the version is too old to go on from."""
        seconds = random.randint(*_TURN_SECONDS)
        query = {**self._query, "watch": 1, "allowWatchBookmarks": "true"}
        query |= {"resourceVersion": self._version, "timeoutSeconds": seconds}
        response = self._api.open("GET", self._path, query=query, timeout=seconds + _LATE_SECONDS)
        if response.status != 200:
            reply = self._api.read(f"a watch of {self._path}", response)
            if reply.status == 410:
                return False
            self.refusal = None if reply.may_pass else reply.refusal()
            self._go_down(str(reply.refusal()))
            self._stopped.wait(reply.retry_after or 0)
            raise reply.refusal()
        self._response, self._down_from = response, math.inf
        self.failure = "the server closed it, and has not kept a new one open"
        self._on_state()
        with contextlib.closing(response):
            return self._stopped.is_set() or self._deliver_events(response)

    def _lines(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        rest = b""
        try:
            while chunk := response.read1(1 << 16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from filter(None, lines)
        except NETWORK_ERRORS as error:
            if not self._stopped.is_set():
                raise self._api.unreachable(error) from error

    def _deliver_events(self, response: urllib3.BaseHTTPResponse) -> bool:
        """Delivers events until the connection ends. False if the version has expired."""
        for line in self._lines(response):
            event = _decode(line)
            if event.type == "ERROR":
                if event.object.code == 410:
                    return False
                raise ClusterError(f"the server ended it: {event.object.message}")
            if event.type != "BOOKMARK":
                self._deliver(line)
            self._version = event.object.metadata.resource_version
        return True
