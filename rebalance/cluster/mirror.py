"""A copy of the cluster that watches keep current, so that a run lists it only once.

Watches only queue what they hear. The copy changes in `drain`, on the caller's thread, so it holds
still between one drain and the next.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from rebalance.cluster.api import Api
from rebalance.cluster.listing import list_pages
from rebalance.cluster.reading import Reading
from rebalance.cluster.watching import Watch
from rebalance.goals.goal import Needs
from rebalance.model.errors import ClusterError
from rebalance.model.snapshot import Snapshot
from rebalance.policy.schema import Prometheus
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import POD


class Change(NamedTuple):
    """Model objects, or None for absent. A finished pod is absent, unless a goal needs it."""

    kind: str
    old: Any
    new: Any


class _ListRestarted(Exception):
    pass


class Mirror:
    """A context manager, for one thread. It takes the arguments of a `Reading`."""

    def __init__(
        self,
        api: Api,
        needs: Needs | None = None,
        prometheus: Prometheus | None = None,
        *,
        keep: bool = False,
    ) -> None:
        self._api = api
        self.reading = Reading(api, needs, prometheus, keep=keep)
        self._watches: dict[Kind, Watch] = {}
        self._heard = deque[tuple[Kind, bytes]]()
        self._changes: list[Change] = []  # kept here, so that a drain that fails loses none
        self._news = threading.Event()

    def __enter__(self) -> Self:
        try:
            for kind, version in self.reading.list_versions.items():
                self._watch(kind, version)
            while not self.connected:
                self.wait(0.2)
                self.drain()
                for watch in self._watches.values():
                    if watch.refusal:
                        raise watch.refusal
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for watch in self._watches.values():
            watch.stop()

    @property
    def connected(self) -> bool:
        """False while any kind could be changing unseen. Keep draining: that is what mends it."""
        return all(watch.down_since is None for watch in self._watches.values())

    def snapshot(self) -> Snapshot:
        """The cluster as of the last drain."""
        return self.reading.snapshot()

    def wait(self, timeout: float) -> bool:
        """Waits until there may be something to drain, or `connected` changes. False if not."""
        return self._news.wait(max(timeout, 0))

    def drain(self) -> list[Change]:
        """What changed since the last call, in order within each kind, as far as the model sees.

        Raises ClusterError once a watch has been down for longer than the client's patience.
        """
        self._news.clear()
        expired = [kind for kind, watch in self._watches.items() if watch.expired]
        for _ in range(len(self._heard)):
            kind, line = self._heard.popleft()
            self._note(kind, *self.reading.builder.apply_event(kind, line))
        for kind in expired:
            self._list_again(kind)
        for kind, watch in self._watches.items():
            since = watch.down_since
            if since is not None and time.monotonic() - since > self._api.patience:
                raise ClusterError(f"lost sight of the cluster's {kind.resource}: {watch.failure}")
        changes, self._changes = self._changes, []
        return changes

    def _note(self, kind: Kind, old: Any, new: Any) -> None:
        if kind is POD and old and new and old.uid != new.uid:  # a namesake, seen by a new list
            self._changes += [Change(kind.kind, old, None), Change(kind.kind, None, new)]
        elif old != new:
            self._changes.append(Change(kind.kind, old, new))

    def _watch(self, kind: Kind, version: str) -> None:
        def deliver(line: bytes) -> None:
            self._heard.append((kind, line))
            self._news.set()

        path, query = self.reading.paths[kind], self.reading.query(kind)
        self._watches[kind] = Watch(self._api, path, query, version, deliver, self._news.set)

    def _list_again(self, kind: Kind) -> None:
        pages = list_pages(self._api, self.reading.paths[kind], self.reading.query(kind))
        page = next(pages)

        def bodies() -> Iterator[bytes]:
            nonlocal page
            yield page.body
            for page in pages:
                if page.first:
                    raise _ListRestarted
                yield page.body

        while True:  # list_pages bounds the restarts
            try:
                changes = self.reading.builder.replace(kind, bodies())
                break
            except _ListRestarted:
                continue
        for old, new in changes:
            self._note(kind, old, new)
        self._watch(kind, page.version)
