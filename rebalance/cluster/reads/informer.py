"""A copy of the cluster that watches keep current, so that a run lists it only once.

Watches only queue what they hear. The copy changes in `drain`, on the caller's thread, so it stays
the same between one drain and the next.
"""

import threading
import time
from collections import deque
from functools import partial
from typing import Self

from rebalance.cluster.reads.polling import Poll
from rebalance.cluster.reads.reading import Reading
from rebalance.cluster.reads.watching import Watch
from rebalance.model.errors import ClusterError
from rebalance.model.snapshot import Snapshot
from rebalance.snapshot.builder import ListPage, WatchEvent
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import POD


class Informer:
    """A context manager, for use by one thread, that keeps `reading` current."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._api = reading.api
        self._watches: dict[Kind, Watch] = {}
        self._heard = deque[tuple[Kind, bytes]]()
        self._changes: list[WatchEvent] = []  # kept here, so that a drain that fails loses none
        self._news = threading.Event()
        self._polls: list[Poll] = []
        self._polled = deque[list[ListPage]]()

    def __enter__(self) -> Self:
        try:
            for kind in self.reading.list_versions:
                if kind.watched:
                    self._watch(kind)
                else:
                    self._polls.append(Poll(partial(self.reading.pages, kind), self._polled.append))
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
        for poll in self._polls:
            poll.stop()

    @property
    def connected(self) -> bool:
        """Whether every watch is up, so that nothing changes unseen. Only `drain` mends one."""
        return all(watch.down_since is None for watch in self._watches.values())

    def snapshot(self) -> Snapshot:
        """The cluster as of the last drain."""
        return self.reading.snapshot()

    def wait(self, timeout: float) -> bool:
        """Waits until there may be something to drain, or `connected` changes. False if not."""
        return self._news.wait(max(timeout, 0))

    def drain(self) -> list[WatchEvent]:
        """What changed since the last call, in order within each kind, as far as the model sees.

        A pod that has succeeded counts as absent, unless a goal needs it.
        Raises ClusterError once a watch has been down for longer than the client's patience.
        """
        self._news.clear()
        expired = [kind for kind, watch in self._watches.items() if watch.expired]
        for _ in range(len(self._heard)):
            kind, line = self._heard.popleft()
            self._note(self.reading.builder.apply_event(kind, line))
        for kind in expired:
            for change in self.reading.list_again([kind]):
                self._note(change)
            self._watch(kind)
        for _ in range(len(self._polled)):
            self.reading.builder.replace(self._polled.popleft())
        for kind, watch in self._watches.items():
            since = watch.down_since
            if since is not None and time.monotonic() - since > self._api.patience:
                raise ClusterError(f"lost sight of the cluster's {kind.resource}: {watch.failure}")
        changes, self._changes = self._changes, []
        return changes

    def _note(self, change: WatchEvent) -> None:
        kind, old, new = change
        if kind is POD and old and new and old.uid != new.uid:  # a namesake, seen by a new list
            self._changes += [WatchEvent(kind, old, None), WatchEvent(kind, None, new)]
        elif old != new:
            self._changes.append(change)

    def _watch(self, kind: Kind) -> None:
        def deliver(line: bytes) -> None:
            self._heard.append((kind, line))
            self._news.set()

        reading = self.reading
        path, query, version = reading.path(kind), reading.query(kind), reading.list_versions[kind]
        self._watches[kind] = Watch(self._api, path, query, version, deliver, self._news.set)
