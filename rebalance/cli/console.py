"""The console of the command that is running."""

import click

from rebalance.cli.live_moves import live_moves
from rebalance.cli.logs import progress
from rebalance.commands.console import Console


def console() -> Console:
    flags = click.get_current_context().params
    tabulates = flags.get("format", "json") not in ("json", "yaml")
    return Console(progress, live_moves, "time_limit" in flags, tabulates)
