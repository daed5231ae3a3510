"""`rebalance diff`."""

from pathlib import Path

import click

from rebalance.cli import options
from rebalance.cli.console import console
from rebalance.cli.options import Output
from rebalance.cli.parameters import FILE, SNAPSHOT_PATH
from rebalance.cli.showing import show
from rebalance.commands.places import PolicySource


@options.command(
    "rebalance diff before.json after.json",
    "rebalance diff before.json after.json --plan plan.json -o markdown",
)
@click.argument("before", type=SNAPSHOT_PATH)
@click.argument("after", type=SNAPSHOT_PATH)
@click.option(
    "--plan",
    "plan_file",
    type=FILE,
    show_default="every move is judged",
    help="Judge only the moves of this saved plan, and list the rest as other churn.",
)
@options.diff_policy
@options.redact
@options.output
@options.logs
def diff(
    before: str,
    after: str,
    plan_file: Path | None,
    policy_flags: PolicySource,
    redact: bool,
    output: Output,
) -> None:
    """Compare two snapshots, and say whether the change helped.

    Each is a snapshot, a kubectl dump or a folder of them. The exit status is 2 if they, or
    the plan, are of different clusters.
    """
    from rebalance.commands.diffing import diff

    if before == after == "-":
        raise click.UsageError("only one of the snapshots can come from stdin")
    if plan_file and redact:
        raise click.UsageError("--plan cannot go with --redact, as a plan has the real names")
    show(output, diff((before, after), plan_file, policy_flags, console(), redact=redact))
