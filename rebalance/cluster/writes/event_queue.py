"""Sends Events in the background, so that a slow or refusing server holds up no eviction."""

import logging
import queue
import threading
from functools import cache, partial

from rebalance.cluster.client.api import Api
from rebalance.cluster.reads.api_versions import api_version_of
from rebalance.cluster.writes.events import Event, Regarding, record_event
from rebalance.model.errors import ClusterError
from rebalance.model.pods import Owner

log = logging.getLogger(__name__)

_LAST_SECONDS = 3  # of the grace period of the run's own pod


class EventQueue:
    """Events are sent in order while it is entered. Leaving it waits a little for the last."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._api_version = cache(partial(api_version_of, api))
        self._queue = queue.SimpleQueue[tuple[str, Owner, Event] | None]()
        self._sender = threading.Thread(target=self._send_all, name="events", daemon=True)
        self._abandoned = threading.Event()

    def __enter__(self) -> "EventQueue":
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.put(None)
        self._sender.join(_LAST_SECONDS)
        if self._sender.is_alive():
            self._abandoned.set()
            log.warning("the last Events were not recorded, as the API server is slow to take them")

    def put(self, namespace: str, on: Owner, event: Event) -> None:
        self._queue.put((namespace, on, event))

    def _send_all(self) -> None:
        while (queued := self._queue.get()) and not self._abandoned.is_set():
            namespace, on, event = queued
            try:
                api_version = self._api_version(on.group, on.kind)
            except ClusterError as error:
                log.warning("no Event was recorded for %s: %s", f"{namespace}/{on.name}", error)
            else:
                regarding = Regarding(api_version, on.kind, namespace, on.name, on.uid)
                record_event(self._api, regarding, event)
