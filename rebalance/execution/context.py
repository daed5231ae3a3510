"""What one run works with, once it holds the Lease."""

from dataclasses import dataclass

from rebalance.cluster.client.api import Api
from rebalance.execution.clock import Clock
from rebalance.execution.fencing import Fencing
from rebalance.execution.journal import Journal
from rebalance.execution.move_events import MoveEvents
from rebalance.execution.state.state_store import StateStore
from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.execution.waiting import Waits
from rebalance.plan.timing import ready_timeout
from rebalance.policy.schema import Policy
from rebalance.results.run import Display


@dataclass(frozen=True)
class RunContext:
    id: str
    started: float
    policy: Policy
    left_today: float  # evictions of the day's budget, as the run began
    api: Api
    clock: Clock
    journal: Journal
    store: StateStore
    cache: ClusterCache
    waiting: Waits
    fencing: Fencing
    events: MoveEvents
    display: Display | None = None

    def patience(self, seconds: float) -> float:
        """Caps a minor wait at the time that a replacement is given."""
        return min(seconds, ready_timeout(self.policy.guards))
