"""One executing run, from taking the Lease to giving it back."""

import logging
import threading
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from rebalance.cluster import access
from rebalance.cluster.client.api import Api
from rebalance.cluster.client.connection import who_am_i
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.writes import cordons
from rebalance.cluster.writes.event_queue import EventQueue
from rebalance.cluster.writes.lease import Lease, LeaseHeld
from rebalance.execution.clock import SYSTEM_CLOCK, Clock
from rebalance.execution.context import RunContext
from rebalance.execution.draining import DrainLoop
from rebalance.execution.fencing import Fencing
from rebalance.execution.folder import new_run_id
from rebalance.execution.halts import Halted
from rebalance.execution.installations import Installations
from rebalance.execution.journal import Journal
from rebalance.execution.loop import Loop
from rebalance.execution.move_events import MoveEvents
from rebalance.execution.refused_fences import policy_without_fences
from rebalance.execution.reservations import verify_reservation, warn_of_lost_reservations
from rebalance.execution.state.recovery import recovery_in, wanted_replicas
from rebalance.execution.state.state_store import StateStore, local_user
from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.execution.waiting import Waits
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError, RebalanceError
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.plan.plan import Plan
from rebalance.results.rooms import totals
from rebalance.results.run import Display, Run

log = logging.getLogger(__name__)

_NO_FILE = Journal()


def execute(
    api: Api,
    informer: Informer,
    plan: Plan,
    *,
    journal: Journal = _NO_FILE,
    interrupted: threading.Event | None = None,
    replan_within: float | None = None,
    run_id: str = "",
    started: float | None = None,
    display: Display | None = None,
    probe_fences: bool = True,
    clock: Clock = SYSTEM_CLOCK,
) -> Run:
    """Carries out a plan under its policy's guards, holding the Lease only meanwhile.

    It leaves the informer showing the cluster after the run. With `replan_within`, the planner's
    time limit, stale fixes are planned again; without, they are skipped. The deadline counts from
    `started`. `probe_fences` asks first whether admission refuses all fences. It raises
    RebalanceError only before anything is evicted: whatever ends the run later is in `Run.halt`.
    """
    run = Run(id=run_id or new_run_id(clock), started=started or clock.now(), ended=0)
    interrupted, guards = interrupted or threading.Event(), plan.policy.guards
    snapshot = informer.snapshot()
    _require_permissions(api, plan, snapshot)
    journal = Journal(journal.paths, {"run": run.id, "user": who_am_i(api) or local_user()}, clock)
    planned = counted(len(plan.moves), "eviction")
    journal.write(
        "start",
        f"run {run.id}: {planned} planned, context {api.context} at {api.server}",
        context=api.context,
        server=api.server,
        host=local_user(),
        plan=plan.hash,
        moves=len(plan.moves),
    )
    unfenced = policy_without_fences(api, plan, snapshot, journal) if probe_fences else None
    if unfenced:
        moves = tuple(replace(move, fences=()) for move in plan.moves)
        plan = replace(plan, policy=unfenced, moves=moves, holds=None)
        if replan_within is not None:  # even a move that needs no fence may count on a hold
            plan = replace(plan, moves=(), fixes=())
    holder = f"{local_user()}/{run.id}"
    lease = Lease(api, guards.namespace, guards.name, holder, cancelled=interrupted.is_set)
    with ExitStack() as stack:
        events = MoveEvents(stack.enter_context(EventQueue(api)), run.id)  # it outlasts the Lease
        try:
            stack.enter_context(lease)
        except LeaseHeld as error:
            run = replace(run, halt=blocker(Code.LEASE_HELD, lease.place, str(error)))
        except Refused as error:
            elsewhere = "set guards.namespace to a namespace that may be written"
            raise ClusterError(f"nothing was changed: {error}; {elsewhere}") from error
        else:
            store = StateStore(api, guards, clock)
            persisted, now = store.recall(), clock.now()
            policy = persisted.with_what_is_learned(plan.policy, snapshot)
            plan = replace(plan, policy=policy)
            cooling = persisted.cooling(guards, now, plan.request)
            cache = ClusterCache(clock, informer, plan, cooling)
            waiting = Waits(clock, informer, cache, lease, store, interrupted)
            fencing = Fencing(api, clock, cache, waiting, journal)
            parts = api, clock, journal, store, cache, waiting, fencing, events, display
            left_today = persisted.left_today(policy, now)
            context = RunContext(run.id, run.started, policy, left_today, *parts)
            loop = (DrainLoop if plan.request.cordons else Loop)(context, plan, replan_within)
            run = _work(run, context, loop, plan, plan_again=bool(unfenced))
    _note_end(journal, run)
    return replace(run, ended=clock.now())


