"""Paged lists as raw JSON. Decoding is the reader's business, and overlaps with fetching."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Self

import msgspec

from rebalance.cluster.client.api import PEEKED_BYTES, Api, Query
from rebalance.cluster.client.replies import Reply
from rebalance.model.errors import ClusterError
from rebalance.snapshot.builder import ListPage
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.wire.base import ListMetadata

PAGE_SIZE = 1000
_MOST_RESTARTS = 3
_FETCHERS = 4
_PAGES_AHEAD = 2


class _List(msgspec.Struct):
    metadata: ListMetadata


def list_pages(
    api: Api, kind: Kind, version: str = "", query: Query | None = None
) -> Iterator[ListPage]:
    """One consistent list. If it takes so long that the server forgets it, it starts again.

    The server gathers the next page while it still encodes this one, and is asked for no more.
    """
    path, restarts = kind.path(version), 0
    ask = partial(_PageRequest, api, path, query or {})
    request = ask("")
    while True:
        ahead = ask(early) if (early := request.next_token()) else None
        reply = request.reply()
        if not reply.ok:
            if (restarts := restarts + 1) > _MOST_RESTARTS:
                raise ClusterError(f"the list {path} expired {restarts} times before its end")
            request = ask("")
            continue
        metadata = leading_metadata(reply.body) or reply.decode(_List).metadata
        yield ListPage(kind, reply.body, not request.token, metadata.resource_version or "")
        if not (token := metadata.continue_token):
            return
        # A first page that broke off and was asked for again belongs to a newer list.
        request = ahead if ahead and ahead.token == token else ask(token)


class _PageRequest:
    """A request, sent on creation by a daemon thread so that Ctrl-C need not wait for it."""

    def __init__(self, api: Api, path: str, query: Query, token: str) -> None:
        self.token = token
        self._reply = Future[Reply]()
        self._tokens = queue.SimpleQueue[str | None]()
        query = {**query, "limit": PAGE_SIZE, **({"continue": token} if token else {})}
        threading.Thread(target=self._send, args=(api, path, query), daemon=True).start()

    def next_token(self) -> str | None:
        """The next page's token, as soon as the reply begins; None if it begins without one."""
        return self._tokens.get()

    def reply(self) -> Reply:
        return self._reply.result()

    def _send(self, api: Api, path: str, query: Query) -> None:
        try:
            reply = api.request("GET", path, query=query, allow=(410,), peek=self._peek)
        except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
            self._reply.set_exception(error)
        else:
            self._reply.set_result(reply)
        self._tokens.put(None)

    def _peek(self, start: bytes) -> None:
        if metadata := leading_metadata(start):
            self._tokens.put(metadata.continue_token)


def leading_metadata(body: bytes) -> ListMetadata | None:
    """The list's metadata if it precedes the items, as it does but for custom resources."""
    head, found, _ = body[:PEEKED_BYTES].partition(b',"items":[')
    try:
        return msgspec.json.decode(head + b"}", type=_List).metadata if found else None
    except msgspec.DecodeError:
        return None


class FetchAhead:
    """The pages of several lists, each list in order, fetched while the caller works.

    Fetching starts on entering. A fetcher waits until its page is taken, so only a few pages are
    ever in memory.
    """

    def __init__(self, lists: Iterable[Iterable[ListPage]]) -> None:
        self._remaining = deque(lists)
        self._arrived = queue.Queue[ListPage | Exception | None](_PAGES_AHEAD)
        self._abandoned = threading.Event()

    def __enter__(self) -> Self:
        for _ in range(_FETCHERS):
            threading.Thread(target=self._fetch, name="list", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._abandoned.set()

    def __iter__(self) -> Iterator[ListPage]:
        for _ in range(_FETCHERS):
            while (item := self._arrived.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item

    def _fetch(self) -> None:
        while not self._abandoned.is_set():
            try:
                pages = self._remaining.popleft()
            except IndexError:
                break
            try:
                for page in pages:
                    if not self._hand_over(page):
                        break
            except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
                self._hand_over(error)
        self._hand_over(None)

    def _hand_over(self, item: ListPage | Exception | None) -> bool:
        """Waits until the item is queued. False if the caller has left, and takes no more."""
        while not self._abandoned.is_set():
            with contextlib.suppress(queue.Full):
                self._arrived.put(item, timeout=0.2)
                return True
        return False
