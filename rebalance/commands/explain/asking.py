"""Tells what `explain` is asked about, and hands that to the file that answers it."""

import dataclasses
from typing import NamedTuple

from rebalance.commands.console import SILENT
from rebalance.commands.explain.manifests import explain_manifests
from rebalance.commands.explain.named import explain_named
from rebalance.commands.explain.nodes import explain_node
from rebalance.commands.inputs import load_inputs
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.planning import Pipeline, Searching
from rebalance.model.snapshot import Snapshot
from rebalance.plan.request import DrainRequest, Request, ReserveRequest, ServeRequest
from rebalance.results.explanation import Explanation


class Explained(NamedTuple):
    snapshot: Snapshot
    request: Request  # for the plan that would fix it
    explanation: Explanation


def explain(
    source: Source, given: PolicySource, asked: str | ReserveRequest, searching: Searching
) -> Explained:
    """A text is node/NAME, or else a namespace/name."""
    inputs = load_inputs(source, given, searching.console)
    snapshot, quiet = inputs.snapshot, dataclasses.replace(searching, console=SILENT)
    pipeline = Pipeline.dry(inputs, quiet)
    with searching.console.progress("Explaining"):
        if isinstance(asked, ReserveRequest):
            return Explained(snapshot, asked, explain_manifests(pipeline, asked))
        subject = inputs.renamed(asked)
        namespace, _, node = subject.partition("/")
        is_node = asked.startswith("node/") and (
            any(each.name == node for each in snapshot.nodes)
            or not any(
                pod.namespace == namespace for pod in snapshot.pods
            )  # one may be called node
        )
        if is_node:
            return Explained(snapshot, DrainRequest((node,)), explain_node(pipeline, node))
        return Explained(snapshot, ServeRequest(subject), explain_named(pipeline, subject))
