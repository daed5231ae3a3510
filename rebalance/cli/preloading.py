"""Imports what a command will need next, while a long read of the cluster keeps it waiting."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import click

_LONG_READ_SECONDS = 0.5  # a small cluster is read sooner, and may have nothing to solve


@contextmanager
def preloading() -> Iterator[None]:
    """Import nothing inside: two threads that import at once can deadlock."""
    flags = click.get_current_context().params
    solves, tabulates = "time_limit" in flags, flags.get("format", "json") not in ("json", "yaml")
    timer = threading.Timer(_LONG_READ_SECONDS, _load, (solves, tabulates))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def _load(solves: bool, tabulates: bool) -> None:
    if solves:
        from rebalance.solver.milp.program import load_solver

        import_module("rebalance.solver.planner")
        load_solver()
    if tabulates:
        import_module("rebalance.report.views")
