"""Loads a command's snapshot, from files or from a cluster."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from rebalance.cli.flags import Flag
from rebalance.commands.console import Console
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.policies import load_policy
from rebalance.commands.preloading import preloading
from rebalance.goals.registry import needs
from rebalance.model.snapshot import IN_CLUSTER, Snapshot
from rebalance.policy.schema import Policy
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.reading import capture_files

if TYPE_CHECKING:
    from rebalance.cluster.client.api import Api
    from rebalance.cluster.reads.reading import Reading

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """If the source asks for redaction, the capture and the policy are under their new names."""

    capture: Capture
    policy: Policy
    api: "Api | None" = None  # none if what runs have stored does not go with the capture
    renamed: Callable[[str], str] = str  # gives the new namespace/name of a subject
    edit: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot  # adds and removes nodes

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.edit(self.capture.snapshot())


def load_inputs(
    source: Source, given: PolicySource, console: Console, *, keep: bool = False
) -> Inputs:
    """With `keep`, the capture can be saved."""
    inputs = read_inputs(source, load_policy(given), console, keep=keep)
    if given.namespaces and not source.redact and (known := inputs.snapshot.namespaces):
        for name in (each for each in given.namespace_names if each not in known):
            log.warning("%s: there is no namespace %s", Flag.NAMESPACE, name)
    return inputs


def read_inputs(source: Source, policy: Policy, console: Console, *, keep: bool = False) -> Inputs:
    api, keep = None if source.snapshots else connect(source), keep or source.redact
    if api:
        capture = read_cluster(api, policy, console, keep=keep, for_report=True).capture()
    else:
        with console.progress("Reading the snapshot"):
            capture = capture_files(source.snapshots, keep=keep)
        _note_context(source, capture.origin.context)
    if source.redact:
        return redacted([capture], policy, console)[0]
    if not source.is_edited:
        return Inputs(capture, policy, api)
    from rebalance.scenarios.editing import edited

    edit = partial(edited, policy=policy, add=source.add_nodes, remove=source.remove_nodes)
    return Inputs(capture, policy, api, edit=edit)


def redacted(captures: Sequence[Capture], policy: Policy, console: Console) -> list[Inputs]:
    """The captures must have been loaded with `keep`. A name is renamed alike in all of them."""
    from rebalance.redaction.policy import rename_policy
    from rebalance.redaction.snapshot import redact

    with console.progress("Redacting"):
        renamed, renaming = redact(captures, os.fsencode(os.getenv("REBALANCE_REDACT_KEY", "")))
    policy = rename_policy(policy, renaming)
    return [Inputs(each, policy, renamed=renaming.subject) for each in renamed]


def connect(source: Source) -> "Api":
    from rebalance.cluster.client import connection

    api = connection.connect(source.kubeconfig, source.context)
    _note_context(source, api.context)
    return api


def _note_context(source: Source, context: str) -> None:
    source.reached.context = "" if context == IN_CLUSTER else context


def read_cluster(
    api: "Api", policy: Policy, console: Console, *, keep: bool = False, for_report: bool = False
) -> "Reading":
    from rebalance.cluster.reads.reading import Reading

    with console.progress(f"Reading the cluster of context {api.context}"), preloading(console):
        return Reading(api, needs(policy), policy.prometheus, keep=keep, for_report=for_report)
