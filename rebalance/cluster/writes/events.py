"""Events, so that `kubectl describe` tells a workload's owner what was done to it, and why."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rebalance.cluster.client.api import Api
from rebalance.cluster.writes.lease import micro_time
from rebalance.model.errors import ClusterError

log = logging.getLogger(__name__)

REPORTING_CONTROLLER = "rebalance"

_NOTE_BYTES = 1024
_LONGEST_PREFIX = 200  # of the name, which with its suffix must stay within 253


class Regarding(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


@dataclass(frozen=True)
class Event:
    action: str
    reason: str
    note: str
    run: str
    warning: bool = False
    annotations: Mapping[str, str] = field(default_factory=dict)
    time: str = field(default_factory=micro_time)  # when it happened, however late it is sent


def record_event(api: Api, on: Regarding, event: Event) -> bool:
    """Returns whether the Event was stored. It is a courtesy: its failure never ends a run."""
    name = f"{on.name[:_LONGEST_PREFIX].rstrip('.-')}.{time.time_ns():x}"
    subject = {"namespace": on.namespace, "name": on.name, "uid": on.uid}
    annotations = {key: _shortened(text) for key, text in event.annotations.items() if text}
    body = {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"namespace": on.namespace, "name": name, "annotations": annotations},
        "eventTime": event.time,
        "type": "Warning" if event.warning else "Normal",
        "action": event.action,
        "reason": event.reason,
        "note": _shortened(event.note),
        "regarding": {"apiVersion": on.api_version, "kind": on.kind, **subject},
        "reportingController": REPORTING_CONTROLLER,
        "reportingInstance": event.run,
    }
    path = f"/apis/events.k8s.io/v1/namespaces/{on.namespace}/events"
    try:
        api.request("POST", path, body, allow=(409,), patience=1, timeout=5)
    except ClusterError as error:
        log.warning("no Event was recorded for %s: %s", f"{on.namespace}/{on.name}", error)
        return False
    return True


def _shortened(text: str) -> str:
    return text.encode()[:_NOTE_BYTES].decode(errors="ignore")  # drops a cut character
