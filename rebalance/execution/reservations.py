"""What a run does about the room that is reserved for manifests."""

import logging

from rebalance.execution.context import RunContext
from rebalance.model.nodes import name_number
from rebalance.plan.plan import Plan
from rebalance.results.reservations import ReservedRoom, lost_reservations
from rebalance.simulation.reserved_room import reserved_nodes
from rebalance.simulation.simulation import Simulation

log = logging.getLogger(__name__)


def warn_of_lost_reservations(context: RunContext) -> None:
    snapshot = context.cache.snapshot()
    rooms = context.store.recall().reservations if snapshot.reserved() else {}
    for node, why in lost_reservations(snapshot, rooms).items():
        log.warning("the reservation of %s is of no use now: %s", node, why)


def verify_reservation(context: RunContext, plan: Plan) -> dict[str, ReservedRoom]:
    """Finds the reserved room as the run ends. Without it, the fence would mislead, and goes."""
    request = plan.request
    if not request.is_for_later or plan.is_unjudged:
        return {}
    nodes = reserved_nodes(Simulation(context.cache.snapshot(), plan.policy, request))
    if not nodes:
        context.fencing.give_up_reservation(name_number(request.subject))
    return {n: ReservedRoom(subject=request.subject, requests=dict(r)) for n, r in nodes.items()}
