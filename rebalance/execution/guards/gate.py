"""The one gate of a run. No eviction is sent, and no job is suspended, without it."""

import logging
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rebalance.cluster import access
from rebalance.cluster.writes.eviction import EvictionAnswer, EvictionOutcome, Evictor
from rebalance.execution.context import RunContext
from rebalance.execution.guards.health import HealthCheck
from rebalance.execution.guards.time_windows import closing_time
from rebalance.execution.state.persisted_state import Spent
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError
from rebalance.model.pods import Pod
from rebalance.model.values.wording import counted, gpu_time
from rebalance.plan.history import History
from rebalance.plan.plan import Move
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation.replay import budgets_left
from rebalance.simulation.simulation import Simulation

PDB_OUTCOMES = (EvictionOutcome.BLOCKED_BY_PDB, EvictionOutcome.PDB_NOT_READY)
_TOGETHER = 16  # requests at once


class Gate:
    """A caller first has its victim admitted, which takes time, and then evicts it."""

    def __init__(self, context: RunContext, health: HealthCheck) -> None:
        self._context, self.health = context, health
        self._evictor = Evictor(context.api)
        self.made: dict[str, Move] = {}  # the moves that the budgets are charged for, by victim
        self._admitted: set[str] = set()
        self._unanswered: set[str] = set()  # those evictions may have landed

    @property
    def budgets(self) -> BudgetTracker:
        return budgets_left(self._context.policy, History(made=tuple(self.made.values())))

    def spent(self, *victims: str) -> Spent:
        """What the run has spent of the day's budget, counting these victims too."""
        evictions = len({*self.made, *self._unanswered, *victims})
        return Spent(run=self._context.id, at=round(self._context.clock.now()), evictions=evictions)

    def refusal(self, simulation: Simulation, state: MoveState) -> Blocker | None:
        """Why the present protections, selection, window or budgets forbid the eviction."""
        victim, move = state.victim, state.move
        if refused := simulation.lasting_refusal(victim, move.goal):
            return refused
        if closing_time(self._context.policy.guards.windows, self._context.clock.now()) is None:
            return blocker(Code.OUTSIDE_WINDOW, victim.key, "no maintenance window is open")
        if victim.uid in self.made:  # a move that replaces first is charged when it begins
            return None
        budgets, over_the_day = self.budgets, self.day_refusal(victim.key, [victim.uid])
        charges = budgets.charged_for_move(move)
        return over_the_day or budgets.refusal(victim.key, charges, move.lost_gpu_seconds)

    def day_refusal(self, subject: str, victims: Collection[str]) -> Blocker | None:
        if self.spent(*victims).evictions <= self._context.left_today:
            return None
        left = max(0, self._context.left_today - self.spent().evictions)
        takes = f"it takes {counted(len(victims), 'eviction')}"
        return blocker(Code.BUDGET_DAY, subject, f"{takes}, and the day's budget has {left} left")

    def admit(self, *victims: Pod) -> None:
        """Asks the health queries if they are due, and counts the eviction before it is sent.

        Raises Halted for those queries, for the stop switch and for an earlier run's halt.
        """
        self.health.check_queries()
        flying = (state.victim.key for state in self._context.cache.tracker.in_flight)
        keys, uids = (pod.key for pod in victims), [pod.uid for pod in victims]
        self._context.store.claim(self.spent(*uids), list(dict.fromkeys((*flying, *keys))))
        self._admitted.update(uids)

    def evict(
        self, simulation: Simulation, state: MoveState, stored: Pod, *, track: bool = False
    ) -> EvictionAnswer | Blocker:
        """`stored` is the victim as the API server has it. A blocker means that nothing was sent.

        With `track`, the move is added to the tracker just before the request.
        """
        context, victim = self._context, state.victim
        assert victim.uid in self._admitted
        self._admitted.remove(victim.uid)
        if refused := self.refusal(simulation, state):
            return refused
        self.announce("evict", state)
        may_act = context.waiting.may_act()
        if track:
            context.cache.tracker.add(state)
        answer = EvictionAnswer(EvictionOutcome.UNAVAILABLE, "the connection to the cluster broke")
        if may_act:
            answer = self._evictor.evict(stored, self._marks(state.move.goal))
        self.note(state, answer)
        return answer

    def open_for(
        self, action: str, simulation: Simulation, states: Sequence[MoveState]
    ) -> Blocker | None:
        """Passes all of a unit's moves or none. Those that pass are journalled and tracked.

        Each eviction is rehearsed, since a refusal halfway would split a gang, and a suspension
        would pass by PDBs and webhooks.
        """
        victims = [state.victim for state in states]
        assert self._admitted.issuperset(pod.uid for pod in victims)
        self._admitted.difference_update(pod.uid for pod in victims)
        refusals = (self.refusal(simulation, state) for state in states)
        if refused := next(filter(None, refusals), None) or self.rehearse(victims):
            return refused
        for state in states:
            self.announce(action, state)
        if not self._context.waiting.may_act():
            return blocker(Code.STALE, victims[0].key, "the connection to the cluster broke")
        for state in states:
            self._context.cache.tracker.add(state)
        return None

    def rehearse(self, victims: Sequence[Pod]) -> Blocker | None:
        """Why the Eviction API would refuse one of these pods."""
        with ThreadPoolExecutor(_TOGETHER) as pool:
            answers = list(
                pool.map(partial(self._evictor.rehearse, annotations=self._marks()), victims)
            )
        refused = (pair for pair in zip(victims, answers, strict=True) if not pair[1].evicted)
        return next((self.why_refused(*pair) for pair in refused), None)

    def evict_together(
        self, states: Sequence[MoveState], *, in_foreground: bool = False
    ) -> list[EvictionAnswer]:
        """Evicts members of a gang that `open_for` has passed, before any can miss another."""
        marks = self._marks(states[0].move.goal)
        evict = partial(self._evictor.evict, annotations=marks, in_foreground=in_foreground)
        with ThreadPoolExecutor(_TOGETHER) as pool:
            return list(pool.map(evict, (state.victim for state in states)))

    def _marks(self, goal: str = "") -> dict[str, str]:
        return {"rebalance/run": self._context.id, "rebalance/goal": goal}

    def note(self, state: MoveState, answer: EvictionAnswer) -> None:
        """Confirms an eviction, or journals that it was not confirmed."""
        context, victim = self._context, state.victim
        if answer.evicted:
            self.confirm(state)
            return
        if answer.outcome is EvictionOutcome.UNKNOWN:
            self._unanswered.add(victim.uid)
        result = answer.outcome.value
        message = f"the eviction of {victim.key} was not confirmed ({result}): {answer.message}"
        context.journal.note("refused", message, logging.WARNING, pod=victim.key, result=result)

    def announce(self, action: str, state: MoveState) -> None:
        """Journals the action, a verb such as "evict", before its request is sent."""
        move, victim = state.move, state.victim
        route = f"{move.source} to {move.target}" if move.target else f"on {move.source}"
        self._context.journal.write(
            action,
            f"{action}ing {victim.key} ({route}{_price(move)}): {state.reason}",
            pod=victim.key,
            uid=victim.uid,
            workload=move.workload,
            unit=move.unit or move.pod,
            lostGpuSeconds=move.lost_gpu_seconds,
            goal=move.goal,
            reason=state.reason,
            source=move.source,
            target=move.target,
            landingSet=move.landing_set,
            fences=move.fences,
        )

    def confirm(self, state: MoveState) -> None:
        """Charges an eviction that has taken effect, and tells of it in Events."""
        self.charge(state)
        self._context.events.stopped(state)

    def charge(self, state: MoveState) -> None:
        self.made.setdefault(state.victim.uid, state.move)

    def refund(self, state: MoveState) -> None:
        """Takes back the charge for a move that will not end in its victim's eviction."""
        self.made.pop(state.victim.uid, None)

    def why_refused(self, victim: Pod, answer: EvictionAnswer) -> Blocker:
        """A refusal that is about this pod costs its fix. One that is about us ends the run."""
        if answer.outcome is EvictionOutcome.POD_GONE:
            return blocker(Code.STALE, victim.key, "the pod is gone")
        if answer.outcome in (EvictionOutcome.UNAVAILABLE, EvictionOutcome.UNKNOWN) or (
            answer.outcome is EvictionOutcome.FORBIDDEN
            and access.missing(self._context.api, access.to_evict(victim.namespace))
        ):
            raise ClusterError(f"cannot evict {victim.key}: {answer.message}")
        code = Code.PDB_EXHAUSTED if answer.outcome in PDB_OUTCOMES else Code.EVICTION_REFUSED
        return blocker(code, victim.key, f"its eviction was refused: {answer.message}")


def _price(move: Move) -> str:
    return f", losing {gpu_time(move.lost_gpu_seconds)}" if move.checkpoint else ""
