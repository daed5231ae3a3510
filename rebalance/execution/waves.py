"""Which move may go next: what a wave admits, and which fixes may overtake which."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rebalance.execution.move_state import MoveState, replacement_delay
from rebalance.plan.plan import Fix, Move, Step
from rebalance.scheduler.controllers import controller_of
from rebalance.simulation.simulation import Simulation


@dataclass(eq=False)
class Task:
    """A fix, with the moves that are still to be made."""

    fix: Fix
    moves: tuple[Move, ...]
    begun: bool = False

    @property
    def step(self) -> Step:
        return Step(self.fix, self.moves)

    @property
    def namespaces(self) -> set[str]:
        return {move.namespace for move in self.moves}


def admits(wave: Sequence[MoveState], move: Move) -> bool:
    """A workload has one pod in a wave, or what its PDB allowed when the wave first drew on it."""
    if not move.target:
        return True  # a finished pod serves nobody
    if any(state.in_order and state.move.workload == move.workload for state in wave):
        return False  # a later pod's replacement would wait for this one
    others = [state.move for state in wave if state.move.target]
    if any(m.workload == move.workload and not (m.pdb and move.pdb) for m in others):
        return False
    if 0 < move.replicas - 1 <= sum(m.workload == move.workload for m in others):
        return False  # whatever its PDB allows, a workload keeps one pod
    under_pdb = [other for other in others if move.pdb and other.pdb == move.pdb]
    return not under_pdb or len(under_pdb) < (under_pdb[0].disruptions_allowed or 0)


def next_task(tasks: Sequence[Task], wave: Sequence[MoveState]) -> Task | None:
    """The first whose next move may join the wave, if it is independent of those that it passes.

    A fix that is begun stands first and is never passed, so a halt leaves at most one half done.
    """
    workloads: set[str] = set()
    sources: set[str] = set()
    targets: set[str] = set()
    for task in tasks:
        if task.fix.goal != tasks[0].fix.goal:
            break
        entangled = any(
            move.workload in workloads or move.target in sources or move.source in targets
            for move in task.moves
        )
        if not entangled and admits(wave, task.moves[0]):
            return task
        if task.begun:
            break
        workloads.update(move.workload for move in task.moves)
        sources.update(move.source for move in task.moves)
        targets.update(move.target for move in task.moves)
    return None


def expected_seconds(simulation: Simulation, task: Task, size: int, longest_wave: float) -> float:
    """How long a fix may take, if each victim uses all its grace and starts as slowly as before."""
    guards, seconds = simulation.policy.guards, longest_wave
    for move in task.moves:
        if (victim := simulation.pod(move.pod)) and not victim.finished:
            start = (victim.ready_at or 0) - (victim.scheduled_at or victim.created)
            controller = controller_of(simulation.snapshot, victim)
            delay = replacement_delay(victim, controller)
            if controller and controller.in_order:
                delay += controller.in_order.min_ready_seconds
            seconds = max(seconds, delay + min(max(start, 0), guards.ready_timeout))
    waves, left = 0, len(task.moves)
    while left > 0:
        waves, left, size = waves + 1, left - size, min(2 * size, guards.wave_size)
    most_of_one = max(Counter(move.workload for move in task.moves).values())
    return seconds * max(waves, most_of_one)
