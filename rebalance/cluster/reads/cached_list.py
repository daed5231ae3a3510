"""A long list as one stream from the API server's watch cache, cut into pages as it arrives.

That costs the server far less than pages from etcd do. The cache may lag, so each stream is
compared with a consistent read, and the list comes in ordinary pages if anything is in doubt.
"""

import contextlib
import logging
import time
from collections.abc import Generator, Iterator
from typing import NamedTuple

import msgspec

from rebalance.cluster.client.api import NETWORK_ERRORS, Api, Query
from rebalance.cluster.reads import listing
from rebalance.model.errors import ClusterError
from rebalance.model.values.versions import Version
from rebalance.snapshot.builder import ListPage
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.wire.base import ListMetadata

log = logging.getLogger(__name__)

FEWEST_OBJECTS = 5000  # pages take no longer for a shorter list
PAGE_BYTES = 1 << 20
_STREAMS_JSON = (1, 33, 0)  # an earlier server builds the whole reply in its memory
_QUIET_SECONDS = 1.0
_STUCK_SECONDS = 3.0  # a server that can bring its cache up to date gives up after that long
_ITEMS, _END = b'"items":[', b"]}"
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


def freshest_pages(
    api: Api, kind: Kind, query: Query, server: Version, *, for_report: bool
) -> Iterator[ListPage]:
    """The list, with every change made before this call. Its first requests are sent at once.

    Call it while no other request is under way. They then share a connection, and so a server.
    """
    if server >= _STREAMS_JSON and (known := _state(api, kind)).size >= FEWEST_OBJECTS:
        return _CachedList(api, kind, query, known, for_report).pages()
    return listing.list_pages(api, kind, query=query)


class _CachedList:
    def __init__(self, api: Api, kind: Kind, query: Query, known: _State, for_report: bool) -> None:
        self._api, self._kind, self._query, self._for_report = api, kind, query, for_report
        self._needed, self._began = known.version, time.monotonic()
        self._stream = _stream(api, kind, query)
        self._head = next(self._stream, None)

    def pages(self) -> Iterator[ListPage]:
        try:
            if (yield from self._streamed()):
                return
            log.debug("the cache of %s is not known to be current", self._kind.resource)
        except ClusterError as error:
            log.debug("the stream of %s broke: %s", self._kind.resource, error)
        finally:
            self._stream.close()
        yield from listing.list_pages(self._api, self._kind, query=self._query)

    def _streamed(self) -> Generator[ListPage, None, bool]:
        """Whether its pages can be relied on.

        A current etcd brings the cache up to a consistent read. An older one leaves the cache at
        the kind's last change, and then its version does not show whether it has missed any.
        """
        head = self._head
        is_proven = head is not None and int(head.version) >= self._needed
        if head is None or not (is_proven or self._for_report):
            return False
        yield head
        yield from self._stream
        return is_proven or self._is_quiet(int(head.version))

    def _is_quiet(self, version: int) -> bool:
        """Whether the cache has heard of no change since, and has as many objects as etcd."""
        time.sleep(max(0, self._began + _QUIET_SECONDS - time.monotonic()))
        asked = time.monotonic()
        stored = _state(self._api, self._kind)
        if time.monotonic() - asked >= _STUCK_SECONDS:
            return False
        cached = {"resourceVersion": version, "resourceVersionMatch": "NotOlderThan"}
        return _state(self._api, self._kind, cached) == (version, stored.size)


def _state(api: Api, kind: Kind, query: Query | None = None) -> _State:
    """It has no selector, since the server would then not count."""
    listed = api.request("GET", kind.path(), query={**(query or {}), "limit": 1}).decode(_List)
    version = listed.metadata.resource_version or ""
    size = len(listed.items or ()) + listed.metadata.remaining_item_count
    return _State(int(version), size) if version.isdecimal() else _State(0, 0)


def _stream(api: Api, kind: Kind, query: Query) -> Generator[ListPage, None, None]:
    """An empty first page as soon as the version is known, and then the items.

    It has no page at all if the reply is not the cache's. Raises ClusterError if it breaks off.
    """
    # The cache ignores the limit. A server that has none heeds it, and so spares etcd.
    query = {**query, "resourceVersion": 0, "limit": listing.PAGE_SIZE}
    version, buffer = "", bytearray()
    try:
        with contextlib.closing(api.open("GET", kind.path(), query=query)) as response:
            for chunk in response.stream(PAGE_BYTES) if response.status == 200 else ():
                buffer += chunk
                if not version and _ITEMS in buffer:
                    if not (version := _version_of_whole_list(bytes(buffer))):
                        return
                    del buffer[: buffer.index(_ITEMS) + len(_ITEMS)]
                    yield ListPage(kind, b"{" + _ITEMS + _END, True, version)
                if len(buffer) >= PAGE_BYTES and (end := buffer.rfind(_BETWEEN_ITEMS) + 1):
                    yield ListPage(kind, b"{" + _ITEMS + buffer[:end] + _END, False, version)
                    del buffer[: end + 1]
    except (ClusterError, *NETWORK_ERRORS) as error:  # type: ignore[misc]
        if version:
            raise api.unreachable(error) from error
    if version and not buffer.rstrip().endswith(_END):
        raise ClusterError("it ends before its last item")
    if version:
        yield ListPage(kind, b"{" + _ITEMS + buffer, False, version)


def _version_of_whole_list(start: bytes) -> str:
    metadata = listing.leading_metadata(start)
    version = (metadata and not metadata.continue_token and metadata.resource_version) or ""
    return version if version.isdecimal() else ""
