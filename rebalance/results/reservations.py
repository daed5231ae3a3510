"""Whether the nodes that are reserved for manifests still have the room."""

from collections.abc import Mapping

from rebalance.model.nodes import name_number
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Record


class ReservedRoom(Record, frozen=True, kw_only=True):
    """Whom a node is reserved for, and how much they need, which a fence has no space to say."""

    subject: str  # the manifests' namespace/name
    requests: dict[str, int]  # of all their pods that the node is for


def lost_reservations(snapshot: Snapshot, rooms: Mapping[str, ReservedRoom]) -> dict[str, str]:
    """By node, why its reservation is of no use now. The room may yet come back."""
    if not (nodes := snapshot.reserved()):
        return {}
    placement, lost = Placement(snapshot), {}
    for node in nodes:
        position, kept = placement.index[node], rooms.get(node)
        if kept and name_number(kept.subject) != snapshot.holds[node].owner:
            kept = None
        if not placement.in_service[position]:
            lost[node] = "it is cordoned or not Ready"
        elif kept and not placement.slots(kept.requests, after_run=True)[position]:
            lost[node] = f"it no longer has the room that was made for {kept.subject}"
    return lost
