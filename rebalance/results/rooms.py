"""What became of the room that runs have made, and so what each started job has cost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Record

_BACKOFF_SECONDS = 24 * 3600
REMEMBERED_SECONDS = 7 * 24 * 3600

RoomOutcome = Literal["free", "used", "refilled", "removed", "unfinished"]


class RoomMade(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A slot on one node or, without a `shape`, the room for waiting jobs."""

    at: float
    evictions: int
    outcome: RoomOutcome
    node: str = ""
    shape: dict[str, int] = {}
    resource: str = ""
    jobs: int = 0  # that have started in it


class RoomTotals(Record, frozen=True, kw_only=True):
    """Over the last week, or the last 200 rooms."""

    evictions: int
    jobs_started: int
    evictions_per_job: float | None
    slots: dict[str, int]  # by outcome


def judged(rooms: Iterable[RoomMade], snapshot: Snapshot) -> tuple[RoomMade, ...]:
    """The free slots as they are now. A large pod that came and went between runs is not seen."""
    recent = [made for made in rooms if made.at > snapshot.taken_at - REMEMBERED_SECONDS]
    if all(made.outcome != "free" for made in recent):
        return tuple(recent)
    placement = Placement(snapshot)
    return tuple(_judged(made, placement) if made.outcome == "free" else made for made in recent)


def _judged(made: RoomMade, placement: Placement) -> RoomMade:
    if (node := placement.index.get(made.node)) is None:
        return replace(made, outcome="removed")
    with placement.trial():
        for pod in list(placement.pods_on(node)):
            is_large = requests(pod).get(made.resource, 0) >= made.shape[made.resource]
            if pod.terminating:
                placement.remove(pod)
            elif is_large and (pod.scheduled_at or pod.created) >= made.at:
                return replace(made, outcome="used", jobs=1)
        return made if placement.slots(made.shape)[node] else replace(made, outcome="refilled")


def refilled_slots(rooms: Sequence[RoomMade], now: float) -> int:
    """Those of the last day that small pods took, if they outnumber those that large ones used."""
    outcomes = Counter(r.outcome for r in rooms if r.shape and r.at > now - _BACKOFF_SECONDS)
    return outcomes["refilled"] if outcomes["refilled"] > outcomes["used"] else 0


def totals(rooms: Sequence[RoomMade]) -> RoomTotals | None:
    if not rooms:
        return None
    evictions, jobs = sum(made.evictions for made in rooms), sum(made.jobs for made in rooms)
    return RoomTotals(
        evictions=evictions,
        jobs_started=jobs,
        evictions_per_job=round(evictions / jobs, 2) if jobs else None,
        slots=dict(Counter(made.outcome for made in rooms if made.shape)),
    )
