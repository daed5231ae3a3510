"""Which nodes will keep their pods running, and which are Ready but would not start a new one."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Mask, sealed
from rebalance.placement.placement import Placement

REJECTION_SECONDS = 90 * 60  # longer than from one hourly run to the next
_STUCK_SECONDS = 5 * 60


class NodeHealth:
    """The health of a placement's nodes. Use `placement.shared(NodeHealth)`."""

    def __init__(self, placement: Placement) -> None:
        self._placement, self._snapshot = placement, placement.snapshot

    @cached_property
    def going(self) -> Mask:
        """The nodes that are not Ready or are being removed."""
        leaving = np.array([node.leaving for node in self._placement.nodes], np.bool_)
        return sealed(leaving | ~self._placement.ready)

    @cached_property
    def lasting(self) -> Mask:
        """The nodes whose pods can be counted on."""
        failing = [node.name for node in self._snapshot.nodes if node.problem]
        return sealed(~(self.going | self._placement.mask(failing + silent_nodes(self._snapshot))))

    @cached_property
    def sick(self) -> dict[str, Mask]:
        """The sick nodes by their symptom, which completes "a node ..."."""
        names = defaultdict[str, list[str]](list)
        for node, symptom in self._symptoms():
            names[symptom].append(node)
        return {symptom: sealed(self._placement.mask(each)) for symptom, each in names.items()}

    @cached_property
    def closed(self) -> Mask:
        """The nodes to which no replacement is sent, and on which no room is made."""
        return sealed(np.logical_or.reduce([self.going, *self.sick.values()]))

    def _symptoms(self) -> Iterator[tuple[str, str]]:
        snapshot, now = self._snapshot, self._snapshot.taken_at
        for node in snapshot.nodes:
            if node.problem:
                yield node.name, f"whose condition {node.problem}"
        for name in silent_nodes(snapshot):
            yield name, "whose kubelet has stopped renewing its Lease"
        for pod in (pod for pod in snapshot.pods if pod.phase != "Running"):
            if pod.rejection and now - _arrival(pod) < REJECTION_SECONDS:
                yield pod.node, f"whose kubelet has lately rejected a pod with {pod.rejection}"
            elif now - _arrival(pod) > _STUCK_SECONDS and self._shows_stuck_node(pod):
                yield pod.node, "whose new pods are stuck in ContainerCreating"

    def _shows_stuck_node(self, pod: Pod) -> bool:
        """Whether the pod is stuck for its node's fault: no later pod has started there."""
        position = self._placement.index.get(pod.node)
        if position is None or pod.phase != "Pending" or pod.terminating:
            return False
        no_sandbox = any(
            (each.type, each.status) == ("PodReadyToStartContainers", "False")
            for each in pod.conditions
        )
        return ("ContainerCreating" in pod.states or no_sandbox) and not any(
            each.phase == "Running" and _arrival(each) > _arrival(pod) and not belongs_to_node(each)
            for each in self._placement.initial.on[position].values()
        )


def silent_nodes(snapshot: Snapshot) -> list[str]:
    """The nodes whose kubelet has missed two renewals: it makes four in its Lease's duration.

    The newer Leases tell the time, as they may have been listed well before the last pods. The very
    newest may come from a clock that is ahead.
    """
    leases = snapshot.node_leases
    times = sorted((each.renewed for each in leases), reverse=True)
    newest = times[len(times) // 4] if len(times) > 1 else snapshot.taken_at
    now = min(newest, snapshot.taken_at)
    return [each.name for each in leases if now - each.renewed > each.seconds / 2]


def _arrival(pod: Pod) -> float:
    return pod.scheduled_at or pod.created
