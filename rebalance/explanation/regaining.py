"""How many nodes could have all their GPUs free again, under the policy and with more allowed.

It places each pod by first fit, under the rules that bind a plan's moves. It has no budgets, and
does not prove that the scheduler could be steered there, so it is an estimate and never a plan.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rebalance.explanation.obstacles import Obstacles, flags_for, overrides_for
from rebalance.explanation.pinned_nodes import PinnedNode
from rebalance.model.blockers import Blocker
from rebalance.model.gpus.resources import is_gpu
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask
from rebalance.policy.overriding import overridden
from rebalance.protection.budgets import BudgetTracker
from rebalance.protection.health import Health
from rebalance.results.stamps import stamp_of
from rebalance.results.waste import Regainable
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition
from rebalance.solver.capacity import needs
from rebalance.solver.first_fit import complete_on
from rebalance.solver.goal_evaluator import GoalEvaluator
from rebalance.solver.victims import Victims


def regainable(
    simulation: Simulation, nodes: Sequence[PinnedNode], obstacles: Obstacles
) -> tuple[Regainable, ...]:
    """The policy's own figure, then one for each protection that keeps a pod, then for all."""
    lifted_by: dict[int, list[tuple[frozenset[str], ...]]] = {}
    for node in (each for each in nodes if each.to_move):
        kept = filter(None, map(obstacles.of, node.to_move))
        lifted_by[node.position] = [tuple(filter(None, (o.keys, o.gentlest))) for o in kept]
    ways = [way for node in lifted_by.values() for pod in node for way in pod]
    every = frozenset[str]().union(*ways)
    singles = (frozenset([key]) for key in sorted(every))
    rows: dict[tuple[str, ...], Regainable] = {}
    unprotected = None
    for keys in dict.fromkeys([frozenset[str](), *singles, every] if nodes else []):
        candidates = [
            node
            for node in nodes
            if node.position in lifted_by
            and all(any(way <= keys for way in pod) for pod in lifted_by[node.position])
        ]
        if len(candidates) == unprotected:  # these keys open no further node
            found, moved = replace(rows[()], flags=flags_for(keys)), list[Pod]()
        else:
            found, moved = _Regaining(simulation, keys).of(candidates)
        if not keys:
            unprotected = len(candidates)
        elif len(keys) > 1:  # it names only those that its moves need
            needed = (each.gentlest for each in map(obstacles.of, moved) if each)
            found = replace(found, flags=flags_for(frozenset[str]().union(*needed)))
        rows.setdefault(found.flags, found)
    return tuple(rows.values())


class _Regaining:
    def __init__(self, given: Simulation, keys: frozenset[str]) -> None:
        policy = overridden(given.policy, overrides_for(keys))
        self._keys = keys
        self._simulation = simulation = Simulation(given.snapshot, policy, history=given.history)
        self._placement = simulation.placement
        evaluator = GoalEvaluator(simulation, simulation.pending)
        self._victims = Victims(simulation, evaluator, BudgetTracker(policy.budgets))
        offered = {name for node in self._placement.nodes for name in node.allocatable}
        devices = self._placement.devices
        offered |= devices.resources.keys() if devices else set()
        self._gpus = [name for name in offered if is_gpu(name, policy.gpus.resources)]
        self._stopped: dict[str, Pod] = {}  # with every member of a gang, which restarts once
        self._outages: dict[str, None] = {}

    def of(self, nodes: Sequence[PinnedNode]) -> tuple[Regainable, list[Pod]]:
        """The figure, and the pods that change their node for it."""
        simulation, placement = self._simulation, self._placement

        def price(node: PinnedNode) -> tuple[int, int]:
            members = simulation.units.with_members(node.to_move)
            return simulation.lost_work(members), len(members)

        waiting, freed = placement.nowhere(), []
        waiting[[node.position for node in nodes]] = True
        # A node that has no GPU in use is as good as a regained one, so no pod may go there.
        whole = self._gpu_counts(free=True) == self._gpu_counts(free=False)
        closed = whole & (self._gpu_counts(free=False) > 0)
        for node in sorted(nodes, key=price):
            if waiting[node.position] and self._clear(node, closed, waiting):
                closed[node.position] = True
                freed.append(node)
            waiting[node.position] = False
        found = Regainable(
            flags=flags_for(self._keys),
            nodes=tuple(sorted(placement.nodes[node.position].name for node in freed)),
            gpus=sum(node.gpus for node in freed),
            evictions=len(self._stopped),
            lost_gpu_seconds=simulation.lost_work(self._stopped.values()),
            outages=tuple(self._outages),
            **stamp_of(simulation.snapshot),
        )
        return found, [pod for node in freed for pod in node.to_move]

    def _clear(self, node: PinnedNode, closed: Mask, waiting: Mask) -> bool:
        """Moves the node's pods, or none. A node that takes one is no longer `waiting` its turn."""
        simulation, placement = self._simulation, self._placement
        elsewhere = ~closed
        elsewhere[node.position] = False
        new = [pod for pod in node.to_move if pod.key not in self._stopped]
        if (
            any(pod.predicted for pod in placement.pods_on(node.position))
            or not all(placement.slots(needs(pod))[elsewhere].any() for pod in node.to_move)
            or any(simulation.refusal(pod, simulation.pending) for pod in new)
        ):
            return False
        members, health = simulation.units.with_members(new), placement.shared(Health)
        down = [
            simulation.snapshot.workload_key(pod)
            for pod in new
            if health.is_only_replica(pod)
            and not simulation.strategies.chosen_for(pod).replaces_first
        ]
        mark, targets = placement.checkpoint(), []
        for pod in sorted(node.to_move, key=lambda pod: int(placement.slots(needs(pod)).sum())):
            if not (spots := self._spots(pod) & elsewhere).any():
                placement.rollback(mark)
                return False
            spots = spots & ~waiting if (spots & ~waiting).any() else spots
            targets.append(complete_on(Transition(simulation, pod), spots, tightest=True))
        waiting[targets] = False
        self._stopped |= {each.key: each for each in members}
        self._outages |= dict.fromkeys(down)
        return True

    def _spots(self, pod: Pod) -> Mask:
        self._victims.changed()
        found = self._victims.replacement_class(pod, improving=False)
        if isinstance(found, Blocker):
            return self._placement.nowhere()
        spots: Mask = found.nodes & (self._placement.slots(found.requests) > 0)
        if not any(name in found.requests for name in self._gpus):  # it could strand others
            spots &= self._gpu_counts(free=True) <= 0
        return spots

    def _gpu_counts(self, *, free: bool) -> Counts:
        count = self._placement.free if free else self._placement.allocatable
        return sum(map(count, self._gpus), np.zeros(len(self._placement.nodes), np.int64))
