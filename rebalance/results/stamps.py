"""The cluster and time that a row is of, by which the rows of many reports can be joined."""

from typing import TypedDict

from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import timestamp
from rebalance.plan.plan import Record


class Stamped(Record, frozen=True, kw_only=True):
    """The fields are named as in a plan. Each is empty if the snapshot does not tell it."""

    cluster_id: str = ""
    context: str = ""
    snapshot_time: str = ""  # RFC 3339


class Stamp(TypedDict):
    cluster_id: str
    context: str
    snapshot_time: str


def stamp_of(snapshot: Snapshot) -> Stamp:
    origin, time = snapshot.origin, timestamp(snapshot.taken_at) if snapshot.taken_at else ""
    return Stamp(cluster_id=origin.cluster_id, context=origin.context, snapshot_time=time)
