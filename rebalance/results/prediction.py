"""The cluster as a plan expects to leave it."""

import dataclasses

from msgspec.structs import replace

from rebalance.holds.fences import holds_after
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Plan
from rebalance.plan.request import POLICY_GOALS
from rebalance.simulation.replay import carry_out
from rebalance.simulation.simulation import Simulation


def predict(snapshot: Snapshot, plan: Plan) -> Snapshot:
    """The plan must have been made from this snapshot."""
    # Only a fix starts the pods of manifests, so without one they need not be built.
    request = POLICY_GOALS if plan.manifests and not plan.moves else plan.request
    simulation = Simulation(snapshot, plan.policy, request)
    for step in plan.steps():
        carry_out(simulation, step)
    after = simulation.as_snapshot()
    if plan.holds is None:
        return after
    held = holds_after(plan, snapshot.holds, snapshot.taken_at)
    nodes = tuple(replace(node, fence=held.get(node.name)) for node in after.nodes)
    return dataclasses.replace(after, nodes=nodes)
