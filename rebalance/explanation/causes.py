"""What stands against a finding for which the solver has proposed no fix."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rebalance.explanation.rooms import RoomCauses, in_the_way
from rebalance.goals.findings import DevicesWanted, Evacuation, Finding, RoomWanted, Skew
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.solver.milp.device_rooms import fewest_victims
from rebalance.solver.milp.evacuations import by_relief
from rebalance.solver.milp.formulation import Formulation
from rebalance.solver.milp.skews import surplus

_PODS_EXAMINED = 40  # for one blocker
_TELLING_CODES = (Code.NOT_ATTRACTED, Code.MODEL_CHANGE, Code.NO_SPOT)


def blamed(cause: Blocker, finding: Finding) -> Blocker:
    """Makes the cause's own subject its culprit, unless that is the finding's subject too."""
    return cause if cause.subject == finding.subject else cause.replace(culprit=cause.subject)


class Causes:
    def __init__(self, formulation: Formulation[Any]) -> None:
        self._victims, self._placement = formulation.victims, formulation.placement
        self._rooms = RoomCauses(formulation.victims, formulation.capacity)

    def of(self, finding: Finding) -> Blocker:
        cause = None
        match finding:
            case DevicesWanted():
                cause = self._of_devices(finding)
            case RoomWanted():
                cause = self._rooms.of(finding)
            case Skew():
                cause = self._of_nearest(finding, surplus(self._placement, finding))
            case Evacuation(empties=""):
                cause = self._of_nearest(finding, by_relief(finding))
            case Evacuation():
                cause = self._of_all(by_relief(finding))
                cause = cause and blamed(cause, finding)
        message = "the pods that would have to move do not all have a spot"
        return cause or blocker(Code.NO_SPOT, "", message)

    def _of_devices(self, finding: DevicesWanted) -> Blocker | None:
        victims = self._victims
        for node in np.flatnonzero(finding.needs[0].nodes).tolist():
            everyone = list(self._placement.pods_on(node))
            pods = fewest_victims(victims, finding.pods[0], node, everyone, (), len(everyone))
            if pods and (cause := in_the_way(victims, node, pods) or victims.over_budget(*pods)):
                return cause
        return None

    def _of_all(self, pods: Sequence[Pod]) -> Blocker | None:
        """What keeps one of these pods, all of which would have to move."""
        victims = self._victims
        obstacles = (victims.obstacle(pod, improving=False) for pod in pods)
        protected = next(filter(None, map(victims.protection, pods)), None)
        return protected or victims.over_budget(*pods) or next(filter(None, obstacles), None)

    def _of_nearest(self, finding: Finding, pods: Sequence[Pod]) -> Blocker | None:
        """What keeps the pod that comes nearest to moving, where any of them would help."""
        victims, obstacles = self._victims, []
        for pod in pods[:_PODS_EXAMINED]:
            # Once the budget is spent, finding each pod's spots is not worth its time.
            found = victims.obstacle(pod, improving=True) if victims.budgets.left() else None
            if found := found or victims.protection(pod):
                obstacles.append(found)
            elif short := victims.over_budget(pod):
                return short
        if not obstacles:
            return None
        seen = Counter(each.code for each in obstacles)
        code = next((code for code in _TELLING_CODES if code in seen), seen.most_common(1)[0][0])
        return blamed(next(each for each in obstacles if each.code == code), finding)
