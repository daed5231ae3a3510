"""Loads a command's policy and snapshot as its flags say."""

import logging
import time
from typing import TYPE_CHECKING

import click

from rebalance.cli.logs import progress
from rebalance.cli.options import ClusterFlags, PolicyFlags, Source
from rebalance.model.errors import InputError

if TYPE_CHECKING:
    from rebalance.cluster.api import Api
    from rebalance.model.snapshot import Snapshot
    from rebalance.policy.schema import Policy
    from rebalance.snapshot.capture import Capture

log = logging.getLogger(__name__)


def load_inputs(source: Source, flags: PolicyFlags) -> tuple["Snapshot", "Policy"]:
    policy = load_policy(flags)
    return load_snapshot(source, policy), policy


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
    namespaces = [name.strip() for given in flags.namespaces for name in given.split(",")]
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


def connect(cluster: ClusterFlags) -> "Api":
    from rebalance.cluster import connection

    return connection.connect(cluster.kubeconfig, cluster.context)


def load_snapshot(source: Source, policy: "Policy") -> "Snapshot":
    return load_capture(source, policy).snapshot()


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
