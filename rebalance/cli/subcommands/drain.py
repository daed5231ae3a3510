"""`rebalance drain`."""

import click

from rebalance.cli import options
from rebalance.cli.command_lines import CommandLines
from rebalance.cli.options import Output
from rebalance.cli.subcommands.run import plan_and_run
from rebalance.commands.places import PolicySource, RunFiles, Source
from rebalance.plan.request import DrainRequest


@options.command(
    "rebalance drain gpu-6                 # a dry run",
    "rebalance drain gpu-6 gpu-7 --execute --surge needed",
)
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
@click.option(
    "--execute",
    is_flag=True,
    help="Cordon and empty the nodes, without asking. Without this flag it is a dry run.",
)
@options.time_limit
@options.plain_source
@options.policy
@options.run_files
@options.output
@options.logs
def drain(
    nodes: tuple[str, ...],
    execute: bool,
    time_limit: float,
    source: Source,
    policy_flags: PolicySource,
    files: RunFiles,
    output: Output,
) -> None:
    """Prove a place for every pod, then cordon and empty nodes.

    It is a dry run without --execute. With no proof, nothing is touched and the exit status is 1.
    DaemonSet and mirror pods stay.
    """
    if source.snapshots and (execute or policy_flags.deadline or files != RunFiles()):
        raise click.UsageError("--execute, --deadline, --journal and --save-to need a cluster")
    request = DrainRequest(tuple(dict.fromkeys(name.removeprefix("node/") for name in nodes)))
    lines = CommandLines(source, policy_flags, files)
    plan_and_run(request, time_limit, lines, output, execute=execute)