def _work(run: Run, context: RunContext, loop: Loop, plan: Plan, *, plan_again: bool) -> Run:
    halted: Halted | None = None
    tracker = context.cache.tracker
    installations = Installations(context.api, context.policy.guards)
    leftovers = context.fencing.lift_leftovers(installations)
    try:
        for strategy in loop.strategies.values():
            strategy.take_over(installations)
        loop.await_recovery()
        _heed_earlier_runs(context)
        context.store.begin(run)  # so a paused run does not replace the last one's record
        loop.run(plan_again=plan_again)
    except Halted as error:
        halted = error
    except RebalanceError as error:
        halted = Halted(blocker(Code.FAILED, "run", str(error)))
    finally:
        for state in tracker.followed:  # the gate is shut by now
            loop.strategies[state.move.strategy].undo(state, may_evict=False)
        loop.await_landings(halted)
        reserved = verify_reservation(context, plan)
        fences_left = context.fencing.release()
    with suppress(ClusterError):  # the last that we saw will have to do
        for strategy in loop.strategies.values():
            strategy.await_controllers()
        context.cache.catch_up()
        context.cache.measure_again()
    in_flight = tuple(state.victim.key for state in tracker.in_flight)
    halt = halted.blocker if halted else None
    if fences_left and not halt:
        halt = blocker(Code.FAILED, "run", "some fences could not be lifted", "`rebalance release`")
    if not halt and (left := [e for each in loop.strategies.values() for e in each.unfinished()]):
        remedy = "resolve the cause that the log names, and run again"
        halt = blocker(Code.FAILED, "run", left[0], remedy)
    run = replace(
        run,
        evictions=tracker.records(),
        skipped=tuple(loop.skipped),
        halt=halt,
        in_flight=in_flight,
        health=loop.health.verdict,
        expired_fences=leftovers,
        fences_left=fences_left,
    )
    try:
        if halted:
            run = replace(run, halt=_remember(context, halted))
        context.store.settle(loop.gate.spent(), in_flight)
        context.store.end(run)
        if reserved:
            context.store.remember_reservations(context.cache.snapshot(), reserved)
        rooms = context.store.remember_rooms(context.cache.snapshot(), loop.rooms_made())
        run = replace(run, rooms=totals(rooms))
    except ClusterError as error:
        log.error("%s does not show how this run ended: %s", context.store.place, error)
    return run


def _remember(context: RunContext, halted: Halted) -> Blocker:
    """Stores what the halt means for later runs, and returns its blocker with that added."""
    why, workload = halted.blocker, halted.workload
    if halted.harmful:
        wanted = wanted_replicas(context.cache.at_start, workload) if workload else 0
        clears = context.store.remember_halt(context.id, halted, wanted).clears_itself
        then = "later runs go on once that is resolved" if clears else "then run `rebalance resume`"
        return why.replace(remedy=f"{why.remedy}; {then}")
    if workload:  # its move was undone; every run would try it again, and get no further
        context.store.remember_miss(context.id, workload, context.policy.guards)
        return why.replace(cause=f"{why.cause}; its victim kept running")
    return why


def _heed_earlier_runs(context: RunContext) -> None:
    """Raises Halted if runs are paused."""
    store, snapshot = context.store, context.cache.snapshot()
    if cleared := store.clear_halt(recovery_in(snapshot, context.policy)):
        message = f"the cause of the earlier halt has gone, so runs go on: {cleared}"
        context.journal.note("resume", message, code=cleared.code, subject=cleared.subject)
    store.check()
    store.remember_rooms(snapshot, ())
    warn_of_lost_reservations(context)


def _note_end(journal: Journal, run: Run) -> None:
    if halt := run.halt:
        verb = "failed" if halt.code == Code.FAILED else "halted"
        message = f"{verb}: {halt.message}"
        journal.note("halt", message, logging.ERROR, code=halt.code, subject=halt.subject)
    flying = f"; still in flight: {', '.join(run.in_flight)}" if run.in_flight else ""
    message = f"run {run.id} ended after {counted(run.evicted, 'eviction')}{flying}"
    journal.note("end", message, evictions=run.evicted, inFlight=run.in_flight)


def _require_permissions(api: Api, plan: Plan, snapshot: Snapshot) -> None:
    to_cordon = plan.request.cordons
    for node in snapshot.nodes:
        if node.name in to_cordon and not node.unschedulable:
            cordons.require_right(api, node.name)
    guards = plan.policy.guards
    needed = access.to_guard(guards.namespace, guards.name)
    for namespace in sorted({move.namespace for move in plan.moves}):
        needed += access.to_evict(namespace)
    if (plan.moves or plan.holds) and plan.policy.steering == "fence":
        needed += access.to_fence()
    access.require(api, needed)
