"""A run in the replay: the product plans and steers, and the scheduler places what it moves."""

import dataclasses
from collections import Counter

from msgspec.structs import replace

from benchmarks.training.objects import EPOCH, job_name, objects_of
from rebalance.checker.checker import Checker
from rebalance.explanation.plans import make_plan
from rebalance.holds.fences import holds_after
from rebalance.plan.history import History
from rebalance.plan.plan import Step, by_unit
from rebalance.plan.request import POLICY_GOALS
from rebalance.policy.schema import default_goals
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import InFlight
from rebalance.solver.steering.steering import steer_again
from tests.inputs import from_objects


class Runs:
    """Call it with a timeline to make one run."""

    def __init__(self, policy, *, may_skip=True):
        self._policy = policy
        self._may_skip = may_skip and policy.goals == default_goals()
        self._made = []  # the moves of the present run
        self.counts = Counter()

    def __call__(self, timeline):
        """If a fix goes stale, the rest is planned again with what is left of the budgets."""
        self.counts["runs"] += 1
        self._made = []
        while not (self._may_skip and _nothing_to_gain(timeline)):
            before, steps = len(self._made), list(self._plan(timeline).steps())
            is_done = all(self._make(timeline, s, steps[n:]) for n, s in enumerate(steps, 1))
            if is_done or len(self._made) == before:
                break

    def _inputs(self, timeline):
        jobs, now = [*timeline.running.values(), *timeline.waiting], timeline.now
        snapshot = from_objects(objects_of(timeline.places.count, jobs, now), EPOCH + now)
        nodes = tuple(replace(node, fence=timeline.holds.get(node.name)) for node in snapshot.nodes)
        moved = {move.pod for move in self._made}
        replacements = frozenset(pod.uid for pod in snapshot.pods if pod.key in moved)
        history = History(made=tuple(self._made), untouchable=replacements)
        return dataclasses.replace(snapshot, nodes=nodes), self._policy, POLICY_GOALS, history

    def _plan(self, timeline):
        snapshot, *others = self._inputs(timeline)
        plan = make_plan(snapshot, *others)
        timeline.holds = holds_after(plan, snapshot.holds, snapshot.taken_at)
        self.counts.update({"plans": 1, "plans out of time": int(plan.timed_out)})
        return plan

    def _make(self, timeline, step, later):
        """Proves each unit's moves again in its turn. Returns whether the fix was completed."""
        fences, begun = (), False
        while step.moves:
            inputs, in_flight = self._inputs(timeline), InFlight(begun=begun)
            checker = Checker(*inputs)
            step = checker.refusal(step) or steer_again(
                Simulation(*inputs), checker, step, in_flight, fences, timeline.held(), later
            )
            if not isinstance(step, Step):
                self.counts["dropped fixes" if begun else "skipped fixes"] += 1
                return False
            moves = by_unit(step.moves)[0]
            job, fences, begun = timeline.running[job_name(moves[0].pod)], moves[0].fences, True
            timeline.restart(job, fences)
            self._made += moves
            self.counts["moves"] += len(moves)
            if not (job.nodes and set(job.nodes) <= set(moves[0].landing_set)):
                self.counts["missed landings"] += 1
                return False
            step = Step(step.fix, step.moves[len(moves) :])
        return True


def _nothing_to_gain(timeline):
    """Whether a plan for the default goals is sure to be empty.

    Those goals set no holds, and move a Job's pod only to start one that waits. Every victim needs
    a new place, so that cannot be done for a job that asks for more GPUs than are free in all.
    """
    free = timeline.places.free
    return all(job.gpus > free for job in timeline.waiting)
