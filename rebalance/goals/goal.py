"""What a goal must provide. The solver, the checker and the reports need nothing else."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from msgspec import field

from rebalance.controllers.replacement import Replacements
from rebalance.goals.findings import Finding
from rebalance.model.blockers import Blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask
from rebalance.plan.history import NO_HISTORY
from rebalance.plan.request import POLICY_GOALS, Request
from rebalance.policy.schema import Policy, Protect, Select
from rebalance.policy.values import KeysOf, Section
from rebalance.scheduler.framework import Scheduler

Costs: TypeAlias = Mapping[Hashable, Counts]
"""How each part of a measure changes, for each node; a lower measure is better.

A part is whatever the goal counts apart, such as one spread rule. One left out does not change.
An array of one element stands for every node.
"""


Measures: TypeAlias = Mapping[Hashable, int]
"""The value of each part of a measure, or how it changes. A part left out is 0."""


class Needs(NamedTuple):
    """What a live snapshot must include, besides what it always does."""

    finished_pods: bool = False
    usage: Literal["", "metrics", "prometheus"] = ""
    query: str = ""  # for Prometheus


class GoalSettings(Section, frozen=True):
    """What every goal takes, besides its own keys."""

    # `select` narrows the policy's, and `protect` overrides it key by key.
    select: Annotated[dict[str, Any], KeysOf(Select)] = field(default_factory=dict)
    protect: Annotated[dict[str, Any], KeysOf(Protect)] = field(default_factory=dict)

    def needs(self) -> Needs:
        return Needs()

    def check(self, policy: Policy) -> None:
        """Raises PolicyError if these settings do not go with the rest of the policy."""


_Settings = TypeVar("_Settings", bound=GoalSettings)


class Goal(ABC, Generic[_Settings]):
    """A goal answers for the placement as it is now, so it may cache only what cannot change."""

    name: ClassVar[str]  # its key in the policy
    rank: ClassVar[int]  # a fix may worsen only the goals with a larger number
    settings_type: ClassVar[type[GoalSettings]] = GoalSettings
    gains: ClassVar[str]  # completes "More evictions could ...", with {} for the amount
    higher_is_better: ClassVar[bool] = False  # of its figures
    may_return = False  # the replacement may land on the source
    takes_last_resorts = False  # see checker.harmlessness.last_resorts
    makes_slots: ClassVar[bool] = False  # nobody waits for the room that it makes
    makes_room: ClassVar[bool] = False  # its fixes clear nodes for other pods to use
    restarts_gangs: ClassVar[bool] = False  # it is worth stopping every member of a gang for
    names_source: ClassVar[bool] = False  # the summary of each fix has {source} in it
    in_policy: ClassVar[bool] = True
    has_fixed_costs: ClassVar[bool] = False  # where a pod is better off depends on no other pod
    takes_finished: ClassVar[bool] = False  # its victims may have ended already
    takes_sick: ClassVar[bool] = False  # its victims may be unready

    def __init__(self, scheduler: Scheduler, policy: Policy, settings: _Settings) -> None:
        self.scheduler = scheduler
        self.placement = scheduler.placement
        self.policy = policy
        self.settings = settings
        self.replacements = Replacements(self.placement.snapshot, policy)
        self.request: Request = POLICY_GOALS
        self.history = NO_HISTORY

    @abstractmethod
    def figures(self) -> dict[str, int]:
        """What reports show of the measure, by label."""

    # The checker judges by these, and by none of the costs that the solver optimises.

    @abstractmethod
    def measure(self, pods: Collection[Pod]) -> Measures:
        """The measure; lower is better. Parts that do not depend on these pods may be left out."""

    def improvement(self, change: Measures) -> int:
        """The gain of a change: above zero if the goal is better off, below if it is worse off."""
        return -sum(change.values())

    def node_classes(self, pod: Pod) -> Iterable[Counts | Mask]:
        """Nodes that agree in every array give the same measure, whichever gets the pod."""
        return ()

    def most_evictions(self, change: Measures) -> float:
        """How many evictions an improvement is worth."""
        return math.inf

    # The solver searches by these.

    @abstractmethod
    def findings(self) -> Iterable[Finding]:
        """What could be better, the most pressing first."""

    def arrival_cost(self, pod: Pod) -> Costs:
        """What putting this pod, which is on no node now, on each node would do to the measure."""
        return {}

    def departure_cost(self, pod: Pod) -> Costs:
        """What taking this pod off its node would do to the measure."""
        source = self.placement.index[pod.node]
        with self.placement.trial():
            self.placement.remove(pod)
            costs = self.arrival_cost(pod)
        return {part: -at_node(cost, source) for part, cost in costs.items()}

    def order(self, costs: Costs) -> list[Counts]:
        """A change as numbers to compare with zero in turn: the first that is not zero decides."""
        return [total(costs.values())]

    def forbidden_nodes(self, victim: Pod) -> Iterable[tuple[Mask, str]]:
        """Nodes on which this goal's own moves must not land, whatever the costs say.

        Each reason completes "the replacement could land on <node>, ...".
        """
        return ()

    def keeps(self, victim: Pod) -> str:
        """Why this goal may not move the pod now, wherever to; empty if it may."""
        return ""

    def avoided(self, victim: Pod) -> Iterable[Mask]:
        """Nodes on which the replacement should land only if no other will do, the worst first."""
        return ()

    def blockers(self) -> Iterable[Blocker]:
        """What is wrong and is no finding, because no eviction could mend it."""
        return ()


def at_node(cost: Counts, position: int) -> Counts:
    return cost if len(cost) == 1 else cost[position : position + 1]


def total(costs: Iterable[Counts]) -> Counts:
    return sum(costs, np.zeros(1, np.int64))
