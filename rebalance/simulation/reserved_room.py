"""The nodes to reserve for the pods of a request's manifests."""

from rebalance.scheduler.starting import start_all
from rebalance.simulation.simulation import Simulation


def reserved_nodes(simulation: Simulation) -> list[str]:
    """Where a fix has put them, or where they fit as things stand. Empty unless all have room."""
    placement, waiter = simulation.placement, simulation.pending.waiters[-1]
    pods = waiter.demand.pods
    with placement.trial():
        unplaced = [pod for pod in pods if placement.pod(pod.key) is None]
        if waiter.held or not start_all(simulation.scheduler, unplaced):
            return []
        return sorted({placed.node for pod in pods if (placed := placement.pod(pod.key))})
