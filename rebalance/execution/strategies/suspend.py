"""The `suspend` strategy: the job is suspended, and resumed once its old pods are gone.

A suspension has one ending, whichever run began it and however that run ends: it is resumed.
"""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rebalance.cluster import access
from rebalance.cluster.writes import suspending
from rebalance.demand.pod_sets import pods_by_workload
from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.installations import Installations
from rebalance.execution.strategies.interface import LineUp, MoveStrategy
from rebalance.execution.strategies.resuming import has_stopped, may_resume_early, pods_of, resume
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError
from rebalance.model.pods import Pod
from rebalance.model.suspensions import Suspendable, SuspensionRecord
from rebalance.plan.plan import Move
from rebalance.plan.strategy import Strategy
from rebalance.plan.timing import ready_timeout
from rebalance.protection.suspension import suspendable

log = logging.getLogger(__name__)

_CONTROLLER_SECONDS = 60  # for controllers to follow, once the old pods are gone
_RETURN_SECONDS = 15  # for the pods of an earlier run's job to be scheduled
_SIGNAL_SECONDS = 10  # of the grace period of the run's own pod
_MARGIN_SECONDS = 600


class Suspend(MoveStrategy):
    denial = Code.SUSPENSION_REFUSED

    def __init__(self, context: RunContext, gate: Gate) -> None:
        super().__init__(context, gate)
        self._records: dict[Suspendable, SuspensionRecord] = {}  # until they are resumed
        self._gone_at: dict[Suspendable, float] = {}

    def refusal(self, moves: Sequence[Move]) -> Blocker | None:
        simulation = self._context.cache.simulation()
        pods = [pod for move in moves if (pod := simulation.pod(move.pod)) and pod.uid == move.uid]
        if len(pods) < len(moves) or isinstance(
            target := suspendable(simulation.placement, pods[0]), str
        ):
            return None  # the proof says why
        refused = self._patch(target, self._record(pods), pods[0], dry_run=True)
        return refused or self._gate.rehearse(pods)

    def begin(self, states: Sequence[MoveState], line_up: LineUp) -> Blocker | None:
        simulation, first = self._context.cache.checker.simulation, states[0].victim
        target = suspendable(simulation.placement, first)
        assert not isinstance(target, str)  # the move has just been proven
        states = [replace(state, suspended=target) for state in states]
        if refused := self._gate.open_for("suspend", simulation, states):
            return refused
        # Noted before the request, whose reply may be lost.
        self._records[target] = record = self._record([state.victim for state in states])
        for state in states:
            self._gate.charge(state)
        if refused := self._patch(target, record, first):
            del self._records[target]
            for state in states:
                self._gate.refund(state)
                self._tracker.put(replace(self._tracker[state.victim.uid], answer="refused"))
                self._tracker.discard(state.victim.uid)
            return refused
        for state in states:
            self._gate.confirm(state)
        return None

    def finish(self, state: MoveState) -> Blocker | None:
        if (target := state.suspended) is None:
            return None
        context, members = self._context, self._members(target)
        sources, now = {each.move.source for each in members}, context.clock.monotonic()
        bindings = context.cache.bindings
        if not all(each.victim_gone for each in members) or bindings.is_awaited_on(sources):
            return None
        snapshot, queued = context.cache.snapshot(), bindings.workloads_on(sources)
        present = pods_by_workload(snapshot, snapshot.pods) if queued else {}
        are_placed = all(
            sum(bool(pod.node) for pod in present.get(key, ())) >= workload.size
            for key in queued
            if (workload := snapshot.kueue.workloads.get(key)) and workload.admitted
        )
        waited = now - self._gone_at.setdefault(target, now)
        is_ready = are_placed and has_stopped(snapshot, target)
        if is_ready or waited > context.patience(_CONTROLLER_SECONDS):
            self._resume(target)
        return None

    def undo(self, state: MoveState, *, may_evict: bool = True) -> None:
        if (target := self._tracker[state.victim.uid].suspended) and target in self._records:
            members = [each.victim for each in self._members(target)]
            self._resume_once_stopped(target, members)

    def take_over(self, installations: Installations) -> None:
        context = self._context
        for target, record in context.cache.snapshot().suspensions.items():
            if not installations.still_suspends(record, context.clock.now()):
                log.warning("an earlier run has left %s suspended", target)
                self._records[target] = record
                self._resume_once_stopped(target, pods_of(context.cache.snapshot(), target))
                self._await_return(target)

    def unfinished(self) -> list[str]:
        return [f"{target} stays suspended" for target in self._records]

    def _resume_once_stopped(self, target: Suspendable, old: Sequence[Pod]) -> None:
        """Waits for the old pods, which may be saving their work, unless a signal forbids that."""
        context, waiting = self._context, self._context.waiting
        grace = max((pod.spec.grace_seconds for pod in old), default=0)

        def is_stopped() -> bool:
            snapshot = context.cache.snapshot()
            is_seen = target in snapshot.suspensions or not any(
                pod.active for pod in pods_of(snapshot, target)
            )
            return is_seen and has_stopped(snapshot, target)

        stopped = False
        with suppress(ClusterError):  # the patch may get through, though the watches do not
            seconds = grace + context.patience(_CONTROLLER_SECONDS)
            waiting.wait(lambda: is_stopped() or waiting.is_interrupted, seconds, may_halt=False)
            stopped = waiting.wait(is_stopped, context.patience(_SIGNAL_SECONDS), may_halt=False)
        try:
            if stopped or may_resume_early(target):
                self._resume(target)
            else:
                log.error(
                    "%s stays suspended, as resuming it beside its old pods could fail it", target
                )
        except ClusterError as error:
            log.error("%s stays suspended; `rebalance release` resumes it: %s", target, error)

    def _await_return(self, target: Suspendable) -> None:
        """No proof may count on the room that a resumed job is about to take."""
        context = self._context

        def is_back() -> bool:
            pods = [p for p in pods_of(context.cache.snapshot(), target) if not p.terminating]
            return bool(pods) and all(pod.node for pod in pods)

        if target not in self._records:
            context.waiting.wait(is_back, context.patience(_RETURN_SECONDS), may_halt=False)

    def _resume(self, target: Suspendable) -> None:
        context = self._context
        runs = resume(context.api, context.journal, target, self._records[target])
        del self._records[target]
        for state in self._members(target):
            age = context.clock.monotonic() - state.began
            self._tracker.put(replace(state, suspended=None, delay=age, scaled_down=not runs))

    def _members(self, target: Suspendable) -> list[MoveState]:
        return [state for state in self._tracker.all if state.suspended == target]

    def _record(self, victims: Sequence[Pod]) -> SuspensionRecord:
        guards = self._context.policy.guards
        seconds = max(pod.spec.grace_seconds + ready_timeout(guards, pod) for pod in victims)
        expires = math.ceil(self._context.clock.now() + seconds + _MARGIN_SECONDS)
        return SuspensionRecord(guards.installation, expires)

    def _patch(
        self, target: Suspendable, record: SuspensionRecord, pod: Pod, *, dry_run: bool = False
    ) -> Blocker | None:
        context = self._context
        reply = suspending.suspend(context.api, target, record, dry_run=dry_run)
        if reply is None:
            return blocker(Code.STALE, pod.key, f"{target} is gone, or has been suspended")
        if reply.ok:
            return None
        if access.missing(context.api, suspending.to_suspend(target)):
            why = f"rebalance may not patch {target.kind.plural} in {target.namespace}"
            context.cache.deny(Strategy.SUSPEND, target.namespace, why)
            return blocker(self.denial, pod.key, f"its job is to be suspended, and {why}")
        message = f"the suspension of {target} was refused: {reply.message}"
        return blocker(self.denial, pod.key, message, Code.EVICTION_REFUSED.remedy)
