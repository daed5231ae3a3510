"""What an executing run did, as it saw it happen. Times are epoch seconds."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from rebalance.model.blockers import Blocker, BlockerRecord
from rebalance.plan.plan import Record
from rebalance.results.rooms import RoomTotals

EVICTED = "evicted"
DETACHED, UNDONE = "detached", "undone"  # a surge that was left unfinished, and one taken back


class Eviction(Record, frozen=True, kw_only=True):
    """One attempt to evict a victim, and what became of its replacement."""

    pod: str
    uid: str
    workload: str
    goal: str
    source: str
    target: str  # as predicted just before the eviction
    result: str  # "evicted", "undone", "detached", or the code of the API's refusal
    at: float
    strategy: str = "evict"
    unit: str = ""
    lost_gpu_seconds: int = 0
    checkpoint: str = ""  # empty if the victim is not a job's pod
    replacement: str = ""
    landed_on: str = ""
    missed: bool = False  # it landed outside its landing set, where the checker refuses it
    surprise: bool = False  # it landed outside its landing set, and helps all the same
    seconds_to_schedule: float | None = None
    seconds_to_ready: float | None = None  # both from the eviction, or the start of a surge
    settled: bool = False  # its replacement stayed Ready, with no restart, until the run ended
    not_needed: bool = False  # its workload was scaled down or deleted meanwhile


class Run(Record, frozen=True, kw_only=True):
    id: str
    started: float
    ended: float
    evictions: tuple[Eviction, ...] = ()
    skipped: tuple[Blocker, ...] = ()  # fixes not carried out, and what had changed
    halt: Blocker | None = None  # why it halted for safety
    in_flight: tuple[str, ...] = ()  # victims whose replacement was not Ready when it ended
    health: str = "not checked"  # or "in budget", or "over budget"
    expired_fences: int = 0  # left by an earlier run, and lifted by this one
    fences_left: tuple[str, ...] = ()  # nodes whose fence could not be lifted
    rooms: RoomTotals | None = None  # of recent runs, this one included

    @property
    def evicted(self) -> int:
        return sum(each.result == EVICTED for each in self.evictions)

    @property
    def lost_gpu_seconds(self) -> int:
        return sum(each.lost_gpu_seconds for each in self.evictions if each.result == EVICTED)


class LastRun(Record, frozen=True, kw_only=True):
    """How the last run that held the Lease ended. It outlasts that run's pod and log."""

    id: str
    host: str  # in a CronJob, the name of its pod
    started: float
    ended: float | None = None
    # Only `status` can tell that a run was killed, by its Lease. It is never stored.
    outcome: Literal["running", "killed", "halted", "finished"] = "running"
    halt: BlockerRecord | None = None
    evictions: int = 0  # until it has ended, with any that was about to be sent
    in_flight: tuple[str, ...] = ()
    skipped: int = 0
    fences_left: int = 0


class MoveStatus(NamedTuple):
    """One line of a live display."""

    pod: str
    route: str
    waits_for: str
    seconds: float | None  # none until it has begun


Display = Callable[[Sequence[MoveStatus]], None]
