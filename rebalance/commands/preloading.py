"""Imports what a command will need next, while a long read of the cluster keeps it waiting."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from rebalance.commands.console import Console

_LONG_READ_SECONDS = 0.5  # a small cluster is read sooner, and may have nothing to solve


@contextmanager
def preloading(console: Console) -> Iterator[None]:
    """Import nothing inside: two threads that import at once can deadlock."""
    timer = threading.Timer(_LONG_READ_SECONDS, _load, (console,))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def _load(console: Console) -> None:
    if console.will_solve:
        from rebalance.solver.milp.program import load_solver

        load_solver()
    if console.will_tabulate:
        import_module("rebalance.report.views")
