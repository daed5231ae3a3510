"""The fences that a plan's holds become."""

import math
from collections.abc import Mapping

from rebalance.model.nodes import HOLD, RESERVATION, Fence, name_number
from rebalance.plan.plan import Plan


def holds_after(plan: Plan, before: Mapping[str, Fence], now: float) -> dict[str, Fence]:
    """A plan replaces the policy's holds, or its own manifests' reservation. Other ones stay."""
    owner = name_number(plan.only) if plan.manifests else None
    ours = plan.policy.guards.installation

    def is_replaced(fence: Fence) -> bool:
        if plan.holds is None or fence.is_foreign(ours, now):
            return False
        return fence.owner == owner if plan.manifests else fence.kind == HOLD and not plan.only

    holds = {node: each for node, each in before.items() if not is_replaced(each)}
    for hold in plan.holds or ():
        if hold.node in holds and holds[hold.node].kind == RESERVATION:
            continue
        since = (hold.node in before and before[hold.node].since) or math.floor(now)
        holds[hold.node] = Fence(
            math.ceil(now + plan.hold_seconds),
            RESERVATION if hold.reason == "reserved" else HOLD,
            since if hold.reason == "emptying" else None,
            owner,
            0 if hold.reason == "reserved" else ours,
        )
    return holds
