"""`rebalance apply`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rebalance.cli import options
from rebalance.cli.console import console
from rebalance.cli.exits import Exit
from rebalance.cli.options import Output
from rebalance.cli.parameters import FILE
from rebalance.cli.showing import plan_preview, show_executed
from rebalance.commands.places import PolicySource, RunFiles, Source
from rebalance.model.errors import InputError, RebalanceError
from rebalance.model.values.wording import counted
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rebalance.results.result import Result


@options.command(
    "rebalance apply plan.json",
    "rebalance apply plan.json --yes --journal evictions.jsonl",
)
@click.argument("plan_file", metavar="PLAN", type=FILE)
@click.option("-y", "--yes", is_flag=True, help="Evict without asking for confirmation.")
@options.cluster
@options.plan_policy
@options.run_files
@options.output
@options.logs
def apply(
    plan_file: Path,
    yes: bool,
    source: Source,
    policy_flags: PolicySource,
    files: RunFiles,
    output: Output,
) -> None:
    """Execute a reviewed plan.

    It evicts only the plan's victims, under the plan's own policy unless --policy or a flag says
    otherwise. Each move is proven again on the live cluster. A fix that is no longer valid is
    skipped, and the exit status is 4. An eviction cannot be undone.
    """
    from rebalance.commands.running import apply

    confirm = None if yes else _confirm
    with apply(source, policy_flags, plan_file, confirm, files, console()) as executed:
        show_executed(output, executed)
    if (run := executed.result.run) and run.skipped:
        raise SystemExit(Exit.STALE)
    if executed.result.falls_short:
        raise SystemExit(Exit.FAILED)


def _confirm(preview: "Result", pods: int, place: str) -> None:
    plan_preview(preview)
    question = f"Evict {counted(pods, 'pod')} in {printable(place)}?"
    click.echo(f"{question} This cannot be undone. [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (sys.stdin and sys.stdin.isatty()):
        click.echo(err=True)
    if not answer:
        raise InputError("no answer came on standard input; add --yes to apply without asking")
    if answer.strip().lower() not in ("y", "yes"):
        raise RebalanceError("not confirmed, so nothing was evicted")
