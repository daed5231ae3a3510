"""Halting for safety, and the signals that ask for it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.workloads import WorkloadId

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_planning, _signalled = threading.Event(), threading.Event()


@dataclass(eq=False)
class Halted(Exception):
    """The run must evict nothing more."""

    blocker: Blocker
    harmful: bool = False  # if so, later runs are paused while the cause lasts
    # A later run looks at these two to tell whether the cause lasts.
    workload: WorkloadId | None = None
    nodes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.blocker.message


def interruption() -> Halted:
    return Halted(blocker(Code.INTERRUPTED, "run", "a signal told the run to stop"))


@contextmanager
def ended_by_signal() -> Iterator[None]:
    """Lets a signal raise Halted in work that writes nothing. Use it within `interruptions`."""
    _planning.set()
    try:
        if _signalled.is_set():
            raise interruption()
        yield
    finally:
        _planning.clear()


@contextmanager
def interruptions() -> Iterator[threading.Event]:
    """Turns SIGTERM, SIGHUP and the first Ctrl-C into an event. For the main thread only."""

    def handle(number: int, _: FrameType | None) -> None:
        if _signalled.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        _signalled.set()
        if _planning.is_set():
            _planning.clear()
            raise interruption()

    # One that is ignored, as SIGHUP is under nohup, stays ignored.
    heard = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in heard}
    try:
        yield _signalled
    finally:
        _signalled.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
