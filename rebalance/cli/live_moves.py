"""On a terminal, a line for each move of a run, with what it waits for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rebalance.cli.logs import shows_progress
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rich.table import Table

    from rebalance.results.run import Display, MoveStatus


@contextmanager
def live_moves() -> Iterator["Display | None"]:
    if not shows_progress():
        yield None
        return
    from rich.console import Console
    from rich.live import Live

    latest: list[MoveStatus] = []

    def display(statuses: Sequence["MoveStatus"]) -> None:
        latest[:] = statuses

    with Live(
        console=Console(stderr=True),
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
        cells = (
            pod,
            route,
            "queued" if seconds is None else f"{seconds:.0f}s",
            f"waits for {waits_for}",
        )
        table.add_row(
            *(Text(printable(cell)) for cell in cells), style="dim" if seconds is None else ""
        )
    return table
