"""A long list as one stream from the API server's watch cache, cut into pages as it arrives.

That costs the server far less than pages from etcd do. The cache may lag, so each stream is
compared with a consistent read, and the list comes in ordinary pages if anything is in doubt.
"""

import contextlib
import logging
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import msgspec

from rebalance.cluster.client.api import Api, Query
from rebalance.cluster.reads import listing
from rebalance.model.errors import ClusterError
from rebalance.model.values.versions import Version
from rebalance.snapshot.builder import ListPage
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.wire.base import ListMetadata

log = logging.getLogger(__name__)

FEWEST_OBJECTS = 5000  # a shorter list has too little to gain
PAGE_BYTES = 1 << 20
_STREAMS_JSON = (1, 33, 0)  # an earlier server builds the whole reply in its memory
_QUIET_SECONDS = 1.0
_STUCK_SECONDS = 3.0  # a server that can bring its cache up to date gives up after that long
_ITEMS = b'"items":['
_START, _END = b"{" + _ITEMS, b"]}"
# A string would have its quotes escaped, and no array inside a pod has objects that begin so.
_BETWEEN_ITEMS = b'},{"metadata":{"name":"'


class _State(NamedTuple):
    """A whole collection, as a list of one object tells of it."""

    version: int
    size: int


class _Counted(ListMetadata):
    remaining_item_count: int = 0


class _List(msgspec.Struct):
    metadata: _Counted
    items: list[msgspec.Raw] | None = None


class _Stream:
    """The cache's list, asked for on creation. Its `version` is 0 if the reply is anything else."""

    def __init__(self, api: Api, kind: Kind, query: Query) -> None:
        self._kind, self._closing = kind, contextlib.ExitStack()
        self.close = self._closing.close
        self.began, self.version = time.monotonic(), 0
        # The cache ignores the limit. A server that has none heeds it, and so spares etcd.
        query = {**query, "resourceVersion": 0, "limit": listing.PAGE_SIZE}
        with contextlib.suppress(ClusterError):
            response = api.open("GET", kind.path(), query=query)
            self._closing.callback(response.close)
            self._pieces = api.pieces(response)
            self._start = next(self._pieces, b"")
            metadata = listing.leading_metadata(self._start) if response.status == 200 else None
            if metadata and not metadata.continue_token:
                self.version = _number(metadata)

    def pages(self) -> Iterator[ListPage]:
        """Raises ClusterError if the stream breaks off."""
        page = partial(ListPage, self._kind, version=str(self.version))
        is_first, buffer = True, bytearray(_START + self._start.partition(_ITEMS)[2])
        for piece in self._pieces:
            buffer += piece
            if len(buffer) >= PAGE_BYTES and (end := buffer.rfind(_BETWEEN_ITEMS) + 1):
                yield page(b"".join([memoryview(buffer)[:end], _END]), is_first)
                is_first, buffer = False, bytearray(_START) + buffer[end + 1 :]
        if not buffer.rstrip().endswith(_END):
            raise ClusterError("it ends before its last item")
        yield page(bytes(buffer), is_first)


def freshest_pages(
    api: Api, kind: Kind, query: Query, server: Version, *, for_report: bool
) -> Iterator[ListPage]:
    """The list as of this call or later. `for_report` also accepts a cache that is only quiet.

    Its first requests are sent at once. Call it while no other is under way, so that they share a
    connection, and with it a server.
    """
    if server >= _STREAMS_JSON and (known := _state(api, kind)).size >= FEWEST_OBJECTS:
        stream = _Stream(api, kind, query)
        return _pages(api, kind, query, stream, known.version, for_report=for_report)
    return listing.list_pages(api, kind, query=query)


def _pages(
    api: Api, kind: Kind, query: Query, stream: _Stream, needed: int, *, for_report: bool
) -> Iterator[ListPage]:
    """A current etcd brings the cache up to a consistent read, and so the versions are the proof.

    An older one leaves the cache at the kind's last change, and its version then proves nothing.
    """
    is_proven = stream.version >= needed
    try:
        with contextlib.closing(stream):
            if stream.version and (is_proven or for_report):
                yield from stream.pages()
                if is_proven or _is_quiet(api, kind, stream):
                    return
        log.debug("the cache of %s is not known to be current", kind.resource)
    except ClusterError as error:
        log.debug("the stream of %s broke: %s", kind.resource, error)
    yield from listing.list_pages(api, kind, query=query)


def _is_quiet(api: Api, kind: Kind, stream: _Stream) -> bool:
    """Whether the cache has heard of no change since, and has as many objects as etcd."""
    time.sleep(max(0, stream.began + _QUIET_SECONDS - time.monotonic()))
    asked = time.monotonic()
    stored = _state(api, kind)
    if time.monotonic() - asked >= _STUCK_SECONDS:
        return False
    cached: Query = {"resourceVersion": stream.version, "resourceVersionMatch": "NotOlderThan"}
    return _state(api, kind, cached) == (stream.version, stored.size)


def _state(api: Api, kind: Kind, query: Query | None = None) -> _State:
    """It has no selector, since the server would then not count."""
    listed = api.request("GET", kind.path(), query={**(query or {}), "limit": 1}).decode(_List)
    version = _number(listed.metadata)
    size = len(listed.items or ()) + listed.metadata.remaining_item_count
    return _State(version, size if version else 0)


def _number(metadata: ListMetadata) -> int:
    """The list's version, or 0 from a server whose versions cannot be compared."""
    version = metadata.resource_version or ""
    return int(version) if version.isdecimal() else 0
