"""What a change of a victim's controller or job means for its move."""

from dataclasses import replace

from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Code, blocker
from rebalance.model.workloads import Workload
from rebalance.plan.strategy import Strategy


def with_owner(state: MoveState, old: Workload, new: Workload | None) -> MoveState:
    """Takes in a change of any workload, which is None once it is gone."""
    controller = state.controller
    is_controller = controller is not None and controller.uid == old.uid
    is_job = state.job is not None and state.job.uid == old.uid
    if not (is_controller or is_job):
        return state
    if new is None or new.uid != old.uid or new.terminating:
        # A LeaderWorkerSet and a RayJob delete the controllers below them, and make them again.
        is_remade = state.move.is_of_gang and old.owner is not None and not is_job
        return state if is_remade else replace(state, scaled_down=True)
    if how := _premature_end(state, old, new):
        message = f"{new.kind} {new.key} {how} when {state.victim.name} was stopped"
        ended = blocker(Code.JOB_ENDED, new.key, f"{message}, and should have restarted")
        return replace(state, fault=state.fault or ended)
    is_ours = state.suspended and state.move.strategy is Strategy.SUSPEND
    is_suspended = new.suspended and not (old.suspended or is_ours)
    # A Job that counts its completions replaces the victim, whichever other pod has succeeded.
    is_over = new.ended or (_has_progressed(old, new) and not _counts_completions(new))
    wants_fewer = new.replicas < old.replicas or is_suspended or is_over
    return replace(state, scaled_down=True) if wants_fewer else state


def _premature_end(state: MoveState, old: Workload, new: Workload) -> str:
    """How the job has ended before the replacement could run; empty if it has not."""
    if state.landed or not state.move.checkpoint or state.victim.finished:
        return ""
    if new.ended == "failed" and not old.ended:
        return "failed"
    is_complete = _has_progressed(old, new) or (new.ended and not old.ended)
    # In a parallel Job, the pod that has succeeded may be another, until the whole Job is complete.
    is_victims = state.job or state.exited_cleanly or (new.ended and _counts_completions(new))
    return "took a clean exit for success" if is_complete and is_victims else ""


def _has_progressed(old: Workload, new: Workload) -> bool:
    return bool(old.job and new.job and new.job.succeeded > old.job.succeeded)


def _counts_completions(workload: Workload) -> bool:
    return workload.job is not None and workload.job.completions is not None
