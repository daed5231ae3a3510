"""The `restarts` goal: replace the pods whose containers have restarted too often."""

from rebalance.goals.goal import GoalSettings
from rebalance.goals.offences import Offences, states_of
from rebalance.model.pods import Pod
from rebalance.policy.values import Positive


class RestartsSettings(GoalSettings, frozen=True):
    min_restarts: Positive = 100  # of all its containers together
    states: tuple[str, ...] = ()
    include_init_containers: bool = False


class Restarts(Offences[RestartsSettings]):
    name = "restarts"
    rank = 80
    settings_type = RestartsSettings
    gains = "replace {} more pods that keep restarting"
    label = "Pods that keep restarting"
    remedy = "replace a pod of {subject} that keeps restarting"
    may_return = True
    takes_sick = True

    def offence(self, pod: Pod) -> int:
        settings, init = self.settings, self.settings.include_init_containers
        if pod.finished or pod.restarts + pod.init_restarts * init < settings.min_restarts:
            return 0
        return int(not settings.states or bool(states_of(pod, with_init=init) & {*settings.states}))

    def complaint(self, pod: Pod) -> str:
        return f"with {self.settings.min_restarts} restarts or more"
