"""`rebalance release`."""

import re
from pathlib import Path

import click

from rebalance.cli import options
from rebalance.cli.showing import completed, print_text
from rebalance.commands.places import PolicySource, Source
from rebalance.report.text import printable


def _deployment(_: click.Context, __: click.Parameter, key: str | None) -> str | None:
    if key is not None and not re.fullmatch("[a-z0-9-]+/[a-z0-9][a-z0-9.-]*", key):
        raise click.BadParameter("expected a Deployment such as rebalance/rebalance-admit")
    return key


@options.command("rebalance release")
@click.option(
    "--stop-admit",
    metavar="NS/NAME",
    callback=_deployment,
    show_default="none",
    help="First scale this Deployment of `admit` to zero, and wait until its pod has ended.",
)
@click.option(
    "--close-checks",
    is_flag=True,
    help="Mark our AdmissionChecks inactive, for when `admit` is removed.",
)
@click.option(
    "--uninstall",
    is_flag=True,
    help="First stop a run in progress, and at the end delete the Lease and the memory of runs.",
)
@options.cluster
@options.installation_policy
@options.journal
@options.logs
def release(
    stop_admit: str | None,
    close_checks: bool,
    uninstall: bool,
    source: Source,
    policy_flags: PolicySource,
    journal: Path | None,
) -> None:
    """Lift fences and holds, and undo what else was left.

    It undoes every surge, and reactivates the Kueue Workloads that `admit` has deactivated. It
    evicts nothing, and other taints stay. With a policy file, it leaves what another installation
    still needs. A run in progress puts back the fences that it needs: `stop` it first.
    """
    from rebalance.commands.release import release

    def say(line: str) -> None:
        print_text(printable(completed(line)))

    release(
        source,
        policy_flags,
        journal,
        stop_admit,
        say,
        close_checks=close_checks,
        uninstall=uninstall,
    )
