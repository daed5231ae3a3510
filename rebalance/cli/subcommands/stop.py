"""`rebalance stop` and `rebalance resume`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rebalance.cli import options
from rebalance.cli.parameters import DURATION
from rebalance.cli.showing import completed, print_text
from rebalance.commands.places import PolicySource, Source
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rebalance.commands.stop import Stopped


@options.command('rebalance stop --reason "checkout is failing"')
@click.option(
    "--reason",
    default="",
    show_default="none",
    help="Give this reason to every run that is paused.",
)
@click.option(
    "--wait",
    type=DURATION,
    default="10s",
    show_default=True,
    help="Wait this long for the run in progress to end.",
)
@options.cluster
@options.installation_policy
@options.logs
def stop(reason: str, wait: float, source: Source, policy_flags: PolicySource) -> None:
    """End the run in progress, and pause later ones.

    The run ends before its next eviction. Without a policy file, the Lease and the ConfigMap are
    sought in every namespace.
    """
    from rebalance.commands.inputs import connect
    from rebalance.commands.stop import installations, stop_runs

    api = connect(source)
    places = installations(api, policy_flags)
    lines = [f"Runs in context {api.context} are paused until `rebalance resume`."]
    for stopped in stop_runs(api, places, reason, wait):
        lines += _lines(stopped)
    if doubt := places.doubt:
        lines += [f"{doubt}, so a run with another guards.namespace is NOT paused: give --policy."]
    print_text("\n".join(printable(completed(line)) for line in lines))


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


@options.command("rebalance resume")
@options.cluster
@options.installation_policy
@options.logs
def resume(source: Source, policy_flags: PolicySource) -> None:
    """Allow runs again, after a stop or a halt.

    Cooldowns and the day's budget stay as they are.
    """
    from rebalance.commands.inputs import connect
    from rebalance.commands.stop import installations, resume_runs

    api = connect(source)
    places = installations(api, policy_flags)
    cleared, left = resume_runs(api, places)
    verdict = "are allowed again" if cleared else "were not paused"
    lines = [f"Runs in context {api.context} {verdict}.", *(f"  Cleared: {c}" for c in cleared)]
    lines += (f"  Still paused, until you give its --policy: {each}" for each in left)
    print_text("\n".join(printable(completed(line)) for line in lines))
