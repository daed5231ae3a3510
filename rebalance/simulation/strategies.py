"""Which strategy the policy would use for a pod, and why another cannot be used."""

from collections.abc import Callable

from rebalance.cli.flags import Flag
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.placement.placement import Placement
from rebalance.plan.history import History
from rebalance.plan.strategy import Strategy
from rebalance.policy.schema import Policy
from rebalance.protection.surge import SurgeRules, may_not_go_down
from rebalance.protection.suspension import suspendable
from rebalance.protection.units import Units

_LIFTED_BY_SURGE = (Code.ONLY_REPLICA, Code.PDB_EXHAUSTED)
_LIFTED_BY_SUSPENSION = (Code.JOB_WOULD_FAIL, Code.TOPOLOGY_PINNED)


class Strategies:
    def __init__(self, placement: Placement, policy: Policy, history: History) -> None:
        self._placement, self._surge, self._history = placement, policy.surge, history
        self._suspends = policy.jobs.suspend

    def chosen_for(self, pod: Pod) -> Strategy:
        if self._suspends and not self._suspension_obstacle(pod):
            return Strategy.SUSPEND
        if self._surge == "never" or pod.finished:
            return Strategy.EVICT
        wanted = self._surge == "always" or may_not_go_down(self._placement, pod)
        return Strategy.SURGE if wanted and not self._surge_obstacle(pod) else Strategy.EVICT

    def refusal(self, pod: Pod, strategy: Strategy) -> Blocker | None:
        """Why a planned move cannot use its strategy any more."""
        if strategy is Strategy.EVICT:
            return None
        if strategy is Strategy.SUSPEND:
            why = self._suspension_obstacle(pod) if self._suspends else "jobs.suspend is false"
            return blocker(Code.STALE, pod.key, f"it cannot be suspended: {why}") if why else None
        is_off = "the policy has surge: never" if self._surge == "never" else ""
        why = self._surge_obstacle(pod) or is_off
        return blocker(Code.STALE, pod.key, f"it cannot surge: {why}") if why else None

    def with_alternative(
        self, pod: Pod, refused: Blocker, refusal_under: Callable[[Strategy], Blocker | None]
    ) -> Blocker:
        """Adds to an eviction's refusal that another strategy would do, or why it would not."""
        if refused.code in _LIFTED_BY_SUSPENSION and self._placement.shared(Units).job_of(pod):
            return self._with_suspension(pod, refused)
        if refused.code not in _LIFTED_BY_SURGE:
            return refused
        why, is_on = self._surge_obstacle(pod), self._surge != "never"
        if why and is_on:
            return refused.replace(cause=f"{refused.cause}, and it cannot surge: {why}")
        if why or is_on or refusal_under(Strategy.SURGE):
            return refused
        remedy = (
            f"add {Flag.SURGE} needed: it then has no outage, if it handles SIGTERM as in a rollout"
        )
        return refused.replace(remedy=f"{remedy}; or {refused.remedy}")

    def could_surge(self, pod: Pod) -> bool:
        """Whether `surge: needed` would have the pod surge, which this policy does not."""
        is_wanted = self._surge == "never" and may_not_go_down(self._placement, pod)
        return is_wanted and not self._surge_obstacle(pod)

    def _with_suspension(self, pod: Pod, refused: Blocker) -> Blocker:
        if why := self._suspension_obstacle(pod):
            cause = f"{refused.cause}, and it cannot be suspended: {why}"
            return refused.replace(cause=cause) if self._suspends else refused
        remedy = "set jobs.suspend to true, so that the job is suspended and resumed"
        return refused.replace(remedy=remedy)

    def _surge_obstacle(self, pod: Pod) -> str:
        denied = self._history.denied.get((Strategy.SURGE, pod.namespace))
        return denied or self._placement.shared(SurgeRules).obstacle(pod)

    def _suspension_obstacle(self, pod: Pod) -> str:
        found = suspendable(self._placement, pod)
        denied = self._history.denied.get((Strategy.SUSPEND, pod.namespace), "")
        return found if isinstance(found, str) else denied
