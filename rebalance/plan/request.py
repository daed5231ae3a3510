"""What a plan is asked for, besides the policy's goals, and what went before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from frozendict import frozendict

from rebalance.model.workloads import WorkloadId
from rebalance.plan.plan import Move, Plan
from rebalance.snapshot.manifests import Manifest, from_document


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """A `subject` or `nodes_to_empty` takes the place of the policy's goals."""

    subject: str = ""  # namespace/name of the one waiting pod or workload to serve
    manifests: tuple[Manifest, ...] = ()  # all their pods, which do not exist yet, are the subject
    hold_seconds: int = 0  # for which their room is reserved
    nodes_to_empty: tuple[str, ...] = ()
    cooling: Mapping[WorkloadId, float] = frozendict()  # when each workload's cooldown ends
    left_today: int | None = None  # of budgets.perDay, which no flag raises
    refilled_slots: int = 0  # of those that recent runs made, if most went to small pods
    made: tuple[Move, ...] = ()  # earlier in the run; they count against the budgets
    surge_denied: Mapping[str, str] = frozendict()  # by namespace, why its pods cannot surge
    unfenceable: frozenset[str] = frozenset()  # nodes on which a fence is refused
    own_victims: frozenset[str] = frozenset()  # UIDs; the run knows whom their room is for

    @classmethod
    def of(cls, plan: Plan) -> "PlanRequest":
        return cls(
            subject=plan.only,
            nodes_to_empty=plan.drains,
            manifests=tuple(map(from_document, plan.manifests)),
            hold_seconds=plan.hold_seconds * bool(plan.manifests),
        )

    def for_manifests(self, manifests: Sequence[Manifest], hold_seconds: int = 0) -> "PlanRequest":
        subject = ", ".join(each.key for each in manifests)
        return replace(self, subject=subject, manifests=tuple(manifests), hold_seconds=hold_seconds)


POLICY_GOALS = PlanRequest()
