"""Which move may start next: what each waits for, and which fixes may overtake which."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import WorkloadId
from rebalance.plan.plan import Fix, Move, Plan, Step, by_unit

_RETRY_SECONDS = 2


@dataclass(eq=False)
class Task:
    """A fix, with the moves that are still to be made."""

    fix: Fix
    moves: tuple[Move, ...]
    begun: bool = False
    waits_for: str = "its turn"
    deferred: tuple[float, int] | None = None  # when, and the tracker's transitions by then

    @property
    def step(self) -> Step:
        return Step(self.fix, self.moves)

    @property
    def next_unit(self) -> tuple[Move, ...]:
        return by_unit(self.moves)[0]

    @property
    def reason(self) -> str:
        return self.fix.summary or f"improve {self.fix.goal} for {self.fix.subject}"

    @property
    def namespaces(self) -> set[str]:
        """The namespaces of its victims, and of the pods that it serves."""
        served = (key.partition("/")[0] for key in self.fix.serves)
        return {*served, *(move.namespace for move in self.moves)}

    def revise(self, moves: Iterable[Move]) -> None:
        self.moves = tuple(moves)

    def advance(self) -> None:
        """Drops the moves of the next unit, which have been made."""
        self.begun, self.moves, self.deferred = True, self.moves[len(self.next_unit) :], None

    def defer(self, waits_for: str, now: float, transitions: int) -> None:
        """Spares the task another look until a move has got further, or a little time is up."""
        self.waits_for, self.deferred = waits_for, (now, transitions) if waits_for else None

    def is_deferred(self, now: float, transitions: int) -> bool:
        since, seen = self.deferred or (0, None)
        return seen == transitions and now - since < _RETRY_SECONDS


def tasks_of(plan: Plan, snapshot: Snapshot) -> list[Task]:
    """Each move has its victim's present workload, which a stored plan may only name."""
    victims = {move.pod for move in plan.moves}
    ids = {pod.key: snapshot.workload_id(pod) for pod in snapshot.pods if pod.key in victims}
    return [
        Task(fix, tuple(move.of_workload(ids.get(move.pod, move.workload_id)) for move in moves))
        for fix, moves in plan.steps()
    ]


def workload_wait(in_flight: Sequence[MoveState], move: Move) -> str:
    """A workload has one pod in flight, or what its PDB allows at rest. Empty if there is room."""
    if not move.target:
        return ""  # a finished pod serves nobody
    others = [state for state in in_flight if state.move.target]
    own = [state for state in others if state.move.workload_id == move.workload_id]
    # A later pod of an OrderedReady StatefulSet would wait for this one.
    one_by_one = any(
        not (state.move.pdb and move.pdb)
        or (state.controller and state.controller.in_order)
        or state.move.strategy.replaces_first
        or move.strategy.replaces_first
        for state in own
    )
    if one_by_one or 0 < move.replicas - 1 <= len(own):  # whatever a PDB allows, one pod stays
        return f"an earlier pod of {move.workload}"
    under_pdb = [state.move for state in others if move.pdb and state.move.pdb == move.pdb]
    if under_pdb and len(under_pdb) >= (under_pdb[0].disruptions_allowed or 0):
        return f"PDB {move.pdb}"
    return ""


def settling_wait(moves_made: Sequence[MoveState], moves: Sequence[Move]) -> str:
    """A workload's first replacement settles before it loses another pod. Empty if none has to."""
    for move in moves:
        own = [s for s in moves_made if s.move.workload_id == move.workload_id and not s.unreplaced]
        if move.target and own and not any(state.settled for state in own):
            return f"the replacement of {own[0].victim.key} to settle"
    return ""


def in_turn(tasks: Sequence[Task]) -> Iterator[Task]:
    """The tasks that are independent of all before them, and may therefore overtake those.

    A fix that is begun stands first and is never passed, so a halt leaves at most one half done.
    """
    workloads: set[WorkloadId] = set()
    sources: set[str] = set()
    targets: set[str] = set()
    for task in tasks:
        # Only a fix's own goal goes past one that may need a new plan, and with it the budget.
        if tasks[0].deferred and task.fix.goal != tasks[0].fix.goal:
            return
        if not any(
            move.workload_id in workloads or move.target in sources or move.source in targets
            for move in task.moves
        ):
            yield task
        if task.begun:
            return
        workloads.update(move.workload_id for move in task.moves)
        sources.update(move.source for move in task.moves)
        targets.update(move.target for move in task.moves)
