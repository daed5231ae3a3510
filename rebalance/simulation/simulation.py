"""A snapshot under a policy: the state that the solver searches and the checker replays."""

import dataclasses
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rebalance.cli.flags import Flag
from rebalance.controllers.quota import quota_refusal
from rebalance.controllers.replacement import PredictedPod, Replacements
from rebalance.demand.pod_sets import awaited
from rebalance.goals.drain import DEAD_NODE_REMEDY
from rebalance.goals.goal import Goal
from rebalance.goals.pending import Pending
from rebalance.goals.registry import build_goal, goal_policies, goal_types
from rebalance.goals.spread import Spread
from rebalance.kubelet.node_health import NodeHealth
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.devices import ClaimChange
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.nodes import CORDON
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import gpu_time
from rebalance.model.workloads import Pdb
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.plan.history import NO_HISTORY, History
from rebalance.plan.plan import Move
from rebalance.plan.request import POLICY_GOALS, Request
from rebalance.plan.strategy import Strategy
from rebalance.plan.timing import move_seconds, past_deadline, past_job_deadline
from rebalance.policy.schema import Policy
from rebalance.protection import lost_work
from rebalance.protection.budgets import Budget, BudgetTracker
from rebalance.protection.jobs import failures_caused, is_job_pod
from rebalance.protection.pdbs import PdbIndex
from rebalance.protection.protections import Protections
from rebalance.protection.queues import recovery_refusal
from rebalance.protection.quota_rivals import rival_refusal
from rebalance.protection.units import Units
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import start
from rebalance.simulation.strategies import Strategies
from rebalance.simulation.waiting_pods import WaitingPods

PodChange = tuple[Pod | None, Pod | None]  # before and after

_MAY_PASS = (
    *(Code.DEGRADED, Code.ROLLING_OUT, Code.NOT_RECREATED),
    *(Code.ONLY_REPLICA, Code.PDB_EXHAUSTED, Code.DETACHED),
)


