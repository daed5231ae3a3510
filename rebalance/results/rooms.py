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
    """What making room has cost and gained, over the last week or the last 200 records."""

    evictions: int
    jobs_started: int
    evictions_per_job: float | None
    slots: dict[str, int]  # by outcome


def judged(records: Iterable[RoomMade], snapshot: Snapshot) -> tuple[RoomMade, ...]:
    """The recent records, with free slots judged anew. A pod that came and went is not seen."""
    recent = [each for each in records if each.at > snapshot.taken_at - REMEMBERED_SECONDS]
    if all(each.outcome != "free" for each in recent):
        return tuple(recent)
    placement = Placement(snapshot)
    return tuple(_judged(each, placement) if each.outcome == "free" else each for each in recent)


def _judged(slot: RoomMade, placement: Placement) -> RoomMade:
    if (node := placement.index.get(slot.node)) is None:
        return replace(slot, outcome="removed")
    with placement.trial():
        for pod in list(placement.pods_on(node)):
            is_large = requests(pod).get(slot.resource, 0) >= slot.shape.get(slot.resource, 0)
            if pod.leaving:
                placement.remove(pod)
            elif is_large and (pod.scheduled_at or pod.created) >= slot.at:
                return replace(slot, outcome="used", jobs=1)
        return slot if placement.slots(slot.shape)[node] else replace(slot, outcome="refilled")


def refilled_slots(records: Sequence[RoomMade], now: float) -> int:
    """The last day's slots that small pods took, if they outnumber those that large ones used."""
    outcomes = Counter(r.outcome for r in records if r.shape and r.at > now - _BACKOFF_SECONDS)
    return outcomes["refilled"] if outcomes["refilled"] > outcomes["used"] else 0


def totals(records: Sequence[RoomMade]) -> RoomTotals | None:
    if not records:
        return None
    evictions, jobs = sum(each.evictions for each in records), sum(each.jobs for each in records)
    return RoomTotals(
        evictions=evictions,
        jobs_started=jobs,
        evictions_per_job=round(evictions / jobs, 2) if jobs else None,
        slots=dict(Counter(each.outcome for each in records if each.shape)),
    )
