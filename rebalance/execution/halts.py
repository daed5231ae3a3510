"""Halting for safety, and the signals that ask for it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.workloads import WorkloadId

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


_planning, _signalled = threading.Event(), threading.Event()


class Halted(Exception):
    """The run must evict nothing more. If `harmful`, it holds later runs while its cause lasts."""

    def __init__(
        self,
        code: Code,
        subject: str,
        message: str,
        *,
        harmful: bool = False,
        workload: WorkloadId | None = None,
        nodes: tuple[str, ...] = (),
    ) -> None:
        """A later run looks at the `workload` or the `nodes` to tell whether the cause lasts."""
        super().__init__(message)
        self.blocker = blocker(code, subject, message)
        self.harmful, self.workload, self.nodes = harmful, workload, nodes

    @classmethod
    def of(
        cls,
        why: Blocker,
        *,
        harmful: bool,
        workload: WorkloadId | None = None,
        nodes: tuple[str, ...] = (),
    ) -> "Halted":
        halted = cls(
            Code[why.code.upper()],
            why.subject,
            why.message,
            harmful=harmful,
            workload=workload,
            nodes=nodes,
        )
        halted.blocker = why
        return halted


def interruption() -> Halted:
    return Halted(Code.INTERRUPTED, "run", "a signal told the run to stop")


@contextmanager
def ended_by_signal() -> Iterator[None]:
    """Within `interruptions`, for work that writes nothing: a signal raises Halted in it."""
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
    interrupted = threading.Event()

    def handle(number: int, _: FrameType | None) -> None:
        if interrupted.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        interrupted.set()
        _signalled.set()
        if _planning.is_set():
            _planning.clear()
            raise interruption()

    # One that is ignored, as SIGHUP is under nohup, stays ignored.
    heard = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in heard}
    try:
        yield interrupted
    finally:
        _signalled.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
