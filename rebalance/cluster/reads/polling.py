"""Lists one collection again and again in the background, where watching it would cost more."""

import logging
import threading
from collections.abc import Callable, Iterable

from rebalance.model.errors import RebalanceError
from rebalance.snapshot.builder import ListPage

log = logging.getLogger(__name__)

_SECONDS = 10


class Poll:
    """Calls `deliver` with each whole listing. After one that fails, the last one still stands."""

    def __init__(
        self, pages: Callable[[], Iterable[ListPage]], deliver: Callable[[list[ListPage]], None]
    ) -> None:
        self._pages, self._deliver = pages, deliver
        self._stopped = threading.Event()
        threading.Thread(target=self._follow, name="poll", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _follow(self) -> None:
        while not self._stopped.wait(_SECONDS):
            try:
                self._deliver(list(self._pages()))
            except RebalanceError as error:
                log.warning("an earlier listing is used: %s", error)
