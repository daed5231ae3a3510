"""Reads back the Events that runs have left on the pods of one name."""

import re
from datetime import datetime

from msgspec import field

from rebalance.cluster.client.api import Api
from rebalance.cluster.writes.events import REPORTING_CONTROLLER
from rebalance.snapshot.wire.base import Metadata, Wire

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")


class _Involved(Wire):
    uid: str = ""


class PodEvent(Wire):
    metadata: Metadata = field(default_factory=Metadata)
    involved_object: _Involved = field(default_factory=_Involved)
    action: str = ""
    reason: str = ""
    message: str = ""
    event_time: datetime | None = None
    reporting_instance: str = ""


class _EventList(Wire):
    items: list[PodEvent] | None = None


def pod_events(api: Api, namespace: str, name: str) -> list[PodEvent]:
    """It asks the core API, as kubectl does, so the role `view` is enough. Raises ClusterError."""
    if not (_NAME.fullmatch(namespace) and _NAME.fullmatch(name)):
        return []  # no pod has such a name, and it could change the meaning of the request
    pod = f"involvedObject.kind=Pod,involvedObject.name={name}"
    query = {"fieldSelector": f"{pod},reportingComponent={REPORTING_CONTROLLER}"}
    path = f"/api/v1/namespaces/{namespace}/events"
    reply = api.request("GET", path, query=query, patience=1, timeout=10)
    return reply.decode(_EventList).items or []
