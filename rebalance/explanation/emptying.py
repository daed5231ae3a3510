"""Takes pods off nodes by first fit, under the rules that bind a plan's moves.

It has no budgets, and does not prove that the scheduler could be steered to the spots that it
picks. So its result is an estimate, or a guess at what to ask a plan for.
"""

from collections.abc import Callable, Sequence

from rebalance.model.blockers import Blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.protection.health import Health
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition
from rebalance.solver.capacity import needs
from rebalance.solver.first_fit import complete_on
from rebalance.solver.victims import Victims


class Emptying:
    """It changes the simulation, which is then of no other use."""

    def __init__(
        self,
        simulation: Simulation,
        candidates: Mask,
        closed: Mask,
        may_use: Callable[[Pod], Mask | bool] = lambda _: True,
    ) -> None:
        """`candidates` are the nodes that may be cleared in turn. No pod goes to a `closed` one."""
        self._simulation, self._placement = simulation, simulation.placement
        self._candidates, self._closed, self._may_use = candidates.copy(), closed.copy(), may_use
        self._victims = Victims.for_waiting_pods(simulation)
        self.stopped: dict[str, Pod] = {}  # with every member of a gang, which restarts once
        self.outages: dict[str, None] = {}  # by workload

    def clear(self, node: int, pods: Sequence[Pod]) -> bool:
        """Moves all these pods of the node, or none."""
        placement = self._placement
        self._candidates[node], elsewhere = False, ~self._closed
        elsewhere[node] = False
        new = [pod for pod in pods if pod.key not in self.stopped]
        if (
            any(pod.predicted for pod in placement.pods_on(node))
            or not all(placement.slots(needs(pod))[elsewhere].any() for pod in pods)
            or any(self._simulation.refusal(pod, self._simulation.pending) for pod in new)
        ):
            return False
        members, down = self._simulation.units.with_members(new), self._taken_down(new)
        mark, targets = placement.checkpoint(), []
        for pod in sorted(pods, key=lambda pod: int(placement.slots(needs(pod)).sum())):
            if not (spots := self._spots(pod) & elsewhere).any():
                placement.rollback(mark)
                return False
            staying = spots & ~self._candidates  # a candidate that takes a pod is one no longer
            move = Transition(self._simulation, pod)
            targets.append(complete_on(move, staying if staying.any() else spots, tightest=True))
        self._candidates[targets], self._closed[node] = False, True
        self.stopped |= {each.key: each for each in members}
        self.outages |= dict.fromkeys(down)
        return True

    def _taken_down(self, pods: Sequence[Pod]) -> list[str]:
        simulation, health = self._simulation, self._placement.shared(Health)
        evicted = (pod for pod in pods if not simulation.strategies.chosen_for(pod).replaces_first)
        return [simulation.snapshot.workload_key(p) for p in evicted if health.is_only_replica(p)]

    def _spots(self, pod: Pod) -> Mask:
        self._victims.changed()
        found = self._victims.replacement_class(pod, improving=False)
        if isinstance(found, Blocker):
            return self._placement.nowhere()
        spots: Mask = found.nodes & (self._placement.slots(found.requests) > 0) & self._may_use(pod)
        return spots
