"""Verifies a plan's holds. Being PreferNoSchedule, none can make a pod Pending."""

from rebalance.holds.candidates import holdable_nodes, holding_goal, most_held
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.plan.plan import Plan
from rebalance.simulation.reserved_room import reserved_nodes
from rebalance.simulation.simulation import Simulation


def hold_refusal(simulation: Simulation, plan: Plan) -> Blocker | None:
    """Why the plan's holds are not justified, in a simulation that has made its moves."""
    goal, index = holding_goal(simulation), simulation.placement.index
    reserved = reserved_nodes(simulation) if simulation.request.is_for_later else {}
    own = [hold for hold in plan.holds or () if hold.reason != "reserved"]
    if own and (goal is None or len(own) > most_held(goal)):
        return blocker(Code.INVALID_PLAN, "plan", f"the policy does not allow {len(own)} holds")
    nodes = {shape.label: holdable_nodes(goal, shape) for shape in goal.shapes} if goal else {}
    for hold in plan.holds or ():
        if hold.reason == "reserved":
            is_due = hold.node in reserved
        else:
            known = hold.shape in nodes and hold.node in index
            is_due = known and bool(nodes[hold.shape][hold.reason][index[hold.node]])
        if not is_due:
            message = f"the reason for its hold, {hold.reason} for {hold.shape}, is not true"
            return blocker(Code.STALE, hold.node, message)
    return None
