"""`rebalance plan`."""

import logging
import shlex
from pathlib import Path

import click

from rebalance.cli.inputs import load_inputs, refuse_to_replace
from rebalance.cli.logs import progress
from rebalance.cli.options import (
    Output,
    Planning,
    PolicyFlags,
    Source,
    examples,
    log_options,
    output_options,
    planning_options,
    policy_options,
    source_options,
)
from rebalance.cli.parameters import NEW_FILE
from rebalance.cli.showing import show_plan

log = logging.getLogger(__name__)


@click.command(
    epilog=examples(
        "rebalance plan --out plan.json",
        "rebalance plan --for research/train --max-evictions 6",
        "rebalance plan --snapshot cluster.json -o html > plan.html",
    )
)
@click.option("--out", type=NEW_FILE, help="Save the plan, for `check` and `apply`.")
@planning_options
@source_options
@policy_options
@output_options
@log_options
def plan(
    out: Path | None, planning: Planning, source: Source, policy_flags: PolicyFlags, output: Output
) -> None:
    """Show which evictions would help, and prove it.

    A dry run: it changes nothing in the cluster.
    """
    if out == Path("-"):
        raise click.UsageError("--out takes a file; -o json prints the same plan")
    if out:
        refuse_to_replace(out, source, policy_flags)
    snapshot, policy, only = load_inputs(source, policy_flags, planning.only)
    with progress("Planning"):
        from rebalance.plan.request import PlanRequest
        from rebalance.solver.planner import make_plan

        made = make_plan(
            snapshot, policy, PlanRequest(subject=only), time_limit=planning.time_limit
        )
    if out:
        from rebalance.files.writing import write_atomically
        from rebalance.plan.file import encode_plan

        write_atomically(out, encode_plan(made))
    show_plan(output, snapshot, made, _next_command(out, source))


def _next_command(saved: Path | None, source: Source) -> str:
    if source.redact:
        return ""
    if saved is None:
        how = "plan on the cluster with" if source.snapshots else "add"
        return f"{how} --out plan.json, then rebalance apply plan.json"
    words = ["rebalance", "apply", str(saved)]
    words += ["--kubeconfig", str(source.cluster.kubeconfig)] if source.cluster.kubeconfig else []
    words += ["--context", source.cluster.context] if source.cluster.context else []
    return shlex.join(words)
