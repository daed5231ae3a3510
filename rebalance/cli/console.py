"""What a person sees while a command works: its progress, and each move of a run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from rebalance.cli.logs import progress, shows_progress
from rebalance.commands.console import Console
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rich.table import Table

    from rebalance.results.run import Display, MoveStatus


def console() -> Console:
    flags = click.get_current_context().params
    tabulates = flags.get("format", "json") not in ("json", "yaml")
    return Console(progress, _live_moves, "time_limit" in flags, tabulates)


@contextmanager
def _live_moves() -> Iterator["Display | None"]:
    if not shows_progress():
        yield None
        return
    import rich.console
    from rich.live import Live

    latest: list[MoveStatus] = []

    def display(statuses: Sequence["MoveStatus"]) -> None:
        latest[:] = statuses

    with Live(
        console=rich.console.Console(stderr=True),
        get_renderable=lambda: _table(latest),
        transient=True,
        redirect_stdout=False,
    ):
        yield display


def _table(statuses: Sequence["MoveStatus"]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for pod, route, waits_for, seconds in statuses:
        age, style = ("queued", "dim") if seconds is None else (f"{seconds:.0f}s", "")
        cells = pod, route, age, f"waits for {waits_for}"
        table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
    return table
