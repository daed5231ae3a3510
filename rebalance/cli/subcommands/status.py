"""`rebalance status`."""

from rebalance.cli import options
from rebalance.cli.console import console
from rebalance.cli.options import Output
from rebalance.cli.showing import show
from rebalance.commands.places import PolicySource, Source


@options.command(
    "rebalance status",
    "rebalance status --snapshot cluster.json -o html > status.html",
)
@options.source
@options.policy_file
@options.output
@options.logs
def status(source: Source, policy_flags: PolicySource, output: Output) -> None:
    """Show skew, fragmentation and waiting pods."""
    from rebalance.commands.inspecting import status

    show(output, status(source, policy_flags, console()))
