"""`rebalance plan`."""

import dataclasses
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rebalance.cli.command_lines import command_line
from rebalance.cli.inputs import as_a_run_would, load_inputs, refuse_to_replace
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
from rebalance.cli.requests import executing_command, may_have_options, request_of
from rebalance.cli.showing import show_plan

if TYPE_CHECKING:
    from rebalance.model.snapshot import Snapshot
    from rebalance.plan.plan import Plan

log = logging.getLogger(__name__)


@click.command(
    epilog=examples(
        "rebalance plan --out plan.json",
        "rebalance plan --for research/train --max-evictions 6",
        "rebalance plan -f tonight.yaml --hold-for 8h",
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
    snapshot, made = dry_run(planning, source, policy_flags)
    if out:
        from rebalance.files.writing import write_atomically
        from rebalance.plan.file import encode_plan

        write_atomically(out, encode_plan(made))
    show_plan(output, snapshot, made, _next_command(out, source))


def dry_run(planning: Planning, source: Source, flags: PolicyFlags) -> tuple["Snapshot", "Plan"]:
    """Only its options count what earlier runs have stored, as they are commands for a run."""
    request = request_of(planning, source)
    snapshot, policy, only = load_inputs(source, flags, planning.only)
    with progress("Planning"):
        from rebalance.solver.planner import make_plan

        request = dataclasses.replace(request, subject=only or request.subject)
        made = make_plan(snapshot, policy, request, time_limit=planning.time_limit)
    if not may_have_options(made):
        return snapshot, made
    with progress("Looking for options"):
        from rebalance.explanation.options import with_options

        _, request = as_a_run_would(source, snapshot, policy, request)
        command = executing_command(made, planning, source, flags)
        return snapshot, with_options(snapshot, made, request, planning.time_limit, command)


def _next_command(saved: Path | None, source: Source) -> str:
    if source.redact:
        return ""
    if saved is None:
        how = "plan on the cluster with" if source.snapshots else "add"
        return f"{how} --out plan.json, then rebalance apply plan.json"
    return command_line(source, PolicyFlags(), "apply", str(saved))
