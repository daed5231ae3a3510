"""`rebalance stop` and `rebalance resume`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rebalance.cli.inputs import connect
from rebalance.cli.options import (
    ClusterFlags,
    PolicyFlags,
    cluster_options,
    examples,
    log_options,
    policy_file_option,
)
from rebalance.cli.parameters import DURATION
from rebalance.cli.policies import load_policy
from rebalance.cli.showing import print_text
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rebalance.commands.stop import Stopped


@click.command(epilog=examples('rebalance stop --reason "checkout is failing"'))
@click.option("--reason", default="", help="Shown to every run that is held.")
@click.option(
    "--wait",
    type=DURATION,
    default="10s",
    show_default=True,
    help="How long to wait for the run in progress to end.",
)
@cluster_options
@policy_file_option
@log_options
def stop(reason: str, wait: float, cluster: ClusterFlags, policy_flags: PolicyFlags) -> None:
    """End the run in progress, and hold later ones.

    The run ends before its next eviction. Without --policy, the Lease and the ConfigMap are sought
    in every namespace.
    """
    from rebalance.commands.stop import installations, stop_runs

    guards, api = load_policy(policy_flags).guards, connect(cluster)
    places, doubt = installations(api, guards)
    lines = [f"Runs in context {api.context} are held until `rebalance resume`."]
    for stopped in stop_runs(api, places, reason, wait):
        lines += _lines(stopped)
    if doubt:
        lines.append(f"{doubt}, so a run with another guards.namespace is NOT held: give --policy.")
    print_text("\n".join(map(printable, lines)))


def _lines(stopped: "Stopped") -> Iterator[str]:
    if not stopped.holder:
        yield f"No run holds the Lease {stopped.lease}."
        return
    if stopped.ended:
        yield f"The run of {stopped.holder} has ended."
    else:
        yield f"The run of {stopped.holder} begins no further eviction, but has not ended."
        yield "If it was killed, lift its fences with `rebalance release`."
    yield "Still in flight:" if stopped.in_flight else "Nothing is in flight."
    yield from (f"  {pod}" for pod in stopped.in_flight)


@click.command(epilog=examples("rebalance resume"))
@cluster_options
@policy_file_option
@log_options
def resume(cluster: ClusterFlags, policy_flags: PolicyFlags) -> None:
    """Allow runs again, after a stop or a halt.

    Cooldowns and the day's budget stay as they are.
    """
    from rebalance.commands.stop import installations
    from rebalance.execution.state_store import StateStore

    guards, api = load_policy(policy_flags).guards, connect(cluster)
    holds = [h for each in installations(api, guards)[0] for h in StateStore(api, each).resume()]
    verdict = "are allowed again" if holds else "were not held"
    lines = [f"Runs in context {api.context} {verdict}.", *(f"  Cleared: {h}" for h in holds)]
    print_text("\n".join(map(printable, lines)))
