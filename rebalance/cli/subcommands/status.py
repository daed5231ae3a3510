"""`rebalance status`."""

from rebalance.cli import options
from rebalance.cli.command_lines import CommandLines
from rebalance.cli.console import console
from rebalance.cli.options import Output, refuse_to_publish
from rebalance.cli.showing import show
from rebalance.commands.places import PolicySource, Source


@options.command(
    "rebalance status",
    "rebalance status --snapshot cluster.json -o html > status.html",
)
@options.edited_source
@options.policy_file
@options.output
@options.logs
def status(source: Source, policy_flags: PolicySource, output: Output) -> None:
    """Show what waits, which GPUs are wasted, and what is skewed."""
    refuse_to_publish(output, source)
    from rebalance.commands.status import status

    lines = CommandLines(source, policy_flags)
    show(output, status(source, policy_flags, console(), lines.spell, lines.completed))
