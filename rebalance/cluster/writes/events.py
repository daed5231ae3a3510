"""Events, so that `kubectl describe pod` tells a workload's owner why a pod was evicted."""

import logging
import time
from typing import NamedTuple

from rebalance.cluster.client.api import Api
from rebalance.cluster.writes.lease import micro_time
from rebalance.model.errors import ClusterError
from rebalance.model.pods import Pod

log = logging.getLogger(__name__)

_NOTE_BYTES = 1024
_LONGEST_PREFIX = 200  # of the name, which with its suffix must stay within 253


class Regarding(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


def record_event(
    api: Api, pod: Pod, reason: str, note: str, run_id: str, *, warning: bool = False
) -> bool:
    regarding = Regarding("v1", "Pod", pod.namespace, pod.name, pod.uid)
    return record_event_on(api, regarding, "Evict", reason, note, run_id, warning=warning)


def record_event_on(
    api: Api, on: Regarding, action: str, reason: str, note: str, run_id: str, *, warning: bool
) -> bool:
    """Returns whether the Event was stored. It is a courtesy: its failure never ends a run."""
    name = f"{on.name[:_LONGEST_PREFIX].rstrip('.-')}.{time.time_ns():x}"
    subject = {"namespace": on.namespace, "name": on.name, "uid": on.uid}
    event = {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"namespace": on.namespace, "name": name},
        "eventTime": micro_time(),
        "type": "Warning" if warning else "Normal",
        "action": action,
        "reason": reason,
        "note": note.encode()[:_NOTE_BYTES].decode(errors="ignore"),  # drops a cut character
        "regarding": {"apiVersion": on.api_version, "kind": on.kind, **subject},
        "reportingController": "rebalance",
        "reportingInstance": run_id,
    }
    path = f"/apis/events.k8s.io/v1/namespaces/{on.namespace}/events"
    try:
        api.request("POST", path, event, allow=(409,), patience=1, timeout=5)
    except ClusterError as error:
        log.warning("no Event was recorded for %s: %s", f"{on.namespace}/{on.name}", error)
        return False
    return True
