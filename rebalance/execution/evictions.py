"""Sends a run's evictions, with their journal lines and Events."""

from rebalance.cluster import access
from rebalance.cluster.events import record_event
from rebalance.cluster.eviction import EvictionAnswer, Evictor, Outcome
from rebalance.execution.context import RunContext
from rebalance.execution.move_state import MoveState
from rebalance.execution.tasks import Task
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError

PDB_OUTCOMES = (Outcome.BLOCKED_BY_PDB, Outcome.PDB_NOT_READY)


class Evictions:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._evictor = Evictor(context.api)

    def announce(self, action: str, task: Task, state: MoveState) -> None:
        """`action` is evict or detach. It is on disk before the request is sent."""
        move, victim = state.move, state.victim
        route = f"{move.source} to {move.target}" if move.target else f"finished on {move.source}"
        self._context.journal.write(
            action,
            f"{action}ing {victim.key} ({route}): {_reason(task)}",
            pod=victim.key,
            uid=victim.uid,
            workload=move.workload,
            goal=task.fix.goal,
            reason=_reason(task),
            source=move.source,
            target=move.target,
            landingSet=move.landing_set,
            fences=move.fences,
        )

    def send(self, task: Task, state: MoveState) -> EvictionAnswer:
        marks = {"rebalance/run": self._context.id, "rebalance/goal": task.fix.goal}
        return self._evictor.evict(state.victim, marks)

    def record_event(self, task: Task, state: MoveState) -> None:
        context, target = self._context, state.move.target
        expected = f" Its replacement is expected on {target}." if target else ""
        if state.move.surges and state.landed:
            expected = f" Its replacement is Ready on {state.landed.node}."
        note = f"Run {context.id}, for the goal {task.fix.goal}: {_reason(task)}.{expected}"
        record_event(context.api, state.victim, "Rebalanced", note, context.id)

    def refusal(self, state: MoveState, answer: EvictionAnswer) -> Blocker:
        """A refusal that is about this pod costs its fix. One that is about us ends the run."""
        victim = state.victim
        if answer.outcome is Outcome.POD_GONE:
            return blocker(Code.STALE, victim.key, "the pod is gone")
        if answer.outcome in (Outcome.UNAVAILABLE, Outcome.UNKNOWN) or (
            answer.outcome is Outcome.FORBIDDEN
            and access.missing(self._context.api, access.to_evict(victim.namespace))
        ):
            raise ClusterError(f"cannot evict {victim.key}: {answer.message}")
        code = Code.PDB_EXHAUSTED if answer.outcome in PDB_OUTCOMES else Code.EVICTION_REFUSED
        return blocker(code, victim.key, f"its eviction was refused: {answer.message}")


def _reason(task: Task) -> str:
    return task.fix.summary or f"improve {task.fix.goal} for {task.fix.subject}"
