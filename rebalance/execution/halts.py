"""Halting for safety, and the signals that ask for it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from rebalance.model.blockers import Code, blocker

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Halted(Exception):
    """The run must evict nothing more. If `harmful`, later runs wait for `rebalance resume`."""

    def __init__(self, code: Code, subject: str, message: str, *, harmful: bool = False) -> None:
        super().__init__(message)
        self.blocker = blocker(code, subject, message)
        self.harmful = harmful


@contextmanager
def interruptions() -> Iterator[threading.Event]:
    """Turns SIGTERM, SIGHUP and the first Ctrl-C into an event. For the main thread only."""
    interrupted = threading.Event()

    def handle(number: int, _: FrameType | None) -> None:
        if interrupted.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        interrupted.set()

    # One that is ignored, as SIGHUP is under nohup, stays ignored.
    heard = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in heard}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
