"""Tells what `explain` is asked about, and hands that to the file that answers it."""

import dataclasses
from typing import NamedTuple

from rebalance.commands.console import SILENT
from rebalance.commands.explain.evicted import explain_gone, with_evictions
from rebalance.commands.explain.manifests import explain_manifests
from rebalance.commands.explain.named import explain_named
from rebalance.commands.explain.nodes import explain_node
from rebalance.commands.inputs import load_inputs
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.planning import Pipeline, Searching
from rebalance.explanation.blockers import UnknownSubject
from rebalance.model.snapshot import Snapshot
from rebalance.plan.request import DrainRequest, Request, ReserveRequest, ServeRequest
from rebalance.policy.schema import Policy
from rebalance.results.explanation import Explanation


class Explained(NamedTuple):
    snapshot: Snapshot
    policy: Policy
    request: Request  # for the plan that would fix it
    explanation: Explanation


def explain(
    source: Source, given: PolicySource, asked: str | ReserveRequest, searching: Searching
) -> Explained:
    """Explains manifests, or a text that is node/NAME or else a namespace/name."""
    inputs = load_inputs(source, given, searching.console)
    pipeline = Pipeline.dry(inputs, dataclasses.replace(searching, console=SILENT))
    snapshot, policy = inputs.snapshot, pipeline.policy
    with searching.console.progress("Explaining"):
        if isinstance(asked, ReserveRequest):
            return Explained(snapshot, policy, asked, explain_manifests(pipeline, asked))
        subject = inputs.renamed(asked)
        namespace, _, node = subject.partition("/")
        is_known = any(each.name == node for each in snapshot.nodes)
        is_namespace = any(pod.namespace == namespace for pod in snapshot.pods)  # called "node"
        if asked.startswith("node/") and (is_known or not is_namespace):
            return Explained(snapshot, policy, DrainRequest((node,)), explain_node(pipeline, node))
        try:
            found = with_evictions(inputs, explain_named(pipeline, subject))
        except UnknownSubject as unknown:
            found = explain_gone(inputs, source, subject, unknown)
        return Explained(snapshot, policy, ServeRequest(subject), found)
