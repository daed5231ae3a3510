"""The common part of the goals that judge each pod by itself, and count the violations."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import ClassVar, TypeVar

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.goals.findings import Evacuation
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.placement.arrays import Mask

_Settings = TypeVar("_Settings", bound=GoalSettings)


class PerPodGoal(Goal[_Settings]):
    """A replacement is free of its victim's violation, unless `arrival_cost` says otherwise."""

    label: ClassVar[str]  # of the count of violating pods
    remedy: ClassVar[str]  # the format of a finding's remedy, with {subject} for the workload

    @abstractmethod
    def violation(self, pod: Pod) -> int:
        """How much this bound or finished pod adds to the measure."""

    @abstractmethod
    def problem_of(self, pod: Pod) -> str:
        """The words that complete "web has 2 pods ...", judging by one of them."""

    def candidates(self) -> Iterable[Pod]:
        return self.placement.pods()

    def figures(self) -> dict[str, int]:
        return {self.label: len(self.violators())}

    def measure(self, pods: Collection[Pod]) -> Measures:
        return {self.name: self.excess({pod: self.violation(pod) for pod in self.present(pods)})}

    def present(self, pods: Collection[Pod]) -> set[Pod]:
        """The given pods that are on a node or have finished, as they are now."""
        now = (pod if pod.finished else self.placement.pod(pod.key) for pod in pods)
        return {pod for pod in now if pod and (pod.node or pod.finished)}

    def findings(self) -> Iterator[Evacuation]:
        """A finding for each workload, starting with that of the oldest violating pod."""
        groups: defaultdict[tuple[str, bool], dict[Pod, int]] = defaultdict(dict)
        violators = self.violators()
        for pod in sorted(violators, key=lambda pod: (pod.created, pod.namespace, pod.name)):
            groups[self.placement.snapshot.workload_key(pod), pod.finished][pod] = violators[pod]
        for (subject, _), relief in groups.items():
            pods = counted(len(relief), "pod")
            yield Evacuation(
                subject=subject,
                problem=f"has {pods} {self.problem_of(next(iter(relief)))}",
                remedy=self.remedy.format(subject=subject),
                tier=self.tier(relief),
                relief=relief,
                excess=self.excess(relief),
            )

    def tier(self, relief: dict[Pod, int]) -> int:
        return 0

    def excess(self, relief: dict[Pod, int]) -> int:
        """What moving all of these pods would take off the measure."""
        return sum(relief.values())

    def violators(self) -> dict[Pod, int]:
        index = self.placement.index
        return {
            pod: amount
            for pod in self.candidates()
            if (pod.finished or pod.node in index)
            and not pod.leaving
            and (amount := self.violation(pod))
            and not belongs_to_node(pod)
        }

    def nodes_of_violators(self, victim: Pod) -> Iterator[Mask]:
        """The victim's node, and then those of its siblings that are in violation too."""
        placement = self.placement
        siblings = placement.owned_by(victim.namespace, victim.owner) if victim.owner else ()
        for pods in ([victim], siblings):
            bound = (pod for pod in pods if pod.node in placement.index)
            yield placement.mask(pod.node for pod in bound if self.violation(pod))

    def departure_cost(self, pod: Pod) -> Costs:
        return {self.name: np.array([-self.violation(pod)], np.int64)}


def is_owned_by(snapshot: Snapshot, pod: Pod, kinds: Collection[str]) -> bool:
    """Whether the pod's controller, or the one at the top, is of one of these kinds."""
    if not kinds:
        return False
    return any(owner and owner.kind in kinds for owner in (pod.owner, snapshot.top_owner(pod)))


def passes(wanted: Collection[object], found: Collection[object]) -> bool:
    """Whether a setting lists nothing, or something that was found."""
    return not wanted or any(each in found for each in wanted)


def states_of(pod: Pod, *, with_init: bool) -> set[str]:
    """The pod's phase, its reason, and the reasons why its containers wait or have ended."""
    return {pod.phase, *pod.states, *(pod.init_states if with_init else ())}


def exit_codes_of(pod: Pod, *, with_init: bool) -> set[int]:
    return {*pod.exit_codes, *(pod.init_exit_codes if with_init else ())}
