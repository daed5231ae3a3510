"""What the Events of a move say, and where they go. `explain` reads their annotations back."""

from dataclasses import dataclass

from rebalance.cluster.writes.event_queue import EventQueue
from rebalance.cluster.writes.events import Event
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.pods import Owner, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import gpu_time

REBALANCED, REPLACED, MISSED_LANDING = "Rebalanced", "Replaced", "MissedLanding"  # the reasons
EVICT, SUSPEND = "Evict", "Suspend"  # the actions

GOAL, FIX = "rebalance/goal", "rebalance/fix"
SOURCE, TARGET = "rebalance/source", "rebalance/target"
REPLACEMENT, REPLACEMENT_UID = "rebalance/replacement", "rebalance/replacement-uid"
LANDED_ON = "rebalance/landed-on"


def top_controller(snapshot: Snapshot, pod: Pod) -> Owner | None:
    """It climbs past a pod, since a LeaderWorkerSet's workers belong to their leader."""
    top = snapshot.top_owner(pod)
    if top and top.kind == "Pod":
        leader = next((each for each in snapshot.pods if each.uid == top.uid), None)
        return (leader and snapshot.top_owner(leader)) or top
    return top


@dataclass(frozen=True)
class MoveEvents:
    queue: EventQueue
    run: str

    def stopped(self, state: MoveState) -> None:
        """Tells of an eviction or a suspension, which the API server must have accepted."""
        move, victim = state.move, state.victim
        done = "suspended the job of" if state.suspended else "evicted"
        goal = f", for the goal {move.goal}" if move.goal else ""
        note = f"Run {self.run} {done} pod {victim.name} on {move.source}{goal}: {state.reason}."
        facts = {GOAL: move.goal, FIX: state.reason, SOURCE: move.source, TARGET: move.target}
        if move.strategy.replaces_first and state.landed:
            newcomer = state.replacement or state.landed
            note += f" Its replacement is Ready on {newcomer.node}."
            facts |= _landing(newcomer)
        elif move.target:
            note += f" Its replacement is expected on {move.target}."
        if move.checkpoint:
            note += f" The move loses {gpu_time(move.lost_gpu_seconds)} of work."
        action = SUSPEND if state.suspended else EVICT
        self._tell_both(state, Event(action, REBALANCED, note, self.run, annotations=facts))

    def landed(self, state: MoveState) -> None:
        """A surge's landing is told with its eviction, since until then it may be undone."""
        if (pod := state.landed) and not state.move.strategy.replaces_first:
            note = f"Pod {state.victim.name} was replaced by {pod.name} on {pod.node}."
            self._tell_pod(state, Event(EVICT, REPLACED, note, self.run, annotations=_landing(pod)))

    def missed(self, state: MoveState, message: str) -> None:
        self._tell_both(state, Event(EVICT, MISSED_LANDING, message, self.run, warning=True))

    def _tell_both(self, state: MoveState, event: Event) -> None:
        self._tell_pod(state, event)
        if state.top_controller:
            self.queue.put(state.victim.namespace, state.top_controller, event)

    def _tell_pod(self, state: MoveState, event: Event) -> None:
        pod = state.victim
        self.queue.put(pod.namespace, Owner("Pod", pod.name, pod.uid), event)


def _landing(pod: Pod) -> dict[str, str]:
    return {REPLACEMENT: pod.name, REPLACEMENT_UID: pod.uid, LANDED_ON: pod.node}
