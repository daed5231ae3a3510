"""What `release` adds for an installation that is being removed."""

import time
from collections.abc import Iterator

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.connection import who_am_i
from rebalance.cluster.writes.lease import Lease
from rebalance.execution.state.state_store import StateStore, local_user
from rebalance.model.blockers import Code
from rebalance.model.errors import RebalanceError
from rebalance.policy.schema import Guards

_REASON = "the installation is being removed"
_STOP_SECONDS = 120


def stopping_runs(api: Api, guards: Guards) -> Iterator[str]:
    """A run must end while it still has its rights, or it could not undo its surges and fences."""
    store, lease = StateStore(api, guards), Lease(api, guards.namespace, guards.name)
    if not store.is_stopped():
        store.stop(who_am_i(api) or local_user(), _REASON)
    holder, end = lease.holder(), time.monotonic() + _STOP_SECONDS
    while lease.is_renewed():
        if time.monotonic() > end:
            raise RebalanceError(f"the run of {holder} was told to stop, and has not ended")
    if holder:
        yield f"The run of {holder} has ended."


def deleting_state(api: Api, guards: Guards) -> Iterator[str]:
    """Runs by hand may share the ConfigMap, so one that pauses runs for another reason stays."""
    store, lease = StateStore(api, guards), Lease(api, guards.namespace, guards.name)
    lease.delete()
    pauses = store.peek()[1]
    ours = [each for each in pauses if each.code == Code.STOPPED and each.message.endswith(_REASON)]
    if others := [each for each in pauses if each not in ours]:
        if ours:
            store.lift_stop()
        yield f"{lease.place} is deleted. {store.place} stays, for its pause: {others[0].message}."
    else:
        store.delete()
        yield f"{lease.place} and {store.place} are deleted."
