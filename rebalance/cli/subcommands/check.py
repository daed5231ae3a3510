"""`rebalance check`."""

import sys
from pathlib import Path

import click

from rebalance.cli import options
from rebalance.cli.console import console
from rebalance.cli.exits import Exit
from rebalance.cli.parameters import FILE
from rebalance.cli.showing import completed, print_data, print_text, width_of
from rebalance.commands.places import PolicySource, Source
from rebalance.model.values.wording import counted, only_if
from rebalance.report.text import wrapped


@options.command(
    "rebalance check plan.json",
    "rebalance check plan.json --snapshot cluster.json -o json",
)
@click.argument("plan_file", metavar="PLAN", type=FILE)
@options.plain_source
@options.plan_policy
@options.brief_format
@options.logs
def check(plan_file: Path, source: Source, policy_flags: PolicySource, output: str) -> None:
    """Verify a plan's proofs, on the cluster or a snapshot.

    Like apply, it uses the plan's own policy unless --policy or a flag says otherwise. The exit
    status is 1 if a proof fails, or if the plan was edited.
    """
    from rebalance.commands.inspecting import check

    snapshot, plan, failures = check(source, policy_flags, plan_file, console())
    if output != "table":
        head = {"apiVersion": plan.api_version, "kind": "Check"}
        print_data(head | {"holds": not failures, "blockers": failures}, output)
    else:
        size = f"{counted(len(plan.moves), 'move')} in {counted(len(plan.fixes), 'fix', 'fixes')}"
        proofs = "Each is allowed, feasible, attracted, harmless and better."
        lines = [f"The plan is valid: {size}.", proofs]
        if failures:
            lines = ["The plan is not valid."]
            lines += [
                f"{b.subject} ({b.code}): {b.message}; {completed(b.remedy)}" for b in failures
            ]
        elif snapshot.doubt:
            lines.append(only_if(snapshot.doubt))
        width = width_of(sys.stdout)
        print_text("\n".join(part for line in lines for part in wrapped(line, width, "", "  ")))
    if failures:
        raise SystemExit(Exit.FAILED)
