"""`rebalance doctor`."""

import click
from msgspec.structs import replace

from rebalance.cli import options
from rebalance.cli.exits import Exit
from rebalance.cli.showing import completed, print_data, print_text
from rebalance.commands.places import PolicySource, Source
from rebalance.report.text import printable


@options.command("rebalance doctor", "rebalance doctor --execute --policy policy.yaml")
@click.option(
    "--execute", is_flag=True, help="Also fail for what would stop only a run with --execute."
)
@options.cluster
@options.policy
@options.brief_format
@options.logs
def doctor(execute: bool, source: Source, policy_flags: PolicySource, output: str) -> None:
    """Check the connection, permissions, policy and fences.

    It changes nothing, even with --execute. The exit status is 1 if a check fails.
    """
    from rebalance.commands.doctor import examine

    checks = list(examine(source, policy_flags, executing=execute))
    checks = [replace(each, message=completed(each.message)) for each in checks]
    healthy = all(check.status != "failed" for check in checks)
    if output == "table":
        lines = (f"{each.status:8} {each.name:11} {printable(each.message)}" for each in checks)
        print_text("\n".join(lines))
    else:
        head = {"apiVersion": "rebalance/v1", "kind": "Doctor"}
        print_data(head | {"healthy": healthy, "checks": checks}, output)
    if not healthy:
        raise SystemExit(Exit.FAILED)
