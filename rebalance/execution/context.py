"""What one run works with, once it holds the Lease."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rebalance.cluster.client.api import Api
from rebalance.execution.cluster_cache import ClusterCache
from rebalance.execution.fencing import Fencing
from rebalance.execution.journal import Journal
from rebalance.execution.state_store import StateStore
from rebalance.execution.waiting import RunWaiter
from rebalance.plan.timing import ready_timeout
from rebalance.policy.schema import Policy


class MoveStatus(NamedTuple):
    """One line of a live display."""

    pod: str
    route: str
    waits_for: str
    seconds: float | None  # none until it has begun


Display = Callable[[Sequence[MoveStatus]], None]


@dataclass(frozen=True)
class RunContext:
    id: str
    started: float
    policy: Policy
    api: Api
    journal: Journal
    store: StateStore
    cache: ClusterCache
    waiter: RunWaiter
    fencing: Fencing
    display: Display | None = None

    def patience(self, seconds: float) -> float:
        """No lesser wait is longer than the one for a replacement."""
        return min(seconds, ready_timeout(self.policy.guards))
