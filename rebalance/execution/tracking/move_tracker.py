"""The moves of one run, and which of them each watched change belongs to."""

from dataclasses import replace

from rebalance.execution.clock import Clock
from rebalance.execution.tracking import move_state
from rebalance.execution.tracking.move_state import MoveState, Phase
from rebalance.execution.tracking.owner_changes import with_owner
from rebalance.model.pods import Pod
from rebalance.model.workloads import Workload
from rebalance.results.run import Eviction


class MoveTracker:
    """A move goes by its victim's UID. It is followed until it is retired.

    Its replacement is watched for faults until the run ends.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.replacements: dict[str, str] = {}  # the victim's UID, by its replacement's
        self.transitions = 0  # how often a move has changed its phase
        self._states: dict[str, MoveState] = {}
        self._followed: dict[str, set[str]] = {}  # with the unclaimed pods made since each began
        self._unfollowed: list[Eviction] = []  # refused attempts, and what `note` was given

    def __getitem__(self, uid: str) -> MoveState:
        return self._states[uid]

    @property
    def all(self) -> list[MoveState]:
        return list(self._states.values())

    @property
    def followed(self) -> list[MoveState]:
        return [self._states[uid] for uid in self._followed]

    @property
    def in_flight(self) -> list[MoveState]:
        """The moves whose replacement is not Ready, or whose victim is not gone."""
        return [each for each in self.followed if each.phase not in (Phase.SETTLING, Phase.DONE)]

    @property
    def away(self) -> list[MoveState]:
        """The moves whose replacement comes late, and has yet to be scheduled."""
        return [each for each in self.followed if each.awaited and not each.placed]

    @property
    def has_acted(self) -> bool:
        """Whether this run has begun a move, or has finished one of an earlier run."""
        return any(state.victim_left or not state.inherited for state in self._states.values())

    def settle(self, now: float) -> bool:
        """Returns whether any replacement has only now settled."""
        due = [state for state in self.followed if state.is_due_to_settle(now)]
        for state in due:
            self.put(replace(state, settled=True))
        return bool(due)

    def add(self, state: MoveState) -> None:
        self.put(replace(state, at=self._clock.now(), began=self._clock.monotonic()))
        self._followed[state.victim.uid] = set()

    def put(self, state: MoveState) -> None:
        old = self._states.get(state.victim.uid, state)
        self.transitions += (old.phase, old.victim_gone) != (state.phase, state.victim_gone)
        self._states[state.victim.uid] = state

    def retire(self, uid: str) -> None:
        self._followed.pop(uid, None)

    def discard(self, uid: str) -> None:
        """Keeps a move whose victim was not evicted only as an attempt, for the report."""
        self._unfollowed.append(self._states.pop(uid).record())
        self.retire(uid)

    def note(self, state: MoveState) -> None:
        """Reports an evicted pod that nothing is to replace, without following it."""
        self._unfollowed.append(replace(state, at=self._clock.now()).record())

    def see_pod(self, old: Pod | None, new: Pod | None) -> None:
        """`old` and `new` are one pod: they never differ in UID."""
        pod = new or old
        for state in self.followed:
            if pod and pod.uid == state.victim.uid:
                self.put(move_state.with_victim(state, new))
                return
            if pod and state.replacement and pod.uid == state.replacement.uid:
                self.put(move_state.with_replacement(state, new, self._clock.monotonic()))
                return
        if new and new.uid not in self.replacements:
            self._see_other_pod(new, is_new=old is None)
        elif new and (earlier := self._states.get(self.replacements[new.uid])) and earlier.settled:
            self.put(move_state.with_fault_of(earlier, new))

    def _see_other_pod(self, pod: Pod, *, is_new: bool) -> None:
        for state in self.followed:
            newcomers = self._followed[state.victim.uid]
            if is_new:
                newcomers.add(pod.uid)
            if pod.uid in newcomers and state.is_replaced_by(pod):
                self.replacements[pod.uid] = state.victim.uid
                self.put(move_state.with_replacement(state, pod, self._clock.monotonic()))
                return

    def give_up_victims_on(self, node: str) -> None:
        """The node is not Ready, so its pods stay Terminating, and nothing waits for their room."""
        for state in self.in_flight:
            if state.move.source == node and state.victim_left and not state.victim_gone:
                self.put(move_state.with_victim(replace(state, claims=frozenset()), None))

    def see_controller(self, old: Workload, new: Workload | None) -> None:
        for state in self.followed:
            self.put(with_owner(state, old, new))

    def see_deallocation(self, claim: str) -> None:
        for state in self.followed:
            if claim in state.claims:
                self.put(replace(state, claims=state.claims - {claim}))

    def records(self) -> tuple[Eviction, ...]:
        made = [state.record() for state in self.all]
        return tuple(sorted([*self._unfollowed, *made], key=lambda each: each.at))
