"""NodeUnschedulable: a cordon closes a node, except to pods that tolerate it."""

from rebalance.model.nodes import CORDON
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.node_rules import tolerated


def objections(attempt: Attempt) -> Objections:
    if not tolerated(attempt.pod.spec.tolerations, CORDON):
        yield "node(s) were unschedulable", attempt.placement.cordoned
