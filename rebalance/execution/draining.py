"""What a drain adds to a run: the cordon, patience with passing trouble, and the last pod's end."""

import logging
import time
from collections.abc import Callable, Sequence

from rebalance.checker.later_places import Ties
from rebalance.cluster.writes import cordons
from rebalance.execution.context import RunContext
from rebalance.execution.halts import Halted
from rebalance.execution.replanning import Replanner
from rebalance.execution.tasks import Task, tasks_of
from rebalance.goals.drain import is_to_move, stuck, stuck_at
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.nodes import CORDON
from rebalance.model.pods import Pod
from rebalance.model.values.durations import format_duration
from rebalance.plan.plan import Move, Plan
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
    """Those that keep a drain from beginning. It waits for the others, or names them at its end."""
    found = (each for each in plan.blockers if each.code != Code.VICTIM_STUCK)
    return [each for each in found if not simulation.may_pass(each)]


class Draining:
    def __init__(self, context: RunContext, nodes: Sequence[str], replanner: Replanner) -> None:
        self._context, self._nodes, self._replanner = context, nodes, replanner
        self._cache, self._guards = context.cache, context.policy.guards
        self._cordoned_at, self._has_begun = 0.0, False
        self._progress = 0, time.monotonic()  # the moves' transitions, and since when

    @property
    def is_cordoned(self) -> bool:
        return not self._open_nodes()

    def cordon(self) -> None:
        """Waits until the watch shows it, the best sign that the scheduler knows too."""
        context = self._context

        def are_tainted() -> bool:
            nodes = filter(None, map(self._cache.nodes.get, self._nodes))
            return all(CORDON in node.taints for node in nodes)

        if nodes := self._open_nodes():
            context.journal.write("cordon", f"cordoning {', '.join(nodes)}", nodes=nodes)
            for name in nodes:
                cordons.cordon(context.api, name)
            context.waiting.wait(lambda: self.is_cordoned, _ECHO_SECONDS)
            self._cordoned_at = time.monotonic()
            context.waiting.linger(are_tainted, _TAINT_SECONDS)
        self._has_begun = True
        context.fencing.lift_holds(self._nodes)

    def follow(self) -> None:
        """Raises Halted if someone has lifted a cordon, which is how people call a drain off."""
        for name in self._open_nodes() if self._has_begun else ():
            message, remedy = f"someone has uncordoned {name}", "run again if it is to be drained"
            raise Halted.of(blocker(Code.INTERRUPTED, name, message, remedy), harmful=False)
        for node in filter(None, map(self._cache.nodes.get, self._nodes)):
            if not node.ready:
                self._cache.tracker.give_up_victims_on(node.name)

    def choose_next(self, task: Task, wait_of: Callable[[Move], str]) -> str:
        """Puts first a move that need not wait. If there is none, returns what the first waits for.

        It also leaves out the pods that have gone by themselves.
        """
        simulation = self._cache.simulation(task.namespaces)
        pods = ((move, simulation.pod(move.pod)) for move in task.moves)
        left = [(move, pod) for move, pod in pods if pod and pod.uid == move.uid and pod.active]
        # If none is left, the proof says that the fix is stale.
        task.moves = tuple(move for move, _ in left) or task.moves
        ties, waits = Ties(simulation), list[str]()
        for index, (move, pod) in enumerate(left):
            waits_for = wait_of(move) or self._trouble(simulation, move, pod)
            if not waits_for and not any(
                move.target == earlier.source or ties.share_domains(pod, other)
                for earlier, other in left[:index]
            ):
                task.moves = (move, *(each for each in task.moves if each is not move))
                return ""
            waits.append(waits_for)
        return next(iter(waits), "")

    def the_rest(self) -> tuple[list[Task], list[Blocker] | None]:
        """Once nothing is in flight: fixes for the pods that are left, or else why it must give up.

        There is neither after it has waited for trouble that has passed.
        """
        plan = self._replanner.plan_the_rest()
        if plan is None:
            message, remedy = "no move that is left takes it off its node", "drain again"
            pods = self.pods_to_evict()
            return [], [blocker(Code.STALE, pod.key, message, remedy) for pod in pods]
        if plan.moves:
            return tasks_of(plan, self._cache.snapshot()), None
        found = [each for each in plan.blockers if each.code != Code.VICTIM_STUCK]
        if lasting_blockers(self._cache.simulation(), plan) or not self._outwait(found):
            # The run has already said why it leaves a workload alone.
            return [], [each for each in found if each.code != Code.COOLING]
        self._replanner.forget_attempts()
        return [], None

    def await_the_last_pod(self) -> list[Blocker] | None:
        """Returns the pods that are stuck, or None if a pod has come that must be moved too."""
        waiting = self._context.waiting
        waiting.wait(lambda: False, self._cordoned_at + _BINDING_SECONDS - time.monotonic())
        began, named = time.monotonic(), set[str]()
        while not self.pods_to_evict():
            pods, nodes = residents(self._cache.snapshot(), self._nodes), self._cache.nodes
            running = [pod for pod in pods if not pod.finished and pod.node in nodes]
            if any(time.time() < stuck_at(pod, nodes[pod.node], self._guards) for pod in running):
                began = time.monotonic()
            elif running or not any(pod.terminating for pod in pods):
                return [stuck(pod, nodes[pod.node]) for pod in running]
            elif time.monotonic() - began > _DELETION_SECONDS:
                return []
            for key in sorted({pod.key for pod in running} - named):
                log.info("waiting for %s to end", key)
                named.add(key)
            waiting.wait(lambda: False, _LOOK_SECONDS / 4)
        return None

    def _open_nodes(self) -> list[str]:
        nodes = self._cache.nodes
        return [name for name in self._nodes if name in nodes and not nodes[name].unschedulable]

    def pods_to_evict(self) -> list[Pod]:
        snapshot, nodes = self._cache.snapshot(), self._cache.nodes
        pods = (pod for pod in residents(snapshot, self._nodes) if pod.node in nodes)
        return [pod for pod in pods if is_to_move(snapshot, pod, nodes[pod.node])]

    def _has_patience(self) -> bool:
        """It waits as long as for a replacement, counted from when a move last got further."""
        tracker = self._cache.tracker
        if tracker.followed or tracker.transitions != self._progress[0]:
            self._progress = tracker.transitions, time.monotonic()
        return time.monotonic() - self._progress[1] < ready_timeout(self._guards)

    def _trouble(self, simulation: Simulation, move: Move, pod: Pod) -> str:
        """What keeps the pod and may pass. The proof allows for the run's own pods in flight."""
        flying = (state.move.workload_id for state in self._cache.tracker.in_flight)
        if move.workload_id in flying or not self._has_patience():
            return ""
        if fresh := self._unsettled_sibling(simulation, move, pod):
            return f"{fresh.key} to settle"
        refused = simulation.refusal(pod, simulation.goals[0], move.strategy)
        return (
            f"{move.workload} ({refused.message})"
            if refused and simulation.may_pass(refused)
            else ""
        )

    def _unsettled_sibling(self, simulation: Simulation, move: Move, pod: Pod) -> Pod | None:
        """It may be the first replacement of a drain that was killed."""
        moved = (state.move.workload_id for state in self._cache.tracker.all if state.settled)
        if not pod.ready or move.workload_id in moved:
            return None
        seconds, now = settle_seconds(self._guards, move.min_ready_seconds), time.time()
        siblings = simulation.placement.shared(Health).replicas(pod)
        return next((p for p in siblings if p.ready and not p.is_available(seconds, now)), None)

    def _outwait(self, blockers: Sequence[Blocker]) -> bool:
        """Whether they have passed in time."""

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