class Simulation:
    """Waiting pods that already fit are placed at once, since the scheduler is about to."""

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        request: Request = POLICY_GOALS,
        history: History = NO_HISTORY,
    ) -> None:
        self.snapshot = snapshot = _with_cordons(snapshot, request.cordons)
        self.policy = policy
        self.request, self.history = request, history
        self.earlier_moves = history.made  # and those of this plan that have been carried out
        self.most_fences = policy.guards.max_fences if policy.steering == "fence" else 0
        self.placement = Placement(snapshot)
        self.mask = self.placement.mask
        self.units = self.placement.shared(Units)
        self.scheduler = Scheduler.under(policy, self.placement)
        self.replacements = Replacements(snapshot, policy)
        self.protections = Protections(
            self.placement, policy, history.cooling, takes_unready=request.is_mandatory
        )
        self.strategies = Strategies(self.placement, policy, history)
        self._gang_refusals: dict[Hashable, Blocker | None] = {}
        self._goal_protections: dict[str, list[Protections]] = {}
        # These two bind every fix, whether or not the policy names them.
        self.pending = cast(Pending, build_goal(self.scheduler, policy, Pending.name))
        self.spread = cast(Spread, build_goal(self.scheduler, policy, Spread.name))
        self.goals = self._goals()
        for goal in (self.pending, *self.goals):
            goal.request, goal.history = request, history
        self.wanted = self.pending.wanted  # taken before any of them is started
        if self.pending.waiting_for_own_pod:  # its room is theirs, so no fix may count on it
            self.placement.own_pod = None
        self.waiting = WaitingPods(self.scheduler)
        self.waiting.start_those_that_fit()
        for pod in awaited(snapshot):
            start(self.scheduler, pod)

    def _goals(self) -> list[Goal[Any]]:
        built: dict[str, Goal[Any]] = {Pending.name: self.pending, Spread.name: self.spread}
        names = [self.request.goal] if self.request.goal else self.policy.goals
        return [
            built.get(name) or build_goal(self.scheduler, self.policy, name)
            for name in goal_types()
            if name in names
        ]

    def binding_goals(self, goal: Goal[Any]) -> list[Goal[Any]]:
        """The goals that a fix for this one must not worsen."""
        higher = [each for each in self.goals if each.rank < goal.rank]
        binding: list[Goal[Any]] = [self.pending, self.spread, *higher]
        if self.request.is_mandatory:
            binding.remove(self.spread)
        return [each for each in dict.fromkeys(binding) if each is not goal]

    def goal(self, name: str) -> Goal[Any] | None:
        return next((goal for goal in self.goals if goal.name == name), None)

    def pod(self, key: str) -> Pod | None:
        """Finds a pod by its key, even a finished one, which the placement leaves out."""
        return self.placement.pod(key) or self._finished.get(key)

    def follow(
        self,
        changes: Iterable[PodChange],
        claims: Iterable[ClaimChange],
        pdbs: Mapping[str, Pdb],
        made: tuple[Move, ...],
    ) -> None:
        """Takes in a live cluster's changes, its newer PDBs, and a run's moves so far.

        The snapshot must have the new claims already.
        """
        self.placement.shared(PdbIndex).follow(pdbs)
        self._gang_refusals.clear()
        self.earlier_moves = made
        nodes = set()
        for old, new in changes:
            if old and (known := self.placement.pod(old.key)):
                self.placement.remove(known)
                nodes.add(known.node)
            if new:
                self.placement.add(new)
                self.waiting.note(new)
                nodes.add(new.node)
        self.placement.follow_claims(claims, nodes)

    def forget_finished(self, pod: Pod) -> None:
        """Removes a finished pod for good: a trial of the placement does not bring it back."""
        del self._finished[pod.key]
        snapshot = self.placement.snapshot
        kept = tuple(each for each in snapshot.pods if each is not pod)
        self.placement.snapshot = dataclasses.replace(snapshot, pods=kept)

    def as_snapshot(self) -> Snapshot:
        pods = [*self.placement.pods(), *self._finished.values()]
        pods.sort(key=lambda pod: (pod.namespace, pod.name))
        return dataclasses.replace(self.snapshot, pods=tuple(pods))

    def refusal(self, pod: Pod, goal: Goal[Any], planned: Strategy | None = None) -> Blocker | None:
        """Why this goal may not move the pod with its gang, wherever the replacements would go.

        Without a `planned` strategy, the policy chooses one.
        """
        if planned and (refused := self.strategies.refusal(pod, planned)):
            return refused
        strategy = planned or self.strategies.chosen_for(pod)
        refused = self._refusal(pod, goal, strategy) or self._gang_refusal(pod, goal, strategy)
        if refused is None or strategy is not Strategy.EVICT:
            return refused
        return self.strategies.with_alternative(pod, refused, partial(self._refusal, pod, goal))

    def lasting_refusal(self, pod: Pod, goal: str) -> Blocker | None:
        """Why the goal may never move the pod. An unknown goal gets the policy's protections."""
        known = self.goal(goal)
        protections = self.protections_for(known) if known else [self.protections]
        refusals = (each.lasting_refusal(pod) for each in protections)
        return self._left(pod) or next(filter(None, refusals), None)

    def may_pass(self, refused: Blocker) -> bool:
        """Whether the blocker is about a pod that is kept only by what may pass by itself."""
        pod = self.placement.pod(refused.subject)
        if pod is None or pod.node not in self.placement.index or refused.code not in _MAY_PASS:
            return False
        return pod.detached or self.protections.may_pass(pod, self.strategies.chosen_for(pod))

    def has_passed(self, refused: Blocker) -> bool:
        """Whether the blocker, from an earlier state, was of a kind that passes and is gone now."""
        pod = self.placement.pod(refused.subject)
        if refused.code not in _MAY_PASS or (pod and pod.node not in self.placement.index):
            return False
        return pod is None or pod.terminating or not self.refusal(pod, self.goals[0])

    @cached_property
    def fixed_fences(self) -> Mask:
        """The nodes on which we can neither place a fence nor lift one."""
        if not self.most_fences:
            return self.placement.everywhere()
        ours, now = self.policy.guards.installation, self.snapshot.taken_at
        theirs = (n for n, each in self.snapshot.fences.items() if each.is_foreign(ours, now))
        return self.mask([*theirs, *self.history.unfenceable])

    def _gang_refusal(self, pod: Pod, goal: Goal[Any], strategy: Strategy) -> Blocker | None:
        if (gang := self.units.gang_of(pod)) is None:
            return None
        key = gang.name, goal.name, strategy, self.placement.state
        if key not in self._gang_refusals:
            refusals = (self._refusal(each, goal, strategy) for each in gang.members)
            self._gang_refusals[key] = next(filter(None, refusals), None)
        if (refused := self._gang_refusals[key]) is None:
            return None
        cause = f"{refused.subject} would have to stop with it, and {refused.cause}"
        return refused.replace(subject=pod.key, cause=cause)

    def _refusal(self, pod: Pod, goal: Goal[Any], strategy: Strategy) -> Blocker | None:
        if pod.predicted or pod.uid in self.history.untouchable:
            return blocker(Code.JUST_PLACED, pod.title, "it is only now being given its node")
        if left := self._left(pod):
            return left
        for protections in self.protections_for(goal):
            if refused := protections.refusal(
                pod,
                strategy,
                sick=goal.takes_sick,
                for_slot=goal.makes_slots,
                may_restart=goal.restarts_gangs,
            ):
                return refused
        if pod.finished:
            return None
        made = self.replacements.of(pod)
        if isinstance(made, Blocker):
            return made
        if not (made.overlaps or self.placement.ready[self.placement.index[pod.node]]):
            message = f"its replacement waits for it to end, and {pod.node} is not Ready to tell"
            return blocker(Code.NOT_RECREATED, pod.key, message, DEAD_NODE_REMEDY)
        failures, gang = self.failures(pod, strategy), self.units.gang_of(pod)
        # A gang's members may wait for the quota of their old pods, unless a rival takes it.
        overlaps = bool(made.overlaps and failures and not gang)
        is_late = not overlaps or is_job_pod(pod)
        refused = (
            self._lateness(pod, strategy)
            or (recovery_refusal(self.snapshot, self.policy, pod, failures) if failures else None)
            or self.scheduler.unmodelled(made.pod)
            or quota_refusal(self.placement, made.pod, pod, overlaps)
            or (rival_refusal(self.placement, gang.members if gang else [pod]) if is_late else None)
        )
        return refused and refused.replace(subject=pod.key)

    def _left(self, pod: Pod) -> Blocker | None:
        if not self.request.leaves(pod):
            return None
        message = f"{Flag.LEAVE} keeps it on its node"
        return blocker(Code.NODE_BOUND, pod.key, message, f"change the selector of {Flag.LEAVE}")

    def _lateness(self, pod: Pod, strategy: Strategy) -> Blocker | None:
        guards, snapshot = self.policy.guards, self.snapshot
        if guards.deadline is None and snapshot.own_pod is None:
            return None
        needed = self.move_seconds(pod, strategy)
        late = past_deadline(guards, pod.key, needed)
        return late or past_job_deadline(snapshot, guards, pod.key, [pod], needed)

    def failures(self, victim: Pod, strategy: Strategy) -> int:
        """How many failures the victim's controller would see in its move."""
        return 0 if strategy is Strategy.SUSPEND else failures_caused(self.placement, victim)

    def move_seconds(self, victim: Pod, strategy: Strategy) -> int:
        failures = self.failures(victim, strategy)
        return move_seconds(self.policy.guards, self.snapshot, victim, failures)

    def price(self, victim: Pod) -> lost_work.Price:
        return lost_work.price(self.placement, self.policy, victim)

    def outranking(self, victim: Pod, priority: int) -> Blocker | None:
        """No work is lost for a pod of a lower priority, unless the request names that pod."""
        queued = self.snapshot.kueue_workload(victim)
        own = queued.priority if queued else victim.spec.priority
        if self.request.subject or own <= priority:
            return None
        if not (lost := self.lost_work(self.units.with_members([victim]))):
            return None
        message = f"it would lose {gpu_time(lost)} of work for a pod of a lower priority"
        return blocker(Code.JOB_POD, victim.key, message, f"name that pod with {Flag.FOR}")

    def lost_work(self, victims: Iterable[Pod]) -> int:
        return sum(self.price(each).gpu_seconds for each in victims)

    def replacement(self, victim: Pod) -> PredictedPod:
        """The replacement of a victim that `refusal` has passed."""
        return cast(PredictedPod, self.replacements.of(victim))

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
        """The model of the GPUs that a bound pod uses; empty if it uses none or no label tells."""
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
                else Protections(self.placement, policy, cooling=self.history.cooling)
                for policy in goal_policies(self.policy, goal.name)
            ]
        return self._goal_protections[goal.name]


def _with_cordons(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    """Adds the taint that follows a cordon too, since a spread constraint may honour it."""
    if not names:
        return snapshot
    nodes = (
        replace(n, unschedulable=True, taints=(*n.taints, CORDON))
        if n.name in names and not n.unschedulable
        else n
        for n in snapshot.nodes
    )
    return dataclasses.replace(snapshot, nodes=tuple(nodes))
