"""What a drain adds to a run: the cordon, patience with passing trouble, and the last pod's end."""

import logging
from collections.abc import Sequence

from rebalance.checker.later_places import Ties
from rebalance.cluster.writes import cordons
from rebalance.execution.context import RunContext
from rebalance.execution.halts import Halted
from rebalance.execution.loop import Loop
from rebalance.execution.state.recovery import has_recovered, is_still_starting
from rebalance.execution.tasks import Task, tasks_of
from rebalance.goals.drain import Drain, is_to_move, stuck, stuck_at
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.nodes import CORDON
from rebalance.model.pods import Pod
from rebalance.model.values.durations import format_duration
from rebalance.plan.plan import Move, Plan, by_unit
from rebalance.plan.timing import ready_timeout, settle_seconds
from rebalance.protection.health import Health
from rebalance.results.drain import residents
from rebalance.simulation.simulation import Simulation

log = logging.getLogger(__name__)

_ECHO_SECONDS = 60  # for the watch to show the cordon
_TAINT_SECONDS = 2  # for the node controller to follow, as the plan expects
_BINDING_SECONDS = 2  # for a pod that was given the node just before its cordon to show up
_LOOK_SECONDS = 1
_DELETION_SECONDS = 5  # for the kubelet to delete a pod whose containers have ended


def lasting_blockers(simulation: Simulation, plan: Plan) -> list[Blocker]:
    """The blockers that keep a drain from beginning. It waits for the others."""
    return [each for each in _in_the_way(plan) if not simulation.may_pass(each)]


def _in_the_way(plan: Plan) -> list[Blocker]:
    """Leaves out the pods that are stuck terminating, which a drain names only at its end."""
    return [each for each in plan.blockers if each.code != Code.VICTIM_STUCK]


