"""`rebalance doctor`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rebalance.cli.exits import Exit
from rebalance.cli.inputs import connect
from rebalance.cli.options import (
    ClusterFlags,
    PolicyFlags,
    brief_format_option,
    cluster_options,
    examples,
    log_options,
    policy_options,
)
from rebalance.cli.policies import load_policy
from rebalance.cli.showing import print_data, print_text
from rebalance.model.errors import RebalanceError
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rebalance.commands.doctor import Check


@click.command(
    epilog=examples("rebalance doctor", "rebalance doctor --execute --policy policy.yaml")
)
@click.option("--execute", is_flag=True, help="Also fail for what stops only an executing run.")
@cluster_options
@policy_options
@brief_format_option
@log_options
def doctor(execute: bool, cluster: ClusterFlags, policy_flags: PolicyFlags, output: str) -> None:
    """Check the connection, permissions, policy and fences.

    It changes nothing, even with --execute. The exit status is 1 if a check fails.
    """
    checks = list(_examine(cluster, policy_flags, execute))
    healthy = all(check.status != "failed" for check in checks)
    if output == "table":
        lines = (f"{each.status:8} {each.name:11} {printable(each.message)}" for each in checks)
        print_text("\n".join(lines))
    else:
        head = {"apiVersion": "rebalance/v1", "kind": "Doctor"}
        print_data(head | {"healthy": healthy, "checks": checks}, output)
    if not healthy:
        raise SystemExit(Exit.FAILED)


def _examine(cluster: ClusterFlags, flags: PolicyFlags, executing: bool) -> Iterator["Check"]:
    from rebalance.commands.doctor import Check, examine
    from rebalance.policy.schema import Policy

    try:
        policy = load_policy(flags)
    except RebalanceError as error:
        policy = Policy()
        yield Check(name="policy", status="failed", message=str(error))
    else:
        message = f"{flags.policy or 'the default'}, with the goals {', '.join(policy.goals)}"
        yield Check(name="policy", status="ok", message=message)
    try:
        api = connect(cluster)
    except RebalanceError as error:
        yield Check(name="connection", status="failed", message=str(error))
    else:
        yield from examine(api, policy, executing=executing)
