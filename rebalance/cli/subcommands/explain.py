"""`rebalance explain`."""

import sys

import click
from msgspec.structs import replace

from rebalance.cli import options
from rebalance.cli.command_lines import CommandLines, Planning
from rebalance.cli.console import console
from rebalance.cli.parameters import SNAPSHOT_PATH
from rebalance.cli.requests import check_manifest_source
from rebalance.cli.showing import print_data, print_text, width_of
from rebalance.commands.places import PolicySource, Source
from rebalance.plan.request import ReserveRequest


@options.command(
    "rebalance explain research/train",
    "rebalance explain shop/web-7d4b9c-x2k8p --snapshot cluster.json -o json",
    "rebalance explain -f job.yaml",
    "rebalance explain node/gpu-6",
)
@click.argument("name", metavar="[NS/NAME]", required=False)
@click.option(
    "-f",
    "--filename",
    "manifest",
    type=SNAPSHOT_PATH,
    show_default="none",
    help="Say whether and where this manifest's pods would fit; - is stdin.",
)
@options.time_limit
@options.edited_source
@options.policy
@options.page_format
@options.everything
@options.logs
def explain(
    name: str | None,
    manifest: str | None,
    time_limit: float,
    source: Source,
    policy_flags: PolicySource,
    output: str,
    everything: bool,
) -> None:
    """Say why a pod or workload waits, or is or is not moved.

    NS/NAME is a pod, any of its owners, a gang, or a job that is queued in Kueue.
    For a pod that a run has evicted in about the last hour, it says when and why.
    node/NAME says what it would take to empty that node.
    """
    _check_usage(name, manifest, source)
    from rebalance.commands.explain.asking import explain
    from rebalance.commands.planning import Searching

    lines = CommandLines(source, policy_flags, planning=Planning(time_limit, manifest=manifest))
    asked = name if name is not None else ReserveRequest.read(manifest or "")
    searching = Searching(time_limit, console(), lines.spell)
    snapshot, policy, request, found = explain(source, policy_flags, asked, searching)
    if output in ("json", "yaml"):
        print_data(replace(found, what_if=snapshot.what_if), output)
        return
    from rebalance.report.explanation import explanation_page
    from rebalance.report.views import detail_for, lay_out

    detail = detail_for(output, everything=everything)
    plan = lines.dry_run(request) if found.moves else ""
    page = explanation_page(snapshot, policy, found, detail, plan).with_commands(lines.completed)
    print_text(lay_out(page, output, detail, width_of(sys.stdout)))


def _check_usage(name: str | None, manifest: str | None, source: Source) -> None:
    if (name is None) == (manifest is None):
        raise click.UsageError("give either NS/NAME or -f FILE")
    if name is not None and not (name.count("/") == 1 and all(name.split("/"))):
        raise click.UsageError(f"{name!r} is not namespace/name, such as default/web")
    if manifest:
        check_manifest_source(manifest, source)