class DrainLoop(Loop):
    """The loop for a request that cordons nodes. It goes on until they are empty."""

    def __init__(self, context: RunContext, plan: Plan, time_limit: float | None) -> None:
        super().__init__(context, plan, time_limit)
        self._request = plan.request
        self._nodes = self._request.cordons
        self._cordoned_at, self._has_begun = 0.0, False
        self._progress = 0, self._clock.monotonic()  # the moves' transitions, and since when

    def await_recovery(self) -> None:
        """A drain that halted for a slow replacement carries on once that one has settled."""
        context, halt = self._context, self._context.store.recall().halt
        if not (halt and is_still_starting(halt, self._cache.snapshot())):
            return
        message = f"waiting for {halt.subject}, for which the last run halted"
        context.journal.note("wait", message, code=halt.code, subject=halt.subject)
        end = self._clock.monotonic() + ready_timeout(self._guards)
        while self._clock.monotonic() < end and not context.store.is_stopped():
            now = self._cache.snapshot()
            if not is_still_starting(halt, now) or has_recovered(halt, now, context.policy):
                return
            context.waiting.wait(lambda: False, _LOOK_SECONDS, may_halt=False)
            context.waiting.check_orders()

    def _drive(self) -> None:
        for why in self._empty_the_nodes():
            self._note_skip("the drain is not finished", why.replace(goal=Drain.name))

    def _empty_the_nodes(self) -> list[Blocker]:
        """Returns why it gave up. Nothing is cordoned without a proven plan and the time for it."""
        left: list[Blocker] | None = None
        while left is None:
            self._follow_nodes()
            if self._open_nodes():
                self._drop_what_would_not_empty()
            if self._tasks or not self._pods_to_evict():
                if self._open_nodes():
                    moves = [move for task in self._tasks for move in task.moves]
                    if why := self._not_now(", ".join(self._nodes), moves):
                        return [why]
                    self.health.check_queries()
                self._cordon()
            self._carry_out()
            if self._pods_to_evict():
                left = self._plan_the_rest()
            elif not self._open_nodes():
                left = self._await_the_last_pod()
        return left

    def _drop_what_would_not_empty(self) -> None:
        """Drops all the fixes if a pod has come since the plan, or a move would be refused."""
        victims = {move.uid for task in self._tasks for move in task.moves}
        if not victims.issuperset(pod.uid for pod in self._pods_to_evict()):
            self._tasks = []
        for task in self._tasks:
            if refused := self._refusal(task):
                self._abandon(task, refused)
                self._tasks = []
                return

    def _cordon(self) -> None:
        """Waits until the watch shows the cordon, the best sign that the scheduler knows too."""
        context = self._context

        def are_tainted() -> bool:
            nodes = filter(None, map(self._cache.nodes.get, self._nodes))
            return all(CORDON in node.taints for node in nodes)

        if nodes := self._open_nodes():
            context.journal.write("cordon", f"cordoning {', '.join(nodes)}", nodes=nodes)
            for name in nodes:
                cordons.cordon(context.api, name)
            context.waiting.wait(lambda: not self._open_nodes(), _ECHO_SECONDS)
            self._cordoned_at = self._clock.monotonic()
            context.waiting.wait(are_tainted, _TAINT_SECONDS, may_halt=False)
        self._has_begun = True
        context.fencing.lift_holds(self._nodes)

    def _follow_moves(self) -> None:
        self._follow_nodes()
        super()._follow_moves()

    def _follow_nodes(self) -> None:
        """Raises Halted if someone has lifted a cordon, which is how people call a drain off."""
        if self._has_begun and (names := self._open_nodes()):
            message = f"someone has uncordoned {names[0]}"
            remedy = "run again if it is to be drained"
            raise Halted(blocker(Code.INTERRUPTED, names[0], message, remedy))
        for node in filter(None, map(self._cache.nodes.get, self._nodes)):
            if not node.ready:
                self._tracker.give_up_victims_on(node.name)

    def _wait_of(self, task: Task) -> str:
        waits_for = self._choose_next(task)
        task.defer(waits_for, self._clock.monotonic(), self._tracker.transitions)
        return waits_for

    def _choose_next(self, task: Task) -> str:
        """Puts first a move that need not wait. If there is none, returns what the first waits for.

        It also leaves out the pods that have gone by themselves.
        """
        simulation = self._cache.simulation(task.namespaces)
        pods = ((move, simulation.pod(move.pod)) for move in task.moves)
        left = [(move, pod) for move, pod in pods if pod and pod.uid == move.uid and pod.active]
        if left:  # otherwise the proof says that the fix is stale
            task.revise(move for move, _ in left)
        ties, waits = Ties(simulation), list[str]()
        for index, (move, pod) in enumerate(left):
            waits_for = self._wait_of_move(task, move) or self._trouble(simulation, move, pod)
            if not waits_for and not any(
                move.target == earlier.source or ties.share_domains(pod, other)
                for earlier, other in left[:index]
            ):
                unit = next(each for each in by_unit(task.moves) if move in each)
                task.revise((*unit, *(each for each in task.moves if each not in unit)))
                return ""
            waits.append(waits_for)
        return next(iter(waits), "")

    def _plan_the_rest(self) -> list[Blocker] | None:
        """Returns why the drain must give up. None after a new plan, or trouble that has passed."""
        plan = self._replanner.plan_the_rest()
        if plan is None:
            message, remedy = "no move that is left takes it off its node", "drain again"
            return [blocker(Code.STALE, pod.key, message, remedy) for pod in self._pods_to_evict()]
        if plan.moves:
            self._tasks = tasks_of(plan, self._cache.snapshot())
            return None
        found, simulation = _in_the_way(plan), self._cache.simulation()
        # The cluster went on while the plan was made, so a blocker may have passed already.
        are_passing = all(simulation.may_pass(b) or simulation.has_passed(b) for b in found)
        if not (are_passing and self._outwait(found)):
            # The run has already said why it leaves a workload alone.
            return [each for each in found if each.code != Code.COOLING]
        self._replanner.forget_attempts()
        return None

    def _await_the_last_pod(self) -> list[Blocker] | None:
        """Returns the pods that are stuck, or None if a pod has come that must be moved too."""
        waiting, clock = self._context.waiting, self._clock
        waiting.wait(lambda: False, self._cordoned_at + _BINDING_SECONDS - clock.monotonic())
        began, named = clock.monotonic(), set[str]()
        while not self._pods_to_evict():
            pods, nodes = residents(self._cache.snapshot(), self._request), self._cache.nodes
            running = [pod for pod in pods if not pod.finished and pod.node in nodes]
            if any(clock.now() < stuck_at(pod, nodes[pod.node], self._guards) for pod in running):
                began = clock.monotonic()
            elif running or not any(pod.terminating for pod in pods):
                return [stuck(pod, nodes[pod.node]) for pod in running]
            elif clock.monotonic() - began > _DELETION_SECONDS:
                return []
            for key in sorted({pod.key for pod in running} - named):
                log.info("waiting for %s to end", key)
                named.add(key)
            waiting.wait(lambda: False, _LOOK_SECONDS / 4)
        return None

    def _open_nodes(self) -> list[str]:
        nodes = self._cache.nodes
        return [name for name in self._nodes if name in nodes and not nodes[name].unschedulable]

    def _pods_to_evict(self) -> list[Pod]:
        snapshot, nodes = self._cache.snapshot(), self._cache.nodes
        pods = (pod for pod in residents(snapshot, self._request) if pod.node in nodes)
        return [pod for pod in pods if is_to_move(snapshot, pod, nodes[pod.node])]

    def _has_patience(self) -> bool:
        """A drain waits as long as for a replacement, from when a move last got further."""
        tracker = self._tracker
        if tracker.followed or tracker.transitions != self._progress[0]:
            self._progress = tracker.transitions, self._clock.monotonic()
        return self._clock.monotonic() - self._progress[1] < ready_timeout(self._guards)

    def _trouble(self, simulation: Simulation, move: Move, pod: Pod) -> str:
        """What keeps the pod and may pass. The proof allows for the run's own pods in flight."""
        flying = (state.move.workload_id for state in self._tracker.in_flight)
        if move.workload_id in flying or not self._has_patience():
            return ""
        if fresh := self._unsettled_sibling(simulation, move, pod):
            return f"{fresh.key} to settle"
        refused = simulation.refusal(pod, simulation.goals[0], move.strategy)
        if refused and simulation.may_pass(refused):
            return f"{move.workload} ({refused.message})"
        return ""

    def _unsettled_sibling(self, simulation: Simulation, move: Move, pod: Pod) -> Pod | None:
        """A sibling that has not settled may be the first replacement of a killed drain."""
        moved = (state.move.workload_id for state in self._tracker.all if state.settled)
        if not pod.ready or move.workload_id in moved:
            return None
        seconds, now = settle_seconds(self._guards, move.min_ready_seconds), self._clock.now()
        siblings = simulation.placement.shared(Health).replicas(pod)
        return next((p for p in siblings if p.ready and not p.is_available(seconds, now)), None)

    def _outwait(self, blockers: Sequence[Blocker]) -> bool:
        """Waits for the blockers to pass, and returns whether they did so in time."""

        def lasts(subject: str) -> bool:
            simulation = self._cache.simulation([subject.partition("/")[0]])
            pod = simulation.pod(subject)
            refused = pod and simulation.refusal(pod, simulation.goals[0])
            return bool(refused and simulation.may_pass(refused))

        for each in blockers:
            patience = format_duration(ready_timeout(self._guards))
            message = f"waiting up to {patience} for {each.subject}: {each.message}"
            self._context.journal.note("wait", message, code=each.code, subject=each.subject)
        while self._has_patience():
            self._context.waiting.wait(lambda: False, _LOOK_SECONDS)
            if not any(lasts(each.subject) for each in blockers):
                return True
        return False
