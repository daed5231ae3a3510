"""Why a running pod is or is not moved."""

import dataclasses
from functools import cached_property

import numpy as np

from rebalance.commands.planning import Pipeline
from rebalance.model.blockers import Blocker
from rebalance.model.pods import Pod
from rebalance.model.values.wording import gpu_time
from rebalance.plan.plan import Plan
from rebalance.plan.request import POLICY_GOALS
from rebalance.results.explanation import Answer
from rebalance.simulation.simulation import Simulation


@dataclasses.dataclass
class Running:
    """Answers for running pods. It makes a plan only if no protection gives the answer."""

    pipeline: Pipeline
    simulation: Simulation  # for the policy's goals

    def answer(self, subject: str, pod: Pod) -> Answer:
        return Answer(subject, "running", *self._judge(pod), pods=(pod.key,))

    def _judge(self, pod: Pod) -> tuple[str, str, str]:
        """The verdict's code, message and remedy."""
        simulation = self.simulation
        goals = simulation.goals or [simulation.pending]
        refusals = [simulation.refusal(pod, goal) for goal in goals]
        if all(refusals) and (first := refusals[0]):
            return first.code, f"it is not moved: {first.message}", first.remedy
        for fix, moves in self._plan.steps():
            for move in (each for each in moves if each.pod == pod.key):
                how = f"moves it from {move.source} to {move.target}"
                if move.is_of_gang:
                    how = f"restarts {move.unit} as a whole, with this pod on {move.target}"
                why = f"the plan {how}, to {fix.summary}"
                if move.lost_gpu_seconds:
                    why += f"; that loses {gpu_time(move.lost_gpu_seconds)} of work"
                return "moved", why, 'to keep it, annotate it with rebalance/evict: "false"'
        if blocked := self._blocker_of(pod):
            return blocked.code, f"it is not moved: {blocked.message}", blocked.remedy
        names = ", ".join(goal.name for goal in simulation.goals) or "none is on"
        message = f"it may be moved, but the plan for the policy's goals ({names}) does not need it"
        if not self._has_other_spot(pod):
            message += "; no other node would take its replacement now"
        return "stays", message, "a goal that it falls short of would move it: see `goals`"

    def _blocker_of(self, pod: Pod) -> Blocker | None:
        waiting = {key for demand in self.simulation.pending.demands for key in demand.names}
        subjects = [pod.key, *({self.pipeline.snapshot.workload_key(pod)} - waiting)]
        found = (each for key in subjects for each in self._plan.blockers if each.subject == key)
        return next(found, None)

    def _has_other_spot(self, pod: Pod) -> bool:
        simulation = self.simulation
        feasible = simulation.scheduler.feasible(simulation.replacement(pod).pod)
        return bool(np.any(feasible & ~simulation.mask([pod.node])))

    @cached_property
    def _plan(self) -> Plan:
        return self.pipeline.plan(POLICY_GOALS)
