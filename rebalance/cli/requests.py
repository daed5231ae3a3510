"""What `plan`, `run` and `drain` are asked for, as a request and as a command."""

import math
from typing import TYPE_CHECKING

import click

from rebalance.cli.command_lines import command_line
from rebalance.cli.options import Planning, PolicyFlags, Source

if TYPE_CHECKING:
    from rebalance.plan.plan import Plan
    from rebalance.plan.request import PlanRequest

_HOLD_SECONDS = 12 * 3600
_LONGEST_HOLD = 30 * 24 * 3600


def request_of(planning: Planning, source: Source) -> "PlanRequest":
    from rebalance.plan.request import PlanRequest
    from rebalance.snapshot.manifests import read_manifests

    if planning.manifest is None:
        if planning.hold_for is not None:
            raise click.UsageError("--hold-for goes with -f")
        return PlanRequest(subject=planning.only, nodes_to_empty=planning.nodes)
    if planning.only:
        raise click.UsageError("give either --for or -f")
    check_manifest_source(planning.manifest, source)
    seconds = _HOLD_SECONDS if planning.hold_for is None else math.ceil(planning.hold_for)
    if seconds > _LONGEST_HOLD:
        raise click.UsageError("--hold-for is 30 days at most")
    return PlanRequest().for_manifests(read_manifests(planning.manifest, whole=True), seconds)


def check_manifest_source(manifest: str, source: Source) -> None:
    if manifest == "-" and "-" in source.snapshots:
        raise click.UsageError("only one of the manifest and the snapshot can come from stdin")
    if source.redact:
        raise click.UsageError("-f cannot go with --redact, as a manifest holds the real names")


def may_have_options(plan: "Plan") -> bool:
    return not plan.moves and bool(plan.only or plan.drains)


def executing_command(
    plan: "Plan", planning: Planning, source: Source, flags: PolicyFlags, *more: str
) -> str:
    """The command to which each of a plan's options adds its flags."""
    from rebalance.model.values.durations import format_duration

    asked = ["drain", *plan.drains] if plan.drains else ["run", "--for", plan.only]
    if planning.manifest:
        hold = (
            [] if planning.hold_for is None else ["--hold-for", format_duration(planning.hold_for)]
        )
        asked = ["run", "-f", planning.manifest, *hold]
    return command_line(source, flags, *asked, "--execute", *more)
