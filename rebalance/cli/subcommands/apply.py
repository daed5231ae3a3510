"""`rebalance apply`."""

import sys
import time
from pathlib import Path

import click

from rebalance.cli.executing import RunFlags, execute_and_show, informer_of, run_options
from rebalance.cli.exits import Exit
from rebalance.cli.inputs import connect
from rebalance.cli.options import (
    ClusterFlags,
    Output,
    PolicyFlags,
    cluster_options,
    examples,
    log_options,
    output_options,
    plan_policy_options,
)
from rebalance.cli.parameters import FILE
from rebalance.cli.policies import load_plan, load_policy
from rebalance.cli.showing import plan_preview
from rebalance.model.errors import InputError, RebalanceError
from rebalance.model.values.wording import counted
from rebalance.report.text import printable


@click.command(
    epilog=examples(
        "rebalance apply plan.json",
        "rebalance apply plan.json --yes --journal evictions.jsonl",
    )
)
@click.argument("plan_file", metavar="PLAN", type=FILE)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@cluster_options
@plan_policy_options
@run_options
@output_options
@log_options
def apply(
    plan_file: Path,
    yes: bool,
    cluster: ClusterFlags,
    policy_flags: PolicyFlags,
    run_flags: RunFlags,
    output: Output,
) -> None:
    """Execute a reviewed plan.

    It evicts only the plan's victims, under the policy that the plan holds unless --policy or a
    flag says otherwise. Each move is proven again on the live cluster. A fix that no longer holds
    is skipped, and the exit status is 4. An eviction cannot be undone.
    """
    from msgspec.structs import replace

    from rebalance.cluster.client.connection import identify
    from rebalance.execution.halts import interruptions
    from rebalance.plan.validity import require_cluster, require_fresh
    from rebalance.results.drain import is_drained

    saved = load_plan(plan_file)
    require_fresh(plan_file, saved, time.time())
    policy = run_flags.applied_to(load_policy(policy_flags, saved.policy))
    api = connect(cluster)
    require_cluster(plan_file, saved, identify(api))
    with informer_of(api, policy, run_flags) as informer:
        if saved.moves and not yes:
            plan_preview(informer.snapshot(), saved)
            place = f"context {api.context} at {api.server}"
            _confirm(f"Evict {counted(len(saved.moves), 'pod')} in {printable(place)}?")
            require_fresh(plan_file, saved, time.time())
            informer.drain()
        with interruptions() as interrupted:
            plan, now = replace(saved, policy=policy), time.time()
            run = execute_and_show(
                api, informer, plan, run_flags, output, interrupted=interrupted, started=now
            )
    if run.skipped:
        raise SystemExit(Exit.STALE)
    if not is_drained(informer.snapshot(), saved.drains):
        raise SystemExit(Exit.FAILED)


def _confirm(question: str) -> None:
    click.echo(f"{question} This cannot be undone. [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (sys.stdin and sys.stdin.isatty()):
        click.echo(err=True)
    if not answer:
        raise InputError("no answer came on standard input; add --yes to apply without asking")
    if answer.strip().lower() not in ("y", "yes"):
        raise RebalanceError("not confirmed, so nothing was evicted")
