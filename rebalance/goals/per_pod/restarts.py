"""The `restarts` goal: replace the pods whose containers have restarted too often."""

from collections.abc import Iterable

from rebalance.goals.goal import GoalSettings
from rebalance.goals.per_pod.base import PerPodGoal, passes, states_of
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.policy.schema import Policy
from rebalance.policy.values import Positive, Word
from rebalance.scheduler.framework import Scheduler


class RestartsSettings(GoalSettings, frozen=True):
    min_restarts: Positive = 100  # of all its containers together
    states: tuple[Word, ...] = ()
    include_init_containers: bool = False
    same_node: bool = False  # evict even a pod that can only come back to its node


class Restarts(PerPodGoal[RestartsSettings]):
    name = "restarts"
    rank = 80
    settings_type = RestartsSettings
    gains = "replace {} more pods that keep restarting"
    label = "Pods that keep restarting"
    remedy = "replace a pod of {subject} that keeps restarting"
    takes_sick = True

    def __init__(self, scheduler: Scheduler, policy: Policy, settings: RestartsSettings) -> None:
        super().__init__(scheduler, policy, settings)
        self.may_return = settings.same_node

    def avoided(self, victim: Pod) -> Iterable[Mask]:
        """The victim's node may be why it crashes."""
        return self.nodes_of_violators(victim)

    def violation(self, pod: Pod) -> int:
        settings, init = self.settings, self.settings.include_init_containers
        if pod.finished or pod.restarts + pod.init_restarts * init < settings.min_restarts:
            return 0
        return int(passes(settings.states, states_of(pod, with_init=init)))

    def problem_of(self, pod: Pod) -> str:
        return f"with {self.settings.min_restarts} restarts or more"
