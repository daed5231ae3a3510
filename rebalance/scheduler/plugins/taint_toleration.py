"""TaintToleration: hard taints close a node, and soft ones, such as our fence, cost points."""

from rebalance.model.nodes import FENCE_KEY, PREFER_NO_SCHEDULE, Taint
from rebalance.placement.arrays import Positions
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.node_rules import NodeRules, tolerated
from rebalance.scheduler.scores import Score, ShareOfMost

_FENCE = Taint(FENCE_KEY, PREFER_NO_SCHEDULE, "its expiry")  # a value that no toleration names


def objections(attempt: Attempt) -> Objections:
    rules, tolerations = attempt.placement.shared(NodeRules), attempt.pod.spec.tolerations
    if attempt.placement.kubernetes >= (1, 34, 2):
        yield "node(s) had untolerated taint(s)", ~rules.tolerable(tolerations)
        return
    for taint, nodes in rules.barriers(tolerations).items():
        yield f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}", nodes


def score(attempt: Attempt, found: Positions) -> Score:
    tolerations = attempt.pod.spec.tolerations
    taints = attempt.placement.shared(NodeRules).soft_taints(tolerations)[found]
    if attempt.fenced is not None and not tolerated(tolerations, _FENCE):
        taints += attempt.fenced[found]
    return ShareOfMost(taints, reverse=True)
