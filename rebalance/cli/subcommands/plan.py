"""`rebalance plan`."""

from pathlib import Path

import click

from rebalance.cli import options
from rebalance.cli.command_lines import CommandLines, Planning
from rebalance.cli.console import console
from rebalance.cli.exits import Exit
from rebalance.cli.flags import Flag
from rebalance.cli.options import Output, refuse_to_publish, refuse_to_replace
from rebalance.cli.parameters import NEW_FILE
from rebalance.cli.requests import request_of
from rebalance.cli.showing import show
from rebalance.commands.places import PolicySource, Source
from rebalance.plan.request import Request


@options.command(
    "rebalance plan --out plan.json",
    "rebalance plan --for research/train --max-evictions 6",
    "rebalance plan -f tonight.yaml --hold-for 8h",
    "rebalance plan --snapshot cluster.json -o html > plan.html",
)
@click.option(
    "--out",
    type=NEW_FILE,
    show_default="it is not saved",
    help="Save the plan in this file, for `check` and `apply`.",
)
@click.option(
    "--exit-code", is_flag=True, help="Exit with 5 if the plan has a move, and with 0 if not."
)
@options.planning
@options.edited_source
@options.policy
@options.output
@options.logs
def plan(
    out: Path | None,
    exit_code: bool,
    planning: Planning,
    source: Source,
    policy_flags: PolicySource,
    output: Output,
) -> None:
    """Show which evictions would help, and prove it.

    It is a dry run, and changes nothing in the cluster. Like a run, it heeds cooldowns and the
    day's budget, where it may read them.
    """
    refuse_to_publish(output, source)
    if out == Path("-"):
        raise click.UsageError("--out takes a file; -o json prints the same plan")
    if out:
        refuse_to_replace(out, source, policy_flags)
    from rebalance.commands.planning import Searching, dry_run
    from rebalance.plan.file import write_plan

    lines = CommandLines(source, policy_flags, planning=planning)
    searching = Searching(planning.time_limit, console(), lines.spell)
    request = request_of(planning, source)
    result = dry_run(source, policy_flags, request, searching)
    if out and result.plan:
        write_plan(out, result.plan)
    show(output, result, _next_command(lines, request, out))
    if exit_code and result.plan and result.plan.moves:
        raise SystemExit(Exit.HAS_MOVES)


def _next_command(lines: CommandLines, request: Request, saved: Path | None) -> str:
    if lines.source.redact or lines.source.is_edited:
        return ""
    return (
        lines.line("apply", str(saved)) if saved else lines.dry_run(request, Flag.OUT, "plan.json")
    )
