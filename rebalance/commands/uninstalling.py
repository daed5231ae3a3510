"""What `release` adds for an installation that is being removed."""

import os
import time
from collections.abc import Iterator

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.connection import who_am_i
from rebalance.cluster.client.replies import Object
from rebalance.cluster.reads.reading import OWN_POD_VARIABLE
from rebalance.cluster.writes.lease import Lease
from rebalance.cluster.writes.updating import OUR_LABELS
from rebalance.execution.state.state_store import StateStore, local_user
from rebalance.model.blockers import Code
from rebalance.model.errors import RebalanceError
from rebalance.model.values.selectors import Selector
from rebalance.policy.schema import Guards

_REASON = "the installation is being removed"
_STOP_SECONDS = 240  # Helm gives a hook five minutes
_POLL_SECONDS = 1


def stopping_runs(api: Api, guards: Guards) -> Iterator[str]:
    """A run must end while it still has its rights, or it could not undo its surges and fences."""
    store, lease = StateStore(api, guards), Lease(api, guards.namespace, guards.name)
    if not store.is_stopped():
        store.stop(who_am_i(api) or local_user(), _REASON)
    holder, end = lease.holder(), time.monotonic() + _STOP_SECONDS
    while busy := _running_beside_us(api) or (lease.is_renewed() and lease.holder()):
        if time.monotonic() > end:
            raise RebalanceError(f"the run of {busy} was told to stop, and has not ended")
        time.sleep(_POLL_SECONDS)
    if holder:
        yield f"The run of {holder} has ended."


def _running_beside_us(api: Api) -> str:
    """In the chart's hook, the name of a pod of its CronJob. One that plans has no Lease yet."""
    if not (uid := os.environ.get(OWN_POD_VARIABLE)):
        return ""
    pods = api.get("/api/v1/pods", {"labelSelector": str(Selector.of(OUR_LABELS))})["items"]
    ours = [_chart_of(pod) for pod in pods if pod["metadata"]["uid"] == uid]
    for pod in pods:
        metadata, is_running = pod["metadata"], pod["status"]["phase"] == "Running"
        is_run = metadata["labels"].get("app.kubernetes.io/component") == "run"
        if is_run and is_running and metadata["uid"] != uid and _chart_of(pod) in ours:
            return str(metadata["name"])
    return ""


def _chart_of(pod: Object) -> tuple[str, str | None]:
    return pod["metadata"]["namespace"], pod["metadata"]["labels"].get("app.kubernetes.io/instance")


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
