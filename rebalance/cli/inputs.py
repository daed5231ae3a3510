"""Loads a command's policy and snapshot as its flags say."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from rebalance.cli.logs import progress
from rebalance.cli.options import ClusterFlags, PolicyFlags, Source
from rebalance.model.errors import InputError

if TYPE_CHECKING:
    from rebalance.cluster.api import Api
    from rebalance.model.renaming import Renaming
    from rebalance.model.snapshot import Snapshot
    from rebalance.policy.schema import Policy
    from rebalance.snapshot.capture import Capture

log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    """With --redact, all three are under their new names."""

    snapshot: "Snapshot"
    policy: "Policy"
    subject: str  # the namespace/name that the user asked about, if any


def load_inputs(source: Source, flags: PolicyFlags, subject: str = "") -> Inputs:
    policy = load_policy(flags)
    capture = load_capture(source, policy, keep=source.redact)
    if not source.redact:
        snapshot = capture.snapshot()
        for name in _namespaces(flags):
            if snapshot.namespaces and name not in snapshot.namespaces:
                log.warning("-n: there is no namespace %s", name)
        return Inputs(snapshot, policy, subject)
    (capture,), policy, renaming = redacted([capture], policy)
    return Inputs(capture.snapshot(), policy, renaming.subject(subject))


def redacted(
    captures: Sequence["Capture"], policy: "Policy"
) -> tuple[list["Capture"], "Policy", "Renaming"]:
    """The captures must have been loaded with `keep`."""
    from msgspec.structs import replace

    from rebalance.policy.renaming import rename_policy
    from rebalance.policy.schema import Guards, Prometheus
    from rebalance.snapshot.redaction import redact

    with progress("Redacting"):
        renamed, renaming = redact(captures, os.fsencode(os.getenv("REBALANCE_REDACT_KEY", "")))
    # A plan prints its policy, and these parts, which planning never reads, hold names too.
    usual = Guards()
    policy = replace(
        rename_policy(policy, renaming),
        guards=replace(policy.guards, namespace=usual.namespace, name=usual.name, health=()),
        prometheus=Prometheus(url=policy.prometheus.url and "https://redacted.invalid"),
    )
    goals = {
        name: settings | {"query": "redacted"} if settings.get("query") else settings
        for name, settings in policy.goals.items()
    }
    return renamed, replace(policy, goals=goals), renaming


def load_policy(flags: PolicyFlags, default: "Policy | None" = None) -> "Policy":
    from rebalance.goals.registry import check_goals
    from rebalance.policy import reading

    if default and not flags.policy:
        return _overridden(default, flags)
    loaded = reading.load_policy(flags.policy)
    with loaded.locating():
        check_goals(loaded.policy)
    for notice in loaded.notices:
        log.warning("%s", notice)
    return _overridden(loaded.policy, flags)


def _overridden(policy: "Policy", flags: PolicyFlags) -> "Policy":
    """A budget given as a flag replaces the policy's. -n and -l can only narrow its selection."""
    from msgspec.structs import replace

    from rebalance.model.selector_syntax import parse_selector
    from rebalance.policy.schema import Select
    from rebalance.policy.values import Duration
    from rebalance.protection.selection import narrowed

    # An unset shell variable must not widen a run to the whole cluster.
    namespaces = _namespaces(flags)
    if not all(namespaces):
        raise InputError("-n: a namespace's name is empty")
    try:
        if flags.selector is not None and not parse_selector(flags.selector).requirements:
            raise ValueError("the selector is empty")
    except ValueError as error:
        raise InputError(f"-l: {error}") from error
    budgets = {
        "total": flags.max_evictions,
        "per_node": flags.max_per_node,
        "per_namespace": flags.max_per_namespace,
    }
    given = {name: most for name, most in budgets.items() if most is not None}
    policy = replace(policy, budgets=replace(policy.budgets, **given))
    if flags.ready_timeout is not None:
        guards = replace(policy.guards, ready_timeout=Duration(flags.ready_timeout))
        policy = replace(policy, guards=guards)
    return narrowed(policy, Select(namespaces=tuple(namespaces), labels=flags.selector or ""))


def _namespaces(flags: PolicyFlags) -> list[str]:
    return [name.strip() for given in flags.namespaces for name in given.split(",")]


def refuse_to_replace(out: Path, source: Source, flags: PolicyFlags) -> None:
    for read in (*source.snapshots, flags.policy, source.cluster.kubeconfig):
        if read and read != "-" and out.resolve() == Path(read).resolve():
            raise click.UsageError(f"--out would replace the input {read}")


def connect(cluster: ClusterFlags) -> "Api":
    from rebalance.cluster import connection

    return connection.connect(cluster.kubeconfig, cluster.context)


def load_capture(source: Source, policy: "Policy", *, keep: bool = False) -> "Capture":
    """With `keep`, it can be saved."""
    if not source.snapshots:
        return _capture_cluster(source.cluster, policy, keep)
    if source.cluster != ClusterFlags():
        raise click.UsageError("--snapshot cannot go with --kubeconfig or --context")
    with progress("Reading the snapshot"):
        from rebalance.snapshot.reading import capture_files

        return capture_files(source.snapshots, keep=keep)


def _capture_cluster(cluster: ClusterFlags, policy: "Policy", keep: bool) -> "Capture":
    from rebalance.cluster.reading import Reading
    from rebalance.goals.registry import needs
    from rebalance.snapshot.capture import Capture

    api = connect(cluster)
    with progress(f"Reading the cluster of context {api.context}"):
        reading = Reading(api, needs(policy), policy.prometheus, keep=keep)
    return Capture(reading.builder, reading.origin, time.time())
