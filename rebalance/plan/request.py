"""What a plan is asked for, besides the policy's goals, and what went before it."""

from collections.abc import Mapping
from dataclasses import dataclass

from frozendict import frozendict

from rebalance.model.pods import Pod
from rebalance.plan.plan import Move, Plan


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """A `subject` or `nodes_to_empty` takes the place of the policy's goals."""

    subject: str = ""  # namespace/name of the one waiting pod or workload to serve
    new_pods: tuple[Pod, ...] = ()  # demand that the snapshot does not have yet
    nodes_to_empty: tuple[str, ...] = ()
    cooling: Mapping[str, float] = frozendict()  # by workload, when its cooldown ends
    refilled_slots: int = 0  # of those that recent runs made, if most went to small pods
    made: tuple[Move, ...] = ()  # earlier in the run; they count against the budgets
    surge_denied: frozenset[str] = frozenset()  # namespaces whose pods we may not patch
    own_victims: frozenset[str] = frozenset()  # UIDs; the run knows whom their room is for

    @classmethod
    def of(cls, plan: Plan) -> "PlanRequest":
        return cls(subject=plan.only, nodes_to_empty=plan.drains)


POLICY_GOALS = PlanRequest()
