"""The fences that a plan's holds become."""

import math
from collections.abc import Mapping

from rebalance.model.nodes import HOLD, RESERVATION, Fence, name_number
from rebalance.plan.plan import Plan


def holds_after(plan: Plan, before: Mapping[str, Fence], now: float) -> dict[str, Fence]:
    """A plan replaces the policy's holds, or its own manifests' reservation. Other ones stay."""
    request, ours = plan.request, plan.policy.guards.installation

    def is_replaced(fence: Fence) -> bool:
        is_ours = not fence.is_foreign(ours, now)
        return plan.holds is not None and is_ours and request.replaces(fence)

    holds = {node: each for node, each in before.items() if not is_replaced(each)}
    for hold in plan.holds or ():
        if hold.node in holds and holds[hold.node].kind == RESERVATION:
            continue
        expires = math.ceil(now + plan.hold_seconds)
        if hold.reason == "reserved":
            holds[hold.node] = Fence(expires, RESERVATION, owner=name_number(request.subject))
        else:
            since = (hold.node in before and before[hold.node].since) or math.floor(now)
            waits_since = since if hold.reason == "emptying" else None
            holds[hold.node] = Fence(expires, HOLD, waits_since, installation=ours)
    return holds
