"""The fences that a plan's holds become."""

import math
from collections.abc import Mapping

from rebalance.model.nodes import HOLD, RESERVATION, Fence
from rebalance.plan.plan import Plan


def holds_after(plan: Plan, before: Mapping[str, Fence], now: float) -> dict[str, Fence]:
    """A plan for the policy's goals replaces the policy's holds. Reservations stay."""
    replaces = plan.holds is not None and not plan.only
    holds = {node: each for node, each in before.items() if not (replaces and each.kind == HOLD)}
    for hold in plan.holds or ():
        since = (hold.node in before and before[hold.node].since) or math.floor(now)
        holds[hold.node] = Fence(
            math.ceil(now + plan.hold_seconds),
            RESERVATION if hold.reason == "reserved" else HOLD,
            since if hold.reason == "emptying" else None,
        )
    return holds
