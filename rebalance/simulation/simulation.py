"""A snapshot under a policy: the state that the solver searches and the checker replays."""

import dataclasses
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rebalance.controllers.quota import quota_refusal
from rebalance.controllers.replacement import Replacement, Replacements
from rebalance.demand.pod_sets import awaited
from rebalance.goals.drain import DEAD_NODE_REMEDY, Drain
from rebalance.goals.goal import Goal, GoalSettings
from rebalance.goals.gpu_fragmentation import GpuFragmentation
from rebalance.goals.pending import Pending
from rebalance.goals.registry import build_goal, goal_policies, goal_types
from rebalance.goals.spread import Spread
from rebalance.kubelet.node_health import NodeHealth
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.nodes import CORDON
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.plan.request import POLICY_GOALS, PlanRequest
from rebalance.plan.timing import move_seconds, past_deadline
from rebalance.policy.schema import Policy
from rebalance.protection.budgets import Budget, BudgetTracker
from rebalance.protection.groups import recovery_refusal
from rebalance.protection.protections import Protections
from rebalance.protection.surge import SurgeRules, may_not_go_down
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import PREDICTED_UID, start
from rebalance.simulation.waiting_pods import WaitingPods

_SURGE_REMEDY = "add --surge needed: a surge would move it with no outage"
_MAY_PASS = (
    *(Code.DEGRADED, Code.ROLLING_OUT, Code.NOT_RECREATED),
    *(Code.ONLY_REPLICA, Code.PDB_EXHAUSTED, Code.DETACHED),
)


