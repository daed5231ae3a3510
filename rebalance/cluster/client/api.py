"""The one way to send a request: with a time-out, at a bounded rate, and with bounded retries."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Container, Iterator, Mapping
from urllib.parse import urlencode

import msgspec
import urllib3
from isal import isal_zlib
from urllib3 import exceptions

from rebalance.cluster.client.credentials import Credentials, Session
from rebalance.cluster.client.replies import Object, Reply, Unreachable
from rebalance.model.errors import ClusterError

log = logging.getLogger(__name__)

Query = Mapping[str, str | int]
Peek = Callable[[bytes], None]
"""A callback for the start of a body whose rest is on its way, called once for each attempt."""

MERGE_PATCH = "application/merge-patch+json"
NETWORK_ERRORS = (exceptions.HTTPError, OSError)

PEEKED_BYTES = 2048

_PIECE_BYTES = 1 << 16
_CONNECT_SECONDS = 5
_READ_SECONDS = 65  # the server itself gives up at 60
_FIRST_CONTACT_SECONDS = 1  # a server that has never answered is more likely wrong than restarting
_WARM_UP_SECONDS = 10  # a restarted server denies everything until it has loaded its RBAC rules
_GZIP = 31  # zlib's `wbits` for that format
_TRANSIENT = frozenset({429, 500, 502, 503, 504})


def pauses(first: float = 0.1, longest: float = 2) -> Iterator[float]:
    """Growing waits, with jitter so that clients do not return together."""
    while True:
        yield random.uniform(first / 2, first)
        first = min(2 * first, longest)


class RateLimit:
    """A token bucket that threads share."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval, self._burst = 1 / per_second, burst
        self._booked_until = -math.inf
        self._lock = threading.Lock()

    def book(self, now: float) -> float:
        """Takes the next turn, and returns how long to wait for it."""
        with self._lock:
            self._booked_until = max(self._booked_until, now) + self._interval
            return max(0, self._booked_until - now - self._burst * self._interval)


class Api:
    """A thread-safe client. It retries for `patience` seconds, enough for a server to restart."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self.context = credentials.target.context
        self.server = credentials.target.server
        self.patience = 30.0
        self._rate = RateLimit(per_second=100, burst=200)
        self._has_answered = False
        self._unreachable_at = -math.inf

    def get(self, path: str, query: Query | None = None) -> Object:
        return self.request("GET", path, query=query).json()

    def find(self, path: str) -> Object | None:
        """The object, or None if there is none."""
        reply = self.request("GET", path, allow=(404,))
        return reply.json() if reply.ok else None

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        allow: Container[int] = (),
        allow_denial: bool = False,
        content_type: str = "",
        patience: float | None = None,
        timeout: float = _READ_SECONDS,
        peek: Peek | None = None,
    ) -> Reply:
        """Returns a success or a status in `allow`; anything else is a ClusterError.

        The request may be sent more than once, so a write must be conditional or harmless to
        repeat, or else have `patience=0`. A PATCH is a merge patch unless `content_type` is given.
        """
        if patience is None:
            patience = self.patience if self._has_answered else _FIRST_CONTACT_SECONDS
        deadline, waits = time.monotonic() + patience, pauses()
        while True:
            pause = next(waits)
            failure: ClusterError
            try:
                response = self.open(method, path, body, query, content_type, timeout)
                reply = self.read(f"{method} {path}", response, peek)
            except Unreachable as error:
                failure = error
            else:
                if reply.ok or reply.status in allow or (allow_denial and reply.is_denial):
                    return reply
                failure = reply.refusal()
                if not reply.may_pass:
                    raise failure
                pause += reply.retry_after or 0
            if time.monotonic() + pause > deadline:
                raise failure
            log.debug("%s; trying again in %.1f s", failure, pause)
            time.sleep(pause)

    def open(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query | None = None,
        content_type: str = "",
        timeout: float = _READ_SECONDS,
    ) -> urllib3.BaseHTTPResponse:
        """One attempt, whose body is still unread. Only a 401 is repeated, with new credentials."""
        url = f"{self.server}{path}?{urlencode(query)}" if query else self.server + path
        # gzip pays even on loopback: a plain list comes as two small chunks for each object.
        headers = {} if "watch" in (query or ()) else {"Accept-Encoding": "gzip"}
        if body is not None:
            default = MERGE_PATCH if method == "PATCH" else "application/json"
            headers["Content-Type"] = content_type or default

        def send(session: Session) -> urllib3.BaseHTTPResponse:
            time.sleep(self._rate.book(time.monotonic()))
            return session.pool.request(
                method,
                url,
                body=None if body is None else msgspec.json.encode(body),
                headers=session.headers | headers,
                timeout=urllib3.Timeout(connect=min(_CONNECT_SECONDS, timeout), read=timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )

        try:
            response = send(session := self._credentials.session())
            if response.status == 401:
                response.drain_conn()
                response = send(self._credentials.renew(session))
        except NETWORK_ERRORS as error:
            raise self.unreachable(error) from error
        self._has_answered = True
        return response

    def read(
        self, request: str, response: urllib3.BaseHTTPResponse, peek: Peek | None = None
    ) -> Reply:
        pieces = self.pieces(response)
        start = next(pieces, b"")
        if peek:
            peek(start)
        body = b"".join([start, *pieces])
        wait = response.headers.get("Retry-After", "")
        retry_after = float(wait) if wait.isdecimal() else None
        warming_up = time.monotonic() - self._unreachable_at < _WARM_UP_SECONDS
        may_pass = response.status in _TRANSIENT or (warming_up and response.status in (401, 403))
        return Reply(request, self.server, response.status, body, retry_after, may_pass)

    def pieces(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        """The body as it arrives, unpacked here because ISA-L is faster than urllib3's zlib."""
        is_packed = response.headers.get("Content-Encoding") == "gzip"
        unpacker, most = isal_zlib.decompressobj(_GZIP), PEEKED_BYTES
        try:
            while piece := response.read(most, decode_content=False):
                yield unpacker.decompress(piece) if is_packed else piece
                most = _PIECE_BYTES
            if is_packed and not unpacker.eof:
                raise EOFError("its answer was cut off")
        except (*NETWORK_ERRORS, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
            raise self.unreachable(error) from error

    def unreachable(self, error: BaseException) -> Unreachable:
        self._unreachable_at = time.monotonic()
        sent = not isinstance(error, exceptions.ConnectTimeoutError | exceptions.ProxyError)
        place = f"{self.server} (context {self.context})"
        return Unreachable(f"cannot reach {place}: {network_cause(error)}", sent)


def network_cause(error: BaseException) -> str:
    """The innermost reason, without urllib3's wrappers and object addresses."""
    while inner := error.__cause__ or next((a for a in error.args if isinstance(a, OSError)), None):
        error = inner
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return getattr(error, "strerror", None) or str(error)
