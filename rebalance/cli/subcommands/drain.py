"""`rebalance drain`."""

import click

from rebalance.cli import options
from rebalance.cli.command_lines import CommandLines
from rebalance.cli.options import Output
from rebalance.cli.parameters import SELECTOR
from rebalance.cli.subcommands.run import plan_and_run
from rebalance.commands.places import PolicySource, RunFiles, Source
from rebalance.plan.request import DrainRequest


@options.command(
    "rebalance drain gpu-6                 # a dry run",
    "rebalance drain gpu-6 gpu-7 --execute --surge needed",
    "rebalance drain --nodes pool=old --leave app=rook-ceph-osd",
)
@click.argument("nodes", metavar="[NODE...]", nargs=-1)
@click.option(
    "--nodes",
    "node_selectors",
    type=SELECTOR,
    multiple=True,
    show_default="the nodes that are named",
    help="Cordon and empty the nodes that match this label selector, such as pool=old. "
    "Repeat it for several.",
)
@click.option(
    "--leave",
    type=SELECTOR,
    multiple=True,
    show_default="only DaemonSet and mirror pods stay",
    help="Keep the pods that match this label selector where they are, as DaemonSet pods are "
    "kept. Repeat it for several.",
)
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
    node_selectors: tuple[str, ...],
    leave: tuple[str, ...],
    execute: bool,
    time_limit: float,
    source: Source,
    policy_flags: PolicySource,
    files: RunFiles,
    output: Output,
) -> None:
    """Prove a place for every pod, then cordon and empty nodes.

    It is a dry run without --execute. With no proof, nothing is touched and the exit status is 1.
    DaemonSet and mirror pods stay. Name the nodes, or select them with --nodes.
    """
    if bool(nodes) == bool(node_selectors):
        both = ", not both" if nodes else ""
        raise click.UsageError(f"name the nodes or select them with --nodes{both}")
    if source.snapshots and (execute or policy_flags.deadline or files != RunFiles()):
        raise click.UsageError("--execute, --deadline, --journal and --save-to need a cluster")
    names = tuple(dict.fromkeys(name.removeprefix("node/") for name in nodes))
    request = DrainRequest(names, tuple(dict.fromkeys(leave)), node_selectors)
    lines = CommandLines(source, policy_flags, files)
    plan_and_run(request, time_limit, lines, output, execute=execute)
