"""The reconcile loop: take in what has changed, retire what has ended, and start what may start."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.guards.health import HealthCheck
from rebalance.execution.guards.time_windows import expected_seconds, lateness
from rebalance.execution.halts import Halted
from rebalance.execution.mover import Mover
from rebalance.execution.replanning import Replanner
from rebalance.execution.rooms_made import rooms_made
from rebalance.execution.strategies.table import DENIALS, STRATEGIES
from rebalance.execution.tasks import Task, in_turn, settling_wait, tasks_of, workload_wait
from rebalance.execution.tracking.move_state import MoveState, Phase
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError
from rebalance.plan.plan import Fix, Move, Plan, by_unit
from rebalance.plan.timing import past_job_deadline
from rebalance.results.rooms import RoomMade
from rebalance.results.run import DETACHED, EVICTED, UNDONE, MoveStatus
from rebalance.simulation.simulation import Simulation

log = logging.getLogger(__name__)

_MOST_MISSES = 3  # this many halt the run, if they are also over a quarter of its evictions
_MOST_UNEXPLAINED = 2  # one may be a scheduler that had not yet seen a fence
_LANDING_SECONDS = 3  # even a run that is told to stop keeps its fences up for a pod under way
_BACKOFF_SECONDS = 15  # the scheduler tries a waiting pod again within 10 s
_STATUS_SECONDS = 5  # for the status of a PDB or a quota to show that a move has ended
_QUEUED_SHOWN = 5


class Loop:
    """Carries a plan out. With `time_limit` for the planner, it plans again for what is stale."""

    def __init__(self, context: RunContext, plan: Plan, time_limit: float | None) -> None:
        self._context, self._clock = context, context.clock
        self._cache, self._tracker = context.cache, context.cache.tracker
        self._plan, self._guards = plan, plan.policy.guards
        self.health = HealthCheck(self._clock, self._cache, context.patience(_BACKOFF_SECONDS))
        self.gate = Gate(context, self.health)
        self.strategies = {name: each(context, self.gate) for name, each in STRATEGIES.items()}
        self._mover = Mover(context, self.gate)
        self._task_of: dict[str, Task] = {}  # of each move, by its victim's UID
        self._replanner = Replanner(context, plan.request, time_limit, self.gate)
        self._tasks = tasks_of(plan, self._cache.at_start)
        self._proven_ready: set[str] = set()  # moves whose replacement has been Ready
        self._flights: dict[str, tuple[float, float]] = {}  # when each move began, and left flight
        self._unjudged: list[str] = []  # moves whose landing has yet to be verified
        self._misses = 0
        self.skipped: list[Blocker] = []
        self._failed: set[Fix] = set()

    def await_recovery(self) -> None:
        """Gives the cause of an earlier run's halt the time to pass. Only a drain does."""

    def run(self, *, plan_again: bool) -> None:
        """Works until all is done, or raises Halted. `plan_again` says that the plan is stale."""
        if plan_again or self._tracker.followed:  # the plan does not count on inherited moves
            self._replanner.expire()
        self._context.waiting.check_orders()
        self._context.waiting.wait(self._end_inherited)
        for strategy in self.strategies.values():
            strategy.await_controllers()
        self._context.fencing.hold(self._plan)
        self._drive()

    def _end_inherited(self) -> bool:
        """Takes the moves of earlier runs further, and returns whether all have ended."""
        for state, why in self._finish_moves():
            self._note_skip(f"the {state.move.strategy} of an earlier run is not finished", why)
        return not any(state.is_undoable for state in self._tracker.followed)

    def _drive(self) -> None:
        self._carry_out()
        while tasks := self._replanner.the_rest():
            self._tasks = tasks
            self._carry_out()

    def _carry_out(self) -> None:
        self._context.waiting.wait(self._reconcile)
        if self._tracker.has_acted:
            self.health.check_queries()

    def await_landings(self, halted: Halted | None) -> None:
        """Keeps the fences up for the replacements that are still to come, as a run halts."""
        waiting, margin = self._context.waiting, self._context.patience(_BACKOFF_SECONDS)
        failed = halted.workload if halted else None

        def have_landed() -> bool:
            now = self._clock.monotonic()
            coming = (s for s in self._tracker.away if not (s.fault or s.suspended))
            due = (s for s in coming if now < s.began + s.delay + margin)
            return not any(s.move.fences and s.move.workload_id != failed for s in due)

        with suppress(ClusterError):
            if not have_landed():
                log.info("keeping the fences up until the last replacements are scheduled")
            waiting.wait(lambda: have_landed() or waiting.is_interrupted, may_halt=False)
            waiting.wait(have_landed, self._context.patience(_LANDING_SECONDS), may_halt=False)

    def rooms_made(self) -> list[RoomMade]:
        made = defaultdict[Fix, list[MoveState]](list)
        unfinished = self._failed | {task.fix for task in self._tasks}
        unfinished |= {each.fix for each in self._cache.bindings.starting.values()}
        for state in self._tracker.all:
            if task := self._task_of.get(state.victim.uid):
                if state.result == EVICTED:
                    made[task.fix].append(state)
                elif state.result in (UNDONE, DETACHED):
                    unfinished.add(task.fix)
        after, later = self._cache.snapshot(), self._cache.bindings.left_for_later
        return list(rooms_made(made, unfinished, later, after, self._context.policy))

    @property
    def _parallelism(self) -> int:
        """How many units may be in flight. It grows from one, so a general fault costs one."""
        ready = _units(self._tracker[uid] for uid in self._proven_ready)
        return min(1 + ready, self._guards.wave_size)

    def _reconcile(self) -> bool:
        """Does all that can be done now, and returns whether nothing is left."""
        while True:
            is_calm = self.health.check_cluster()
            self._context.waiting.check_pods()
            self._judge_landings()
            self._follow_moves()
            self._follow_served_pods()
            for state, why in self._finish_moves():
                task = self._task_of[state.victim.uid]
                self._cache.bindings.cancel(task.fix)
                self._replanner.expire(state.move.workload_id)
                self._drop(task, why)
            self._show()
            if not (is_calm and self._start_one()):
                break
        bindings = self._cache.bindings
        busy = self._tasks or self._tracker.followed or bindings.awaited() or bindings.starting
        return is_calm and not busy

    # What has ended.

    def _follow_moves(self) -> None:
        context, tracker, now = self._context, self._tracker, self._clock.monotonic()
        begun = (state for state in tracker.followed if state.phase is not Phase.EVICTING)
        ready = {state.victim.uid for state in begun if state.restored and state.awaits_readiness}
        # While a watch is down, a replacement could be failing unseen.
        settled = context.waiting.connected and tracker.settle(self._cache.seen_at)
        if settled or not ready <= self._proven_ready:
            self.health.expire_answers()
        self._proven_ready |= ready
        known = self._flights.keys() | {state.victim.uid for state in tracker.in_flight}
        ended = (state for state in tracker.followed if state.victim.uid not in known)
        just_ended = {state.victim.uid: (state.began, now) for state in ended}
        self._flights |= just_ended
        if done := [state for state in tracker.followed if state.phase is Phase.DONE]:
            for state in done:
                tracker.retire(state.victim.uid)
            pods = [state.victim.key for state in done]
            context.journal.note("settled", f"{', '.join(pods)}: the move is done", pods=pods)
        watched = tracker.followed or self._cache.bindings.starting
        only_watching = watched and not (self._tasks or tracker.in_flight)
        may_lift = context.fencing.fenced and (just_ended or only_watching)
        if may_lift and not (self._cache.bindings.awaited() or tracker.away):
            listed = {node for task in self._tasks for move in task.moves for node in move.fences}
            context.fencing.keep_only(listed | self._cache.bindings.keep_clear())

    def _follow_served_pods(self) -> None:
        bindings = self._cache.bindings
        occupied = {s.move.source for s in self._tracker.in_flight if not s.victim_gone}
        for fix in bindings.give_up(occupied, self._context.patience(_BACKOFF_SECONDS)):
            message = "its room was freed, and the scheduler has not used it"
            self._skip(fix, blocker(Code.NOT_STARTED, fix.subject, message), "failed")
            self._count_miss()
        for fix, why in bindings.give_up_starting(self._guards):
            self._skip(fix, why, "failed")
        if own := self._cache.own_pod:
            bindings.leave_for_later(own.node, self._count_waiting_for_own_pod)

    def _count_waiting_for_own_pod(self) -> int:
        now = Simulation(self._cache.snapshot(), self._cache.policy, self._plan.request)
        return sum(len(each.pods) for each in now.pending.waiting_for_own_pod)

    def _finish_moves(self) -> Iterator[tuple[MoveState, Blocker]]:
        """Lets each strategy take its moves further. Yields those that it undid, and why."""
        for uid in [each.victim.uid for each in self._tracker.in_flight]:
            state = self._tracker[uid]  # afresh, since the last one's end took time
            if why := self.strategies[state.move.strategy].finish(state):
                yield state, why

    # What may start.

    def _start_one(self) -> bool:
        """Whether anything was started, or given up."""
        if _units(self._tracker.in_flight) >= self._parallelism:
            for task in self._tasks[:_QUEUED_SHOWN]:
                task.waits_for = f"a move to end, at a parallelism of {self._parallelism}"
            return False
        for task in in_turn(self._tasks):
            if task.is_deferred(self._clock.monotonic(), self._tracker.transitions):
                continue
            if waits_for := self._wait_of(task):
                task.waits_for = waits_for
            elif self._start(task):
                return True
        return False

    def _wait_of(self, task: Task) -> str:
        """What the task's next move waits for. Empty if it may start."""
        # A fix does not begin if it would have to stop for settling, so others may go meanwhile.
        later = () if task.begun else task.moves[1:]
        return self._wait_of_move(task, task.moves[0], *later)

    def _wait_of_move(self, task: Task, move: Move, *later: Move) -> str:
        followed, now = self._tracker.followed, self._clock.monotonic()
        down = [s for s in followed if s.phase is not Phase.SETTLING or not s.is_available(now)]
        made = [*followed, *(state for state in self._tracker.all if state.settled)]
        if waits_for := workload_wait(down, move) or settling_wait(made, (move, *later)):
            return waits_for
        # An eviction that counts on a move that is then undone would be in vain.
        for state in self._tracker.in_flight:
            is_own = state.is_undoable and self._task_of[state.victim.uid] is task
            if is_own and not move.strategy.replaces_first:
                return f"the {state.move.strategy} of {state.victim.key}"
        last = max((ended for _, ended in self._flights.values()), default=-math.inf)
        lagging = now - last < self._context.patience(_STATUS_SECONDS)
        return self._cache.short_of_headroom(move) if lagging else ""

    def _start(self, task: Task) -> bool:
        if not task.begun and (
            no := self._keeps_pods_waiting(task.fix) or self._not_now(task.fix.subject, task.moves)
        ):
            self._drop(task, no)
            return True
        if not task.begun and (no := self._refusal(task)):
            self._abandon(task, no)
            return True
        self.health.check_queries()  # before the proof, since they take time
        later = [each.step for each in self._tasks if each is not task]
        refused = self._mover.make(task, later, self.strategies[task.moves[0].strategy])
        if refused is None:
            self._follow(task)
        elif self._may_yet_pass(task, refused):
            waits_for = f"the moves in flight ({refused.message})"
            task.defer(waits_for, self._clock.monotonic(), self._tracker.transitions)
            return False
        else:
            self._abandon(task, refused)
        return True

    def _keeps_pods_waiting(self, fix: Fix) -> Blocker | None:
        """Room that is made stays open to others until the run ends, so only waiting pods go on."""
        if fix.serves or not (earlier := self._cache.bindings.left_for_later):
            return None
        message = f"the run is ending, since {earlier[0].subject} needs the room of its own pod"
        return blocker(Code.OUT_OF_TIME, fix.subject, message, "run again")

    def _refusal(self, task: Task) -> Blocker | None:
        refusals = (self.strategies[each[0].strategy].refusal(each) for each in by_unit(task.moves))
        return next(filter(None, refusals), None)

    def _may_yet_pass(self, task: Task, why: Blocker) -> bool:
        """Whether a move in flight may be all that stands against the task."""
        if why.code in (Code.STALE, *DENIALS):
            return not task.begun and self._cache.bindings.oversold(task.fix)
        workloads, pdbs = {m.workload_id for m in task.moves}, {m.pdb for m in task.moves} - {""}
        return bool(self._cache.bindings.awaited() or self._tracker.away) or any(
            not state.victim_gone or state.move.workload_id in workloads or state.move.pdb in pdbs
            for state in self._tracker.followed
        )

    def _not_now(self, subject: str, moves: Sequence[Move]) -> Blocker | None:
        if refused := self.gate.day_refusal(subject, [move.uid for move in moves]):
            return refused
        if not (self._guards.windows or self._cache.own_pod) and self._guards.deadline is None:
            return None
        longest = max((ended - began for began, ended in self._flights.values()), default=0)
        simulation, now = self._cache.simulation(), self._clock.now()
        needed = expected_seconds(simulation, moves, self._parallelism, longest)
        if late := lateness(self._guards, self._context.started, now, subject, needed):
            return late
        victims = filter(None, (simulation.pod(move.pod) for move in moves))
        return past_job_deadline(simulation.snapshot, self._guards, subject, victims, needed, now)

    def _follow(self, task: Task) -> None:
        """Waits for a replacement's binding, unless its proof lets other moves go on meanwhile."""
        waiting, bindings = self._context.waiting, self._cache.bindings
        uids = [move.uid for move in task.next_unit]
        self._task_of |= dict.fromkeys(uids, task)
        self._unjudged += uids
        if not task.begun:
            bindings.begin(task.fix, self._cache.checker.simulation.wanted)
            self._tasks.remove(task)
            self._tasks.insert(0, task)
        task.advance()

        def placed() -> bool:
            self._show()
            return self._tracker[uids[0]].placed

        if not self._tracker[uids[0]].awaited:
            if not waiting.wait(placed, self._context.patience(_LANDING_SECONDS), may_halt=False):
                waiting.wait(placed)
            self._judge_landings()
        if not task.moves and task in self._tasks:
            self._tasks.remove(task)
            bindings.end(completed=True)

    def _judge_landings(self) -> None:
        fencing, tracker = self._context.fencing, self._tracker
        while placed := [uid for uid in self._unjudged if tracker[uid].placed]:
            self._unjudged.remove(uid := placed[0])
            if not (tracker.away or fencing.fenced >= fencing.holds.keys()):
                fencing.keep_only(fencing.fenced)
            refused, task = self._mover.verify_landing(uid), self._task_of[uid]
            if refused and task.fix not in self._failed:
                self._cache.bindings.cancel(task.fix)
                self._miss(task, tracker[uid], refused)

    # What has gone wrong.

    def _miss(self, task: Task, state: MoveState, why: Blocker) -> None:
        context, move = self._context, state.move
        self.strategies[move.strategy].undo(state)
        self._drop(task, why.replace(subject=task.fix.subject))
        self._replanner.expire()
        until = context.store.remember_miss(context.id, move.workload_id, self._guards)
        self._cache.cool_down(move.workload_id, until)
        context.events.missed(state, why.message)
        self._count_miss()

    def _count_miss(self) -> None:
        self._misses += 1
        evictions = len(self._tracker.all)
        if (unexplained := self._mover.unexplained_misses) >= _MOST_UNEXPLAINED:
            message = f"no scheduler that rebalance knows would have made {unexplained} landings"
        elif self._misses >= _MOST_MISSES and 4 * self._misses > evictions:
            message = f"{self._misses} of {evictions} evictions did not end as predicted"
        else:
            return
        raise Halted(blocker(Code.TOO_MANY_MISSES, "run", message), harmful=True)

    def _abandon(self, task: Task, why: Blocker) -> None:
        self._drop(task, why)
        self._tasks[:0] = self._replanner.instead_of(task, why, self._tasks)

    def _drop(self, task: Task, why: Blocker) -> None:
        if task in self._tasks:  # a move that is undone may have outlasted its task
            self._tasks.remove(task)
            if task.begun:
                self._cache.bindings.end(completed=False)
        self._skip(task.fix, why, "dropped" if task.begun else "skipped")

    def _skip(self, fix: Fix, why: Blocker, verb: str) -> None:
        self._failed.add(fix)
        self._note_skip(f"fix {fix.number} {verb}", why.replace(goal=fix.goal))

    def _note_skip(self, what: str, why: Blocker) -> None:
        self.skipped.append(why)
        message = f"{what}: {why.subject}: {why.message}"
        self._context.journal.note(
            "skip", message, logging.WARNING, code=why.code, subject=why.subject
        )

    def _show(self) -> None:
        if self._context.display:
            self._context.display(list(self._statuses()))

    def _statuses(self) -> Iterator[MoveStatus]:
        def route(move: Move, target: str) -> str:
            return f"{move.source} -> {target}" if target else move.source

        for state in self._tracker.followed:
            target = state.landed.node if state.landed else state.move.target
            age = self._clock.monotonic() - state.began
            yield MoveStatus(state.victim.key, route(state.move, target), state.phase.value, age)
        for task in self._tasks[:_QUEUED_SHOWN]:
            for move in task.moves[:1]:
                yield MoveStatus(move.pod, route(move, move.target), task.waits_for, None)


def _units(states: Iterable[MoveState]) -> int:
    return len({state.move.unit if state.move.is_of_gang else state.victim.uid for state in states})
