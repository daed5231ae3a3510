"""Events, so that `kubectl describe pod` tells a workload's owner why a pod was evicted."""

import logging
import time

from rebalance.cluster.api import Api
from rebalance.cluster.lease import micro_time
from rebalance.model.errors import ClusterError
from rebalance.model.pods import Pod

log = logging.getLogger(__name__)

_NOTE_BYTES = 1024
_LONGEST_PREFIX = 200  # of the name, which with its suffix must stay within 253


def record_event(
    api: Api, pod: Pod, reason: str, note: str, run_id: str, *, warning: bool = False
) -> bool:
    """Returns whether it was stored. An Event is a courtesy: its failure never ends a run."""
    name = f"{pod.name[:_LONGEST_PREFIX].rstrip('.-')}.{time.time_ns():x}"
    subject = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    event = {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"namespace": pod.namespace, "name": name},
        "eventTime": micro_time(),
        "type": "Warning" if warning else "Normal",
        "action": "Evict",
        "reason": reason,
        "note": note.encode()[:_NOTE_BYTES].decode(errors="ignore"),
        "regarding": {"apiVersion": "v1", "kind": "Pod", **subject},
        "reportingController": "rebalance",
        "reportingInstance": run_id,
    }
    path = f"/apis/events.k8s.io/v1/namespaces/{pod.namespace}/events"
    try:
        api.request("POST", path, event, allow=(409,), patience=1, timeout=5)
    except ClusterError as error:
        log.warning("no Event was recorded for %s: %s", pod.key, error)
        return False
    return True
