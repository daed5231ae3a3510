"""`rebalance capacity`."""

from typing import TYPE_CHECKING

import click

from rebalance.cli import options
from rebalance.cli.command_lines import CommandLines
from rebalance.cli.console import console
from rebalance.cli.options import Output
from rebalance.cli.showing import show
from rebalance.commands.places import PolicySource, Source

if TYPE_CHECKING:
    from rebalance.results.capacity import LostAs


@options.command(
    "rebalance capacity",
    "rebalance capacity --add-nodes 2:cpu-a1 --lost-as deleted",
    "rebalance capacity --snapshot cluster.json -o html > capacity.html",
)
@click.option(
    "--lost-as",
    type=click.Choice(["dead", "deleted"]),
    default="dead",
    show_default=True,
    help="Assume lost nodes to be dead, so that hard spread rules still count them, or deleted.",
)
@options.time_limit
@options.edited_source
@options.policy
@options.output_without_metrics
@options.logs
def capacity(
    lost_as: "LostAs", time_limit: float, source: Source, policy_flags: PolicySource, output: Output
) -> None:
    """Show what a lost zone would do, and what to buy or give up.

    It changes nothing in the cluster. --max-evictions limits the drain that gives nodes back.
    Without that flag, a small cluster may get more evictions than the policy's budgets.total.
    """
    from rebalance.commands.capacity import capacity
    from rebalance.commands.planning import Searching

    lines = CommandLines(source, policy_flags)
    searching = Searching(time_limit, console(), lines.spell)
    show(output, capacity(source, policy_flags, lost_as, searching, lines.line))
