"""`rebalance diff`."""

from pathlib import Path

import click

from rebalance.cli.inputs import load_capture, redacted
from rebalance.cli.options import (
    Output,
    PolicyFlags,
    Source,
    examples,
    log_options,
    output_options,
    policy_file_option,
    redact_option,
)
from rebalance.cli.parameters import FILE, SNAPSHOT_PATH
from rebalance.cli.policies import load_plan, load_policy
from rebalance.cli.showing import show


@click.command(
    epilog=examples(
        "rebalance diff before.json after.json",
        "rebalance diff before.json after.json --plan plan.json -o markdown",
    )
)
@click.argument("before", type=SNAPSHOT_PATH)
@click.argument("after", type=SNAPSHOT_PATH)
@click.option("--plan", "plan_file", type=FILE, help="Tell this plan's moves from other churn.")
@policy_file_option
@redact_option
@output_options
@log_options
def diff(
    before: str,
    after: str,
    plan_file: Path | None,
    policy_flags: PolicyFlags,
    redact: bool,
    output: Output,
) -> None:
    """Compare two snapshots, and say whether the change helped.

    Each is a snapshot, a kubectl dump or a folder of them.
    """
    from rebalance.results.result import Result

    if before == after == "-":
        raise click.UsageError("only one of the snapshots can come from stdin")
    if plan_file and redact:
        raise click.UsageError("--plan cannot go with --redact, as a plan holds the real names")
    plan = load_plan(plan_file) if plan_file else None
    policy = plan.policy if plan and not policy_flags.policy else load_policy(policy_flags)
    sources = (Source(snapshots=(path,)) for path in (before, after))
    captures = [load_capture(source, policy, keep=redact) for source in sources]
    if redact:
        captures, policy, _ = redacted(captures, policy)
    first, second = (capture.snapshot() for capture in captures)
    show(output, Result(first, policy, plan, after=second))
