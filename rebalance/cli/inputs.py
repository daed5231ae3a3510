"""Loads a command's snapshot, from files or a cluster, as its flags say."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from rebalance.cli.logs import progress
from rebalance.cli.options import ClusterFlags, PolicyFlags, Source
from rebalance.cli.policies import load_policy
from rebalance.cli.preloading import preloading

if TYPE_CHECKING:
    from rebalance.cluster.client.api import Api
    from rebalance.cluster.reads.reading import Reading
    from rebalance.model.snapshot import Snapshot
    from rebalance.plan.request import PlanRequest
    from rebalance.policy.schema import Policy
    from rebalance.redaction.pseudonyms import Renaming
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
        for name in flags.namespace_names:
            if snapshot.namespaces and name not in snapshot.namespaces:
                log.warning("-n: there is no namespace %s", name)
        return Inputs(snapshot, policy, subject)
    (capture,), policy, renaming = redacted([capture], policy)
    return Inputs(capture.snapshot(), policy, renaming.subject(subject))


def as_a_run_would(
    source: Source, snapshot: "Snapshot", policy: "Policy", request: "PlanRequest"
) -> tuple["Policy", "PlanRequest"]:
    """With what earlier runs have stored, unless the cluster is a file or has new names."""
    if source.snapshots or source.redact:
        return policy, request
    from rebalance.execution.recovery import peek_at_state
    from rebalance.execution.state_store import StateStore

    store = StateStore(connect(source.cluster), policy.guards)
    return peek_at_state(store, snapshot, policy).applied_to(snapshot, policy, request)


def redacted(
    captures: Sequence["Capture"], policy: "Policy"
) -> tuple[list["Capture"], "Policy", "Renaming"]:
    """The captures must have been loaded with `keep`."""

    from rebalance.redaction.policy import rename_policy
    from rebalance.redaction.snapshot import redact

    with progress("Redacting"):
        renamed, renaming = redact(captures, os.fsencode(os.getenv("REBALANCE_REDACT_KEY", "")))
    return renamed, rename_policy(policy, renaming), renaming


def refuse_to_replace(out: Path, source: Source, flags: PolicyFlags) -> None:
    for read in (*source.snapshots, flags.policy, source.cluster.kubeconfig):
        if read and read != "-" and out.resolve() == Path(read).resolve():
            raise click.UsageError(f"--out would replace the input {read}")


def connect(cluster: ClusterFlags) -> "Api":
    from rebalance.cluster.client import connection

    return connection.connect(cluster.kubeconfig, cluster.context)


def load_capture(source: Source, policy: "Policy", *, keep: bool = False) -> "Capture":
    """With `keep`, it can be saved."""
    if not source.snapshots:
        return read_cluster(connect(source.cluster), policy, keep=keep).capture()
    if source.cluster != ClusterFlags():
        raise click.UsageError("--snapshot cannot go with --kubeconfig or --context")
    with progress("Reading the snapshot"):
        from rebalance.snapshot.reading import capture_files

        return capture_files(source.snapshots, keep=keep)


def read_cluster(api: "Api", policy: "Policy", *, keep: bool = False) -> "Reading":
    from rebalance.cluster.reads.reading import Reading
    from rebalance.goals.registry import needs

    with progress(f"Reading the cluster of context {api.context}"), preloading():
        return Reading(api, needs(policy), policy.prometheus, keep=keep)
