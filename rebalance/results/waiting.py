"""Everything that has not started, with one row for each workload and verdict."""

from collections.abc import Iterator

from msgspec.structs import replace

from rebalance.demand.room_verdicts import VerdictCode, WaitVerdict
from rebalance.demand.verdicts import creation_verdict, verdict
from rebalance.plan.plan import Record
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.waiting_verdicts import Judged

_STARTING_SECONDS = 120  # a bound pod is not listed before this


class Waiting(Record, frozen=True):
    subject: str  # namespace/name of a pod, a workload or a queued job
    pods: int
    verdict: str
    message: str
    remedy: str
    idle_gpus: int = 0  # held by the members of its gang that have started


def waiting_rows(simulation: Simulation, judged: list[Judged]) -> tuple[Waiting, ...]:
    """The rows that leave GPUs idle come first, and those that fit come last."""
    rows: dict[Waiting, int] = {}
    waiters = (_row(j.subject, j.waiter.size, j.verdict, j.idle_gpus) for j in judged)
    queued = {each.waiter.demand.subject for each in judged if each.waiter.workload}
    for row in (*waiters, *_with_no_waiter(simulation, queued)):
        alike = replace(row, pods=0)
        rows[alike] = rows.get(alike, 0) + row.pods
    ordered = sorted(rows, key=lambda row: (row.verdict == VerdictCode.FITS, -row.idle_gpus))
    return tuple(replace(row, pods=rows[row]) for row in ordered)


def _with_no_waiter(simulation: Simulation, queued: set[str]) -> Iterator[Waiting]:
    """The pods that have a node and do not start, and those that were never created."""
    snapshot = simulation.snapshot
    for pod in snapshot.pods:
        if pod.phase == "Pending" and pod.node and not pod.terminating:
            waited = snapshot.taken_at - (pod.scheduled_at or pod.created)
            if waited > _STARTING_SECONDS:
                yield _row(snapshot.workload_key(pod), 1, verdict(simulation.scheduler, pod))
    for workload in () if snapshot.partial else snapshot.workloads.values():
        if workload.key not in queued and (
            found := creation_verdict(simulation.placement, workload)
        ):
            yield _row(*found)


def _row(subject: str, pods: int, found: WaitVerdict, idle_gpus: int = 0) -> Waiting:
    return Waiting(subject, pods, str(found.code), found.message, found.remedy, idle_gpus)
