"""`stop`: ends a run from outside it."""

import time
from typing import NamedTuple

from rebalance.cluster.api import Api
from rebalance.cluster.connection import who_am_i
from rebalance.cluster.lease import Lease
from rebalance.execution.state_store import StateStore, local_user
from rebalance.policy.schema import Guards

_POLL_SECONDS = 0.2


class Stopped(NamedTuple):
    holder: str  # of the Lease when the switch was set; empty if no run was in progress
    ended: bool
    in_flight: tuple[str, ...]


def stop_runs(api: Api, guards: Guards, reason: str, wait: float) -> Stopped:
    """Sets the switch, which holds at once, and then waits for the run in progress to end."""
    memory, lease = StateStore(api, guards), Lease(api, guards.namespace, guards.name)
    holder = lease.holder()
    memory.stop(who_am_i(api) or local_user(), reason)
    holder = lease.holder() or holder
    end = time.monotonic() + wait
    while (running := lease.holder()) and time.monotonic() < end:
        time.sleep(_POLL_SECONDS)
    return Stopped(holder, not running, memory.recall().in_flight if holder else ())