class Simulation:
    """Waiting pods that already fit are placed at once, since the scheduler is about to."""

    def __init__(
        self, snapshot: Snapshot, policy: Policy, request: PlanRequest = POLICY_GOALS
    ) -> None:
        if request.nodes_to_empty:  # as they will be from the start of the run
            snapshot = _with_cordons(snapshot, request.nodes_to_empty)
        self.snapshot = snapshot
        self.policy = policy
        self.request = request
        self.earlier_moves = request.made  # and those of this plan that have been carried out
        self.most_fences = policy.guards.max_fences if policy.steering == "fence" else 0
        self.placement = Placement(snapshot)
        self.mask = self.placement.mask
        self.scheduler = Scheduler.under(policy, self.placement)
        self.replacements = Replacements(snapshot, policy)
        self.protections = Protections(
            self.placement, policy, request.cooling, for_drain=bool(request.nodes_to_empty)
        )
        self._goal_protections = {Drain.name: [self.protections]}
        # These two bind every fix, whether or not the policy names them.
        self.pending = cast(Pending, build_goal(self.scheduler, policy, Pending.name))
        self.spread = cast(Spread, build_goal(self.scheduler, policy, Spread.name))
        self.goals = self._goals()
        for goal in (self.pending, *self.goals):
            goal.request = request
        self.wanted = self.pending.wanted  # taken before any of them is started
        self.waiting = WaitingPods(self.scheduler)
        self.waiting.start_those_that_fit()
        for pod in awaited(snapshot):
            start(self.scheduler, pod)

    def _goals(self) -> list[Goal[Any]]:
        if self.request.nodes_to_empty:
            return [Drain(self.scheduler, self.policy, GoalSettings())]
        built: dict[str, Goal[Any]] = {Pending.name: self.pending, Spread.name: self.spread}
        names = [Pending.name] if self.request.subject else self.policy.goals
        return [
            built.get(name) or build_goal(self.scheduler, self.policy, name)
            for name in goal_types()
            if name in names
        ]

    def guards(self, goal: Goal[Any]) -> list[Goal[Any]]:
        """The goals that a fix for this one must not worsen."""
        higher = [each for each in self.goals if each.rank < goal.rank]
        binding: list[Goal[Any]] = [self.pending, self.spread, *higher]
        if isinstance(goal, Drain):  # fewer nodes may well be less evenly spread
            binding.remove(self.spread)
        return [each for each in dict.fromkeys(binding) if each is not goal]

    def goal(self, name: str) -> Goal[Any] | None:
        return next((goal for goal in self.goals if goal.name == name), None)

    @property
    def holding_goal(self) -> GpuFragmentation | None:
        """The goal for which this plan chooses holds, if it does."""
        goal = self.goal(GpuFragmentation.name)
        holds = isinstance(goal, GpuFragmentation) and goal.settings.hold and self.most_fences
        return cast(GpuFragmentation, goal) if holds else None

    def pod(self, key: str) -> Pod | None:
        """Finished pods too, which the placement does not hold."""
        return self.placement.pod(key) or self._finished.get(key)

    def follow(self, changes: Iterable[tuple[Pod | None, Pod | None]]) -> None:
        """Takes in what has happened to pods on the live cluster."""
        for old, new in changes:
            if old and (held := self.placement.pod(old.key)):
                self.placement.remove(held)
            if new:
                self.placement.add(new)
                self.waiting.note(new)

    def forget_finished(self, pod: Pod) -> None:
        """A trial of the placement does not undo it."""
        del self._finished[pod.key]
        snapshot = self.placement.snapshot
        kept = tuple(each for each in snapshot.pods if each is not pod)
        self.placement.snapshot = dataclasses.replace(snapshot, pods=kept)

    def as_snapshot(self) -> Snapshot:
        return _with_pods(self.snapshot, [*self.placement.pods(), *self._finished.values()])

    def surges(self, pod: Pod) -> bool:
        """Whether the policy would have it moved by a surge."""
        if self.policy.surge == "never" or pod.finished:
            return False
        wanted = self.policy.surge == "always" or may_not_go_down(self.placement, pod)
        return wanted and not self._surge_obstacle(pod)

    def refusal(self, pod: Pod, goal: Goal[Any], surge: bool | None = None) -> Blocker | None:
        """Why this goal may not move the pod, wherever its replacement would go.

        `surge` is a planned move's strategy, which the policy chooses otherwise.
        """
        if surge and (why := self._surge_obstacle(pod) or self._surge_is_off()):
            return blocker(Code.STALE, pod.key, f"it cannot surge: {why}")
        surge = self.surges(pod) if surge is None else surge
        refused = self._refusal(pod, goal, surge)
        if surge or refused is None or refused.code not in (Code.ONLY_REPLICA, Code.PDB_EXHAUSTED):
            return refused
        if why := self._surge_obstacle(pod):
            note = "" if self._surge_is_off() else f", and it cannot surge: {why}"
            return replace(refused, message=refused.message + note)
        if self._surge_is_off() and not self._refusal(pod, goal, surge=True):
            return replace(refused, remedy=f"{_SURGE_REMEDY}; or {refused.remedy}")
        return refused

    def lasting_refusal(self, pod: Pod, goal: str) -> Blocker | None:
        """By the goal's own protections, or by the policy's if it has no such goal."""
        known = self.goal(goal)
        protections = self.protections_for(known) if known else [self.protections]
        return next(filter(None, (each.lasting_refusal(pod) for each in protections)), None)

    def is_held_up(self, refused: Blocker) -> bool:
        """Whether the blocker is about a pod that is kept only by what may pass by itself."""
        pod = self.placement.pod(refused.subject)
        if pod is None or pod.node not in self.placement.index or refused.code not in _MAY_PASS:
            return False
        return pod.detached or self.protections.is_held_up(pod, surge=self.surges(pod))

    @cached_property
    def fixed_fences(self) -> Mask:
        """The nodes on which we can neither place a fence nor lift one."""
        if not self.most_fences:
            return self.placement.everywhere()
        ours, now = self.policy.guards.installation, self.snapshot.taken_at
        theirs = (n for n, each in self.snapshot.fences.items() if each.is_foreign(ours, now))
        return self.mask([*theirs, *self.request.unfenceable])

    def _surge_is_off(self) -> str:
        return "the policy has surge: never" if self.policy.surge == "never" else ""

    def _surge_obstacle(self, pod: Pod) -> str:
        denied = self.request.surge_denied.get(pod.namespace)
        return denied or self.placement.shared(SurgeRules).obstacle(pod)

    def _refusal(self, pod: Pod, goal: Goal[Any], surge: bool) -> Blocker | None:
        if pod.uid == PREDICTED_UID:
            return blocker(Code.JUST_PLACED, pod.key, "it is only now being given its node")
        sick, for_slot = goal.takes_sick, goal.makes_slots
        for protections in self.protections_for(goal):
            if refused := protections.refusal(pod, sick=sick, for_slot=for_slot, surge=surge):
                return refused
        if pod.finished:
            return None
        made = self.replacements.of(pod)
        if isinstance(made, Blocker):
            return made
        if not (made.overlaps or self.placement.ready[self.placement.index[pod.node]]):
            message = f"its replacement waits for it to end, and {pod.node} is not Ready to tell"
            return blocker(Code.NOT_RECREATED, pod.key, message, DEAD_NODE_REMEDY)
        refused = (
            self._lateness(pod)
            or recovery_refusal(self.snapshot, self.policy, pod)
            or self.scheduler.unmodelled(made.pod)
            or quota_refusal(self.placement, made.pod, pod, made.overlaps)
        )
        return refused and replace(refused, subject=pod.key)

    def _lateness(self, pod: Pod) -> Blocker | None:
        guards = self.policy.guards
        if guards.deadline is None:
            return None
        return past_deadline(guards, pod.key, move_seconds(guards, self.snapshot, pod))

    def replacement(self, victim: Pod) -> Replacement:
        """Of a victim that `refusal` has passed."""
        return cast(Replacement, self.replacements.of(victim))

    def charges(self, budgets: BudgetTracker, victim: Pod) -> tuple[Budget, ...]:
        queue = self.snapshot.kueue.cluster_queue_of(victim)
        return budgets.charged_for(victim.namespace, victim.node, queue)

    def names(self, mask: Mask) -> tuple[str, ...]:
        return tuple(self._names[mask].tolist())

    @cached_property
    def _names(self) -> NDArray[np.object_]:
        return np.array(list(self.placement.index), np.object_)

    @property
    def closed_nodes(self) -> Mask:
        return self.placement.shared(NodeHealth).closed

    @cached_property
    def gpu_models(self) -> NDArray[np.str_]:
        labels = self.policy.gpus.model_labels
        return np.array([gpu_model(node, labels) for node in self.placement.nodes], np.str_)

    def gpu_model_of(self, pod: Pod) -> str:
        """Of the GPUs that a bound pod uses; empty if it uses none or no label tells."""
        if not any(is_gpu(resource, self.policy.gpus.resources) for resource in requests(pod)):
            return ""
        return str(self.gpu_models[self.placement.index[pod.node]])

    @cached_property
    def _finished(self) -> dict[str, Pod]:
        return {pod.key: pod for pod in self.snapshot.pods if pod.finished}

    def protections_for(self, goal: Goal[Any]) -> list[Protections]:
        if goal.name not in self._goal_protections:
            self._goal_protections[goal.name] = [
                self.protections
                if policy is self.policy
                else Protections(self.placement, policy, cooling=self.request.cooling)
                for policy in goal_policies(self.policy, goal.name)
            ]
        return self._goal_protections[goal.name]


def _with_cordons(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    """With the taint that follows a cordon, which a spread constraint may honour."""
    nodes = (
        replace(n, unschedulable=True, taints=(*n.taints, CORDON))
        if n.name in names and not n.unschedulable
        else n
        for n in snapshot.nodes
    )
    return dataclasses.replace(snapshot, nodes=tuple(nodes))


def _with_pods(snapshot: Snapshot, pods: Iterable[Pod]) -> Snapshot:
    in_order = sorted(pods, key=lambda pod: (pod.namespace, pod.name))
    return dataclasses.replace(snapshot, pods=tuple(in_order))
