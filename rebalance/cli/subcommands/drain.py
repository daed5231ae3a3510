"""`rebalance drain`."""

import click

from rebalance.cli.executing import RunFlags, run_options
from rebalance.cli.exits import Exit
from rebalance.cli.options import (
    Output,
    Planning,
    PolicyFlags,
    Source,
    examples,
    log_options,
    output_options,
    plain_source_options,
    policy_options,
    time_limit_option,
)
from rebalance.cli.showing import show_plan
from rebalance.cli.subcommands.plan import dry_run
from rebalance.cli.subcommands.run import plan_and_run


@click.command(
    epilog=examples(
        "rebalance drain gpu-6                 # a dry run",
        "rebalance drain gpu-6 gpu-7 --execute --surge needed",
    )
)
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
@click.option("--execute", is_flag=True, help="Really cordon and evict. It does not ask.")
@time_limit_option
@plain_source_options
@policy_options
@run_options
@output_options
@log_options
def drain(
    nodes: tuple[str, ...],
    execute: bool,
    time_limit: float,
    source: Source,
    policy_flags: PolicyFlags,
    run_flags: RunFlags,
    output: Output,
) -> None:
    """Prove a place for every pod, then cordon and empty nodes.

    A dry run without --execute. With no proof, nothing is touched and the exit status is 1.
    DaemonSet and mirror pods stay.
    """
    names = tuple(dict.fromkeys(name.removeprefix("node/") for name in nodes))
    planning = Planning(time_limit, nodes=names)
    if not source.snapshots:
        emptied = plan_and_run(
            planning, source.cluster, policy_flags, run_flags, output, execute=execute
        )
    elif execute or run_flags != RunFlags():
        raise click.UsageError("--execute, --deadline, --journal and --save-to need a cluster")
    else:
        snapshot, plan = dry_run(planning, source, policy_flags)
        show_plan(output, snapshot, plan, "run it on the cluster, with --execute")
        emptied = not plan.blockers
    if not emptied:
        raise SystemExit(Exit.FAILED)
