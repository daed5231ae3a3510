"""Turns the flags of `plan`, `run` and `explain` into a request."""

import math

import click

from rebalance.cli.command_lines import Planning
from rebalance.commands.places import Source
from rebalance.plan.request import POLICY_GOALS, Request, ReserveRequest, ServeRequest

_HOLD_SECONDS = 12 * 3600
_LONGEST_HOLD = 30 * 24 * 3600


def request_of(planning: Planning, source: Source) -> Request:
    if planning.manifest is None:
        if planning.hold_for is not None:
            raise click.UsageError("--hold-for goes with -f")
        return ServeRequest(planning.only) if planning.only else POLICY_GOALS
    if planning.only:
        raise click.UsageError("give either --for or -f")
    check_manifest_source(planning.manifest, source)
    seconds = _HOLD_SECONDS if planning.hold_for is None else math.ceil(planning.hold_for)
    if seconds > _LONGEST_HOLD:
        raise click.UsageError("--hold-for is 30 days at most")
    return ReserveRequest.read(planning.manifest, seconds)


def check_manifest_source(manifest: str, source: Source) -> None:
    if manifest == "-" and "-" in source.snapshots:
        raise click.UsageError("only one of the manifest and the snapshot can come from stdin")
    if source.redact:
        raise click.UsageError("-f cannot go with --redact, as a manifest has the real names")
