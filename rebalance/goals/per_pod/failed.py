"""The `failed` goal: clear away the pods that have failed."""

from collections.abc import Iterator

from rebalance.goals.goal import GoalSettings, Needs
from rebalance.goals.per_pod.base import PerPodGoal, exit_codes_of, is_owned_by, passes, states_of
from rebalance.model.pods import Pod
from rebalance.policy.values import Duration, Word


class FailedSettings(GoalSettings, frozen=True):
    min_age: Duration = Duration(3600)  # since the pod was created
    reasons: tuple[Word, ...] = ()
    exit_codes: tuple[int, ...] = ()
    exclude_owner_kinds: tuple[Word, ...] = ()
    include_init_containers: bool = False

    def needs(self) -> Needs:
        return Needs(finished_pods=True)


class Failed(PerPodGoal[FailedSettings]):
    name = "failed"
    rank = 90
    settings_type = FailedSettings
    gains = "clear {} more failed pods"
    takes_finished = True
    label = "Failed pods"
    remedy = "clear a failed pod of {subject}"

    def candidates(self) -> Iterator[Pod]:
        return (pod for pod in self.placement.snapshot.pods if pod.finished)

    def violation(self, pod: Pod) -> int:
        settings, snapshot = self.settings, self.placement.snapshot
        init = settings.include_init_containers
        return int(
            pod.phase == "Failed"
            and snapshot.taken_at - pod.created >= settings.min_age
            and passes(settings.reasons, states_of(pod, with_init=init))
            and passes(settings.exit_codes, exit_codes_of(pod, with_init=init))
            and not is_owned_by(snapshot, pod, settings.exclude_owner_kinds)
        )

    def problem_of(self, pod: Pod) -> str:
        return "that failed"
