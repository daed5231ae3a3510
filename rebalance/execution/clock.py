"""The one place where a run reads the time or waits, so that a test can pass another clock."""

import time
from collections.abc import Callable


class Clock:
    def now(self) -> float:
        """Epoch seconds."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, sleeper: Callable[[float], object] = time.sleep) -> None:
        """`sleeper` does the waiting, and may return early, as `Event.wait` does."""
        sleeper(seconds)


SYSTEM_CLOCK = Clock()
