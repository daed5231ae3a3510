"""Whether a run that has recorded no end is in progress, or was killed."""

from contextlib import suppress

from msgspec.structs import replace

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.writes.lease import Lease
from rebalance.execution.state.state_store import StateStore
from rebalance.policy.schema import Guards
from rebalance.results.run import LastRun


def judged_by_lease(api: Api, guards: Guards, last: LastRun) -> LastRun:
    """The run still counts as running for a caller that may not read the Lease."""
    if last.outcome != "running":
        return last
    with suppress(Refused):
        if not Lease(api, guards.namespace, guards.name).recent_holder().endswith(last.id):
            now = StateStore(api, guards).recall().last_run or last  # it may have just ended
            return replace(now, outcome="killed") if now == last else now
    return last
