"""Whether a workload is whole and at rest, judged from its pods rather than from its status."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from rebalance.controllers.owners import REVISION, controller_of, next_revision, position_in_set
from rebalance.kubelet.node_health import NodeHealth
from rebalance.model.pods import Owner, Pod
from rebalance.model.workloads import Workload
from rebalance.placement.placement import Placement
from rebalance.protection.units import Units


class ReplicaCounts(NamedTuple):
    """The pods of one controller."""

    wanted: int
    active: int  # not terminating
    bound: int
    ready: int


class Health:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._version = -1
        self._counted: dict[tuple[str, Owner | None], ReplicaCounts] = {}
        self._healthy: dict[tuple[str, Owner], list[str]] = {}  # two pods at most, by name
        self._nodes = placement.shared(NodeHealth)
        self._generations: defaultdict[tuple[str, Owner], list[Workload]] = defaultdict(list)
        for workload in placement.snapshot.workloads.values():
            if workload.kind == "ReplicaSet" and workload.owner:
                self._generations[workload.namespace, workload.owner].append(workload)

    def replica_counts(self, pod: Pod) -> ReplicaCounts:
        if pod.owner is None:
            return ReplicaCounts(1, 1, int(bool(pod.node)), int(pod.ready))
        self._forget_if_changed()
        key = pod.namespace, pod.owner
        if key not in self._counted:
            owned = self._placement.owned_by(pod.namespace, pod.owner)
            active = [each for each in owned if not each.terminating]
            workload = controller_of(self._placement.snapshot, pod)
            bound = [each for each in active if each.node in self._placement.index]
            wanted = _wanted(workload) if workload else len(active)
            ready = sum(each.ready for each in bound)
            self._counted[key] = ReplicaCounts(wanted, len(active), len(bound), ready)
        return self._counted[key]

    def replicas(self, pod: Pod) -> list[Pod]:
        """The other pods of its workload that stay on a node, those of other ReplicaSets too."""
        placement = self._placement
        owners = [pod.owner] if pod.owner else []
        if (workload := controller_of(placement.snapshot, pod)) and workload.owner:
            generations = self._generations.get((pod.namespace, workload.owner), ())
            owners = [Owner(each.kind, each.name, each.uid) for each in generations] or owners
        return [
            each
            for owner in owners
            for each in placement.owned_by(pod.namespace, owner)
            if each.node in placement.index and not each.terminating and each.name != pod.name
        ]

    def is_only_replica(self, pod: Pod) -> bool:
        """Whether its workload would have no healthy pod without it. A Job serves nobody."""
        if not pod.ready or pod.finished or self._placement.shared(Units).job_of(pod):
            return False
        if any(name != pod.name for name in self._some_healthy(pod)):
            return False
        return all(self.flaw(each, beside=pod) for each in self.replicas(pod))

    def is_last_ready(self, pod: Pod) -> bool:
        """Whether its workload would have no Ready pod without it and the rest of its gang."""
        units = self._placement.shared(Units)
        if (gang := units.gang_of(pod)) and not units.job_of(pod):
            others = (other for each in gang.members for other in self.replicas(each))
            return not any(each.ready and each not in gang.members for each in others)
        return self.is_only_replica(pod) and not any(each.ready for each in self.replicas(pod))

    def flaw(self, pod: Pod, beside: Pod | None = None) -> str:
        """Why a pod on a node is not healthy, as the end of a sentence; empty if it is.

        Its node's fate does not count against it `beside` a pod that shares that fate, so that
        such nodes can be drained.
        """
        snapshot = self._placement.snapshot
        if not pod.ready:
            return "is not Ready"
        if not pod.is_available(snapshot.min_ready_seconds(pod), snapshot.taken_at):
            return "is not yet available"
        if pod.has_restarted_lately(snapshot.taken_at):
            return "has restarted lately"
        index, cordoned = self._placement.index, self._placement.cordoned
        if not (self._nodes.lasting[index[pod.node]] or (beside and beside.node == pod.node)):
            return f"is on {pod.node}, which is failing or being removed"
        if cordoned[index[pod.node]] and not (beside and cordoned[index[beside.node]]):
            return f"is on {pod.node}, which is cordoned"
        return ""

    def _some_healthy(self, pod: Pod) -> list[str]:
        if pod.owner is None:
            return []
        self._forget_if_changed()
        key, placement = (pod.namespace, pod.owner), self._placement
        if key not in self._healthy:
            bound = (each for each in placement.owned_by(*key) if each.node in placement.index)
            self._healthy[key] = list(islice((p.name for p in bound if not self.flaw(p)), 2))
        return self._healthy[key]

    def _forget_if_changed(self) -> None:
        if self._version != self._placement.version:
            self._version, self._counted, self._healthy = self._placement.version, {}, {}

    def degradation(self, pod: Pod, *, sick: bool) -> str:
        """What is wrong with the pod's workload; empty if nothing is."""
        wanted, _, bound, ready = self.replica_counts(pod)
        whole = ready >= wanted
        if sick and not pod.ready:
            # It serves nobody, so it may go if a fresh pod can be expected to do better.
            whole = bound >= wanted and (ready > 0 or wanted == 1)
        if not whole:
            return f"{ready} of its workload's {wanted} pods are Ready"
        workload = controller_of(self._placement.snapshot, pod)
        if workload and workload.failure:
            return f"its controller cannot create pods: {workload.failure}"
        return ""

    def creation_delay(self, pod: Pod) -> str:
        """Why an OrderedReady StatefulSet would not make this pod again yet; empty if it would."""
        snapshot = self._placement.snapshot
        workload = controller_of(snapshot, pod)
        if not (pod.owner and workload and (terms := workload.in_order)):
            return ""
        available = {
            position_in_set(workload, each)
            for each in self._placement.owned_by(pod.namespace, pod.owner)
            if each.is_available(workload.min_ready_seconds, snapshot.taken_at)
        }
        for position in range(position_in_set(workload, pod)):
            if position not in available:
                ordinal = terms.first_ordinal + position
                return f"its StatefulSet would not recreate it until pod {ordinal} is available"
        return ""

    def rollout(self, pod: Pod) -> str:
        """What its workload is in the middle of; empty if it is at rest."""
        snapshot = self._placement.snapshot
        workload = controller_of(snapshot, pod)
        if workload is None or pod.owner is None:
            return ""
        above = snapshot.workload(pod.namespace, workload.owner)
        for each in (workload, above):
            if each and each.unobserved:
                return f"{each.kind} {each.name} has a change that its controller has not seen"
        if workload.owner:
            generations = self._generations.get((pod.namespace, workload.owner), ())
            if sum(each.replicas > 0 for each in generations) > 1:
                return f"{workload.owner.kind} {workload.owner.name} is rolling out"
        terms = workload.stateful
        if terms and not terms.on_delete and terms.current_revision != terms.update_revision:
            for sibling in self._placement.owned_by(pod.namespace, pod.owner):
                due = next_revision(workload, sibling)
                if due == terms.update_revision and sibling.labels.get(REVISION, due) != due:
                    return f"StatefulSet {workload.name} is rolling out"
        return ""


def replica_count(placement: Placement, pod: Pod) -> int:
    """How many pods the pod's controller has, terminating ones aside."""
    return placement.shared(Health).replica_counts(pod).active


def _wanted(workload: Workload) -> int:
    if workload.job and workload.job.completions is not None:
        return min(workload.replicas, workload.job.completions - workload.job.succeeded)
    return workload.replicas
