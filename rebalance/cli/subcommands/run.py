"""`rebalance run`."""

import click

from rebalance.cli import options
from rebalance.cli.command_lines import CommandLines, Planning
from rebalance.cli.console import console
from rebalance.cli.exits import Exit
from rebalance.cli.options import Output
from rebalance.cli.requests import request_of
from rebalance.cli.showing import show, show_executed
from rebalance.commands.places import PolicySource, RunFiles, Source
from rebalance.plan.request import Request


@options.command(
    "rebalance run                                  # a dry run",
    "rebalance run --execute -n shop --max-evictions 5",
    "rebalance run --execute --deadline 30m --save-to runs",
)
@click.option(
    "--execute", is_flag=True, help="Evict pods, without asking. Without this flag it is a dry run."
)
@options.planning
@options.cluster
@options.policy
@options.run_files
@options.output
@options.logs
def run(
    execute: bool,
    planning: Planning,
    source: Source,
    policy_flags: PolicySource,
    files: RunFiles,
    output: Output,
) -> None:
    """Make a plan, carry it out, and say whether it helped.

    It is a dry run without --execute. An eviction cannot be undone.
    """
    lines = CommandLines(source, policy_flags, files, planning)
    plan_and_run(request_of(planning, source), planning.time_limit, lines, output, execute=execute)


def plan_and_run(
    request: Request, time_limit: float, lines: CommandLines, output: Output, *, execute: bool
) -> None:
    from rebalance.commands.planning import Searching, dry_run

    source, given, files = lines.source, lines.given, lines.files
    searching = Searching(time_limit, console(), lines.spell)
    if execute:
        from rebalance.commands.running import run

        with run(source, given, request, searching, files) as executed:
            show_executed(output, executed)
        result = executed.result
    else:
        result = dry_run(source, given, request, searching, files.save_to)
        # The plan's request names the nodes that a selector matched.
        show(output, result, lines.execution(result.plan.request if result.plan else request))
    if result.falls_short:
        raise SystemExit(Exit.FAILED)
