"""`rebalance snapshot`."""

from pathlib import Path

import click

from rebalance.cli import options
from rebalance.cli.console import console
from rebalance.cli.options import refuse_to_replace
from rebalance.cli.parameters import NEW_FILE
from rebalance.commands.places import PolicySource, Source


@options.command(
    "rebalance snapshot --out cluster.json.gz",
    "rebalance snapshot --redact --out bug-report.json",
    "rebalance snapshot --snapshot dump.yaml --redact --out bug-report.json",
)
@click.option(
    "--out",
    required=True,
    type=NEW_FILE,
    help="Save the snapshot in this file. A name that ends in .gz is compressed, and - is stdout.",
)
@options.source
@options.policy_file
@options.logs
def snapshot(out: Path, source: Source, policy_flags: PolicySource) -> None:
    """Save the cluster's placement, to plan or compare later.

    It has no env values, commands or secrets. With --policy, it also has what that policy's
    goals need, such as finished pods or measured usage.
    """
    from rebalance.commands.inspecting import save_snapshot

    refuse_to_replace(out, source, policy_flags)
    save_snapshot(source, policy_flags, out, console())
