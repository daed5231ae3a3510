"""The `lifetime` goal: replace the pods that have lived too long, or too long in some state."""

from collections.abc import Iterable, Iterator

from rebalance.goals.goal import GoalSettings, Needs
from rebalance.goals.per_pod.base import PerPodGoal, exit_codes_of, is_owned_by, passes, states_of
from rebalance.model.pods import Condition, Pod
from rebalance.model.values.durations import format_duration
from rebalance.placement.arrays import Mask
from rebalance.policy.values import Duration, Section, Word

_ROUTINE = ("PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady")


class ConditionSettings(Section, frozen=True):
    """A test of a pod's conditions. One condition must match every key that is given."""

    type: Word = ""
    status: Word = ""
    reason: Word = ""
    min_age: Duration = Duration(0)  # since its last transition

    def __post_init__(self) -> None:
        if not (self.type or self.status or self.reason or self.min_age):
            raise ValueError("a condition needs a type, a status, a reason or a minAge")
        if self.status == "True" and not self.reason and self.type in _ROUTINE:
            raise ValueError(f"{self.type}=True is not recorded; use `states`, or Ready=True")

    def matches(self, condition: Condition, now: float) -> bool:
        return (
            self.type in ("", condition.type)
            and self.status in ("", condition.status)
            and self.reason in ("", condition.reason)
            and now - condition.since >= self.min_age
        )


class LifetimeSettings(GoalSettings, frozen=True):
    max_age: Duration = Duration(86400)
    states: tuple[Word, ...] = ()
    exit_codes: tuple[int, ...] = ()
    conditions: tuple[ConditionSettings, ...] = ()
    owner_kinds: tuple[Word, ...] = ()
    exclude_owner_kinds: tuple[Word, ...] = ()
    include_init_containers: bool = False

    def __post_init__(self) -> None:
        if not (self.max_age or self.picks_by_state):
            raise ValueError("with a maxAge of 0, give states, exitCodes or conditions")
        if self.owner_kinds and self.exclude_owner_kinds:
            raise ValueError("give `ownerKinds` or `excludeOwnerKinds`, not both")

    @property
    def picks_by_state(self) -> bool:
        return bool(self.states or self.exit_codes or self.conditions)

    def needs(self) -> Needs:
        return Needs(finished_pods=self.picks_by_state)


class Lifetime(PerPodGoal[LifetimeSettings]):
    name = "lifetime"
    rank = 82
    settings_type = LifetimeSettings
    gains = "end {} more pods that are past their lifetime"
    takes_finished = True
    label = "Pods past their lifetime"
    remedy = "end a pod of {subject} that is past its lifetime"
    may_return = True
    takes_sick = True

    def candidates(self) -> Iterator[Pod]:
        yield from self.placement.pods()
        if self.settings.picks_by_state:
            yield from (pod for pod in self.placement.snapshot.pods if pod.finished)

    def violation(self, pod: Pod) -> int:
        settings, snapshot = self.settings, self.placement.snapshot
        old = not pod.predicted and snapshot.taken_at - pod.created > settings.max_age
        return int(
            old
            and (self._is_in_state(pod) if settings.picks_by_state else not pod.finished)
            and (not settings.owner_kinds or is_owned_by(snapshot, pod, settings.owner_kinds))
            and not is_owned_by(snapshot, pod, settings.exclude_owner_kinds)
        )

    def problem_of(self, pod: Pod) -> str:
        state = " and in a listed state" if self.settings.picks_by_state else ""
        return f"older than {format_duration(self.settings.max_age)}{state}"

    def avoided(self, victim: Pod) -> Iterable[Mask]:
        """An unready victim's node may be the cause."""
        return () if victim.ready else self.nodes_of_violators(victim)

    def _is_in_state(self, pod: Pod) -> bool:
        settings, now = self.settings, self.placement.snapshot.taken_at
        init = settings.include_init_containers
        ready = [Condition("Ready", "True", since=pod.ready_at or now)] if pod.ready else []
        conditions = [*pod.conditions, *ready]
        met = (each.matches(one, now) for each in settings.conditions for one in conditions)
        states, codes = states_of(pod, with_init=init), exit_codes_of(pod, with_init=init)
        in_state = passes(settings.states, states) and passes(settings.exit_codes, codes)
        return in_state and (not settings.conditions or any(met))
