"""`rebalance release`."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rebalance.cli.inputs import connect
from rebalance.cli.options import (
    ClusterFlags,
    PolicyFlags,
    cluster_options,
    examples,
    journal_option,
    log_options,
    policy_file_option,
)
from rebalance.cli.policies import load_policy
from rebalance.cli.showing import print_text
from rebalance.model.errors import RebalanceError
from rebalance.model.values.wording import counted, listed
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rebalance.cluster.client.api import Api
    from rebalance.execution.installations import Installations
    from rebalance.policy.schema import Guards

_NAMED = 10


def _deployment(_: click.Context, __: click.Parameter, key: str | None) -> str | None:
    if key is not None and not re.fullmatch("[a-z0-9-]+/[a-z0-9][a-z0-9.-]*", key):
        raise click.BadParameter("expected a Deployment such as rebalance/rebalance-admit")
    return key


@click.command(epilog=examples("rebalance release"))
@click.option(
    "--stop-admit",
    metavar="NS/NAME",
    callback=_deployment,
    help="First scale this Deployment of `admit` to zero, and wait until its pod has ended.",
)
@click.option(
    "--close-checks",
    is_flag=True,
    help="Mark our AdmissionChecks inactive, for when `admit` is removed.",
)
@cluster_options
@policy_file_option
@journal_option
@log_options
def release(
    stop_admit: str | None,
    close_checks: bool,
    cluster: ClusterFlags,
    policy_flags: PolicyFlags,
    journal: Path | None,
) -> None:
    """Lift fences and holds, and undo what else was left.

    It undoes every surge, and reactivates the Kueue Workloads that `admit` has deactivated. It
    evicts nothing, and other taints stay. With a policy file, it leaves what another installation
    still needs. A run in progress puts back the fences that it needs: `stop` it first.
    """
    from rebalance.cluster.client.replies import Unreachable
    from rebalance.execution.installations import Installations
    from rebalance.policy.reading import RECOMMENDED

    guards, api = load_policy(policy_flags).guards, connect(cluster)
    is_named = str(policy_flags.policy or RECOMMENDED) != RECOMMENDED
    others, failures = Installations(api, guards) if is_named else None, []
    for step in (
        partial(_stop_admit, api, stop_admit),
        partial(_lift_fences, api, others),
        partial(_release_kueue, api, close_checks=close_checks),
        partial(_undo_surges, api, guards, journal, others),
    ):
        try:
            step()
        except Unreachable:
            raise
        except RebalanceError as error:
            failures.append(str(error))
    if failures:
        raise RebalanceError("; ".join(failures))


def _lift_fences(api: "Api", others: "Installations | None") -> None:
    from rebalance.commands.release import lift_fences

    if nodes := lift_fences(api, others):
        lifted = f"Lifted {counted(len(nodes), 'fence')} in context {api.context}"
        print_text(printable(f"{lifted}: {listed(nodes, _NAMED)}."))
    else:
        whose = " by this installation" if others else ""
        print_text(printable(f"No node is fenced{whose} in context {api.context}."))


def _undo_surges(
    api: "Api", guards: "Guards", journal: Path | None, others: "Installations | None"
) -> None:
    from rebalance.commands.release import undo_surges
    from rebalance.execution.journal import Journal
    from rebalance.results.run import DETACHED

    results = undo_surges(api, guards, Journal((journal,) if journal else ()), others)
    for pod, result in results.items():
        print_text(printable(f"The surge of {pod}: {result}."))
    if DETACHED in results.values():
        raise RebalanceError(
            "a pod stays detached, for the reason above: mend that and try again, "
            "or let `rebalance run --execute` finish its surge"
        )


def _stop_admit(api: "Api", key: str | None) -> None:
    from rebalance.cluster.writes.scaling import scale_to_zero

    if key is None:
        return
    found = scale_to_zero(api, *key.split("/"))
    print_text(f"The Deployment {key} {'is stopped' if found else 'was not found'}.")


def _release_kueue(api: "Api", *, close_checks: bool) -> None:
    from rebalance.commands.admit.releasing import release_kueue

    failed = False
    for undone in release_kueue(api, close_checks=close_checks):
        print_text(printable(undone.message))
        failed |= undone.failed
    if failed:
        raise RebalanceError(
            "not all of Kueue's objects were restored: mend the cause, and try again"
        )
