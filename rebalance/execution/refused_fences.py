"""What to go on with where admission refuses every fence: only what lands well unaided."""

import logging

from msgspec.structs import replace

from rebalance.cluster.client.api import Api
from rebalance.cluster.writes import fences
from rebalance.execution.journal import Journal
from rebalance.execution.state.state_store import StateStore
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Plan
from rebalance.policy.schema import Policy
from rebalance.scheduler.candidates import candidate_presets

_SAMPLED = 8


def policy_without_fences(
    api: Api, plan: Plan, snapshot: Snapshot, journal: Journal
) -> Policy | None:
    """The policy to go on under. None if the plan needs no fence, or dry runs accept some."""
    nodes = [move.source for move in plan.moves] + [hold.node for hold in plan.holds or ()]
    if plan.policy.steering == "none" or not nodes:
        return None
    if not (why := fences.refusals(api, nodes[:1]).get(nodes[0])):
        return None
    sample = [node.name for node in snapshot.nodes[:: max(1, len(snapshot.nodes) // _SAMPLED)]]
    if len(fences.refusals(api, sample)) < len(sample):
        return None  # the run steers around the nodes that refuse
    unheld = ", and nothing holds the room" if plan.holds else ""
    message = f"fences are refused, so only moves that need none are made{unheld}: {why}"
    journal.note("unfenced", message, logging.WARNING)
    persisted = StateStore(api, plan.policy.guards).recall()
    candidates = candidate_presets(snapshot, persisted.with_what_is_learned(plan.policy, snapshot))
    return replace(plan.policy, steering="none", scheduler_candidates=candidates)
