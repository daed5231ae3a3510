"""Paged lists as raw JSON. Decoding is the reader's business, and overlaps with fetching."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

import msgspec

from rebalance.cluster.api import Api, Query
from rebalance.model.errors import ClusterError

Key = TypeVar("Key")

PAGE_SIZE = 1000
_MOST_RESTARTS = 3
_FETCHERS = 4


@dataclass(frozen=True)
class Page:
    body: bytes = field(repr=False)
    version: str  # of the whole list: where a watch would go on
    first: bool  # also after a restart, when the earlier pages must be forgotten


class _ListMeta(msgspec.Struct, rename={"version": "resourceVersion", "token": "continue"}):
    version: str = ""
    token: str = ""


class _List(msgspec.Struct):
    metadata: _ListMeta


def list_pages(api: Api, path: str, query: Query | None = None) -> Iterator[Page]:
    """One consistent list. If it takes so long that the server forgets it, it starts again."""
    token, restarts = "", 0
    while True:
        paging: Query = {"limit": PAGE_SIZE, "continue": token} if token else {"limit": PAGE_SIZE}
        reply = api.request("GET", path, query={**(query or {}), **paging}, allow=(410,))
        if not reply.ok:
            token, restarts = "", restarts + 1
            if restarts > _MOST_RESTARTS:
                raise ClusterError(f"the list {path} expired {restarts} times before its end")
            continue
        meta = reply.decode(_List).metadata
        yield Page(reply.body, meta.version, first=not token)
        if not (token := meta.token):
            return


class FetchAhead(Generic[Key]):
    """The pages of several lists, each list in order, fetched while the caller works.

    Fetching starts on entering. A fetcher waits until its page is taken, so only a few pages are
    ever in memory.
    """

    def __init__(self, lists: Mapping[Key, Iterable[Page]]) -> None:
        self._remaining = deque(lists.items())
        self._arrived = queue.Queue[tuple[Key, Page] | Exception | None](maxsize=1)
        self._abandoned = threading.Event()

    def __enter__(self) -> Self:
        for _ in range(_FETCHERS):
            threading.Thread(target=self._fetch, name="list", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._abandoned.set()

    def __iter__(self) -> Iterator[tuple[Key, Page]]:
        for _ in range(_FETCHERS):
            while (item := self._arrived.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item

    def _fetch(self) -> None:
        while not self._abandoned.is_set():
            try:
                key, pages = self._remaining.popleft()
            except IndexError:
                break
            try:
                all(self._hand_over((key, page)) for page in pages)
            except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
                self._hand_over(error)
        self._hand_over(None)

    def _hand_over(self, item: tuple[Key, Page] | Exception | None) -> bool:
        while not self._abandoned.is_set():
            with contextlib.suppress(queue.Full):
                self._arrived.put(item, timeout=0.2)
                return True
        return False
