"""`rebalance explain`."""

import shlex
import sys

import click

from rebalance.cli.inputs import load_inputs
from rebalance.cli.logs import progress
from rebalance.cli.options import (
    PolicyFlags,
    Source,
    all_option,
    examples,
    log_options,
    page_format_option,
    policy_options,
    source_options,
    time_limit_option,
)
from rebalance.cli.parameters import SNAPSHOT_PATH
from rebalance.cli.showing import print_data, print_text, width_of


@click.command(
    epilog=examples(
        "rebalance explain research/train",
        "rebalance explain shop/web-7d4b9c-x2k8p --snapshot cluster.json -o json",
        "rebalance explain -f job.yaml",
    )
)
@click.argument("name", metavar="[NS/NAME]", required=False)
@click.option(
    "-f",
    "--filename",
    "manifest",
    type=SNAPSHOT_PATH,
    help="Say whether and where this manifest's pods would fit; - is stdin.",
)
@time_limit_option
@source_options
@policy_options
@page_format_option
@all_option
@log_options
def explain(
    name: str | None,
    manifest: str | None,
    time_limit: float,
    source: Source,
    policy_flags: PolicyFlags,
    output: str,
    everything: bool,
) -> None:
    """Say why a pod or workload waits, or is or is not moved.

    NS/NAME is a pod, any of its owners, a gang, or a job that is queued in Kueue.
    """
    _check_usage(name, manifest, source)
    from rebalance.commands.explain.manifests import explain_manifests
    from rebalance.commands.explain.named import explain_named
    from rebalance.snapshot.manifests import read_manifests

    manifests = read_manifests(manifest) if manifest else ()
    snapshot, policy, name = load_inputs(source, policy_flags, name or "")
    with progress("Explaining"):
        if name:
            found = explain_named(snapshot, policy, name, time_limit)
        else:
            found = explain_manifests(snapshot, policy, manifests, time_limit)
    if output in ("json", "yaml"):
        print_data(found, output)
        return
    from rebalance.report.explanation import explanation_page
    from rebalance.report.views import detail_for, lay_out

    detail = detail_for(output, everything=everything)
    plan = f"rebalance plan --for {shlex.quote(name)}" if name and found.moves else ""
    page = explanation_page(snapshot, found, detail, plan)
    print_text(lay_out(page, output, detail, width_of(sys.stdout)))


def _check_usage(name: str | None, manifest: str | None, source: Source) -> None:
    if (name is None) == (manifest is None):
        raise click.UsageError("give either NS/NAME or -f FILE")
    if name is not None and not (name.count("/") == 1 and all(name.split("/"))):
        raise click.UsageError(f"{name!r} is not namespace/name, such as default/web")
    if manifest == "-" and "-" in source.snapshots:
        raise click.UsageError("only one of the manifest and the snapshot can come from stdin")
    if manifest and source.redact:
        raise click.UsageError("-f cannot go with --redact, as a manifest holds the real names")
