"""Imports the solver while a long read of the cluster leaves the processor idle."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONG_READ_SECONDS = 2  # a small cluster is read sooner, and may have nothing to solve


@contextmanager
def solver_loading_meanwhile() -> Iterator[None]:
    timer = threading.Timer(_LONG_READ_SECONDS, _load)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def _load() -> None:
    from rebalance.solver.program import load_solver

    load_solver()
