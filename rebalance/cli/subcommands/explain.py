"""`rebalance explain`."""

import sys

import click

from rebalance.cli.command_lines import command_line
from rebalance.cli.inputs import as_a_run_would, load_inputs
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
from rebalance.cli.requests import check_manifest_source
from rebalance.cli.showing import print_data, print_text, width_of


@click.command(
    epilog=examples(
        "rebalance explain research/train",
        "rebalance explain shop/web-7d4b9c-x2k8p --snapshot cluster.json -o json",
        "rebalance explain -f job.yaml",
        "rebalance explain node/gpu-6",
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
    node/NAME says what it would take to empty that node.
    """
    _check_usage(name, manifest, source)
    from rebalance.commands.explain.manifests import explain_manifests
    from rebalance.commands.explain.named import explain_named
    from rebalance.commands.explain.nodes import explain_node
    from rebalance.plan.request import PlanRequest
    from rebalance.snapshot.manifests import read_manifests

    manifests = read_manifests(manifest) if manifest else ()
    may_be_node = bool(name and name.startswith("node/"))
    snapshot, policy, name = load_inputs(source, policy_flags, name or "")
    namespace, _, node = name.partition("/")
    # A namespace may be called node.
    is_node = may_be_node and (
        any(each.name == node for each in snapshot.nodes)
        or not any(pod.namespace == namespace for pod in snapshot.pods)
    )
    asked = ("drain", node) if is_node else ("run", "--for", name)
    command = command_line(source, policy_flags, *asked, "--execute")
    request = PlanRequest(nodes_to_empty=(node,)) if is_node else PlanRequest(subject=name)
    policy, request = as_a_run_would(source, snapshot, policy, request)
    with progress("Explaining"):
        if is_node:
            found = explain_node(snapshot, policy, request, time_limit, command)
        elif name:
            found = explain_named(snapshot, policy, request, time_limit, command)
        else:
            request = request.for_manifests(manifests)
            found = explain_manifests(snapshot, policy, request, time_limit)
    if output in ("json", "yaml"):
        print_data(found, output)
        return
    from rebalance.report.explanation import explanation_page
    from rebalance.report.views import detail_for, lay_out

    detail = detail_for(output, everything=everything)
    dry_run = asked if is_node else ("plan", "--for", name)
    plan = command_line(source, policy_flags, *dry_run) if name and found.moves else ""
    page = explanation_page(snapshot, found, detail, plan)
    print_text(lay_out(page, output, detail, width_of(sys.stdout)))


def _check_usage(name: str | None, manifest: str | None, source: Source) -> None:
    if (name is None) == (manifest is None):
        raise click.UsageError("give either NS/NAME or -f FILE")
    if name is not None and not (name.count("/") == 1 and all(name.split("/"))):
        raise click.UsageError(f"{name!r} is not namespace/name, such as default/web")
    if manifest:
        check_manifest_source(manifest, source)
