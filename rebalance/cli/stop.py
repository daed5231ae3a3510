"""`rebalance stop` and `rebalance resume`."""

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

    The run ends before its next eviction. --policy is needed only if it sets guards.namespace or
    guards.name.
    """
    from rebalance.commands.stop import stop_runs

    guards, api = load_policy(policy_flags).guards, connect(cluster)
    stopped = stop_runs(api, guards, reason, wait)
    lines = [f"Runs in context {api.context} are held until `rebalance resume`."]
    if not stopped.holder:
        lines.append(f"No run holds the Lease {guards.namespace}/{guards.name}.")
    elif stopped.ended:
        lines.append(f"The run of {stopped.holder} has ended.")
    else:
        lines.append(f"The run of {stopped.holder} begins no further eviction, but has not ended.")
        lines.append("If it was killed, lift its fences with `rebalance release`.")
    if stopped.holder:
        lines.append("Still in flight:" if stopped.in_flight else "Nothing is in flight.")
    print_text("\n".join(map(printable, [*lines, *(f"  {pod}" for pod in stopped.in_flight)])))


@click.command(epilog=examples("rebalance resume"))
@cluster_options
@policy_file_option
@log_options
def resume(cluster: ClusterFlags, policy_flags: PolicyFlags) -> None:
    """Allow runs again, after a stop or a halt.

    Cooldowns and the day's budget stay as they are.
    """
    from rebalance.execution.state_store import StateStore

    guards, api = load_policy(policy_flags).guards, connect(cluster)
    holds = StateStore(api, guards).resume()
    verdict = "are allowed again" if holds else "were not held"
    lines = [f"Runs in context {api.context} {verdict}.", *(f"  Cleared: {h}" for h in holds)]
    print_text("\n".join(map(printable, lines)))
