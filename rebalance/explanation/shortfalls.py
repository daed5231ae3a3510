"""Why pods that a lost node ran would have no place, or might not."""

from rebalance.demand import conflicts
from rebalance.model.requests import requests
from rebalance.model.values.quantities import format_resources
from rebalance.model.values.wording import counted
from rebalance.placement.claims import claims_of
from rebalance.scenarios.pending_range import Shortfall
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.node_rules import NodeRules


def why_unplaced(scheduler: Scheduler, shortfall: Shortfall) -> str:
    placement, own = scheduler.placement, shortfall.pods
    pod, count = own.example, len(own.pods)
    if not (own.could & placement.large_enough(requests(pod))).any():
        return _without_node(scheduler, shortfall)
    if own.doubt:
        return own.doubt
    size = format_resources(requests(pod)) or "no resources"
    room = int((placement.slots(requests(pod)) * own.could).sum())
    if count - shortfall.least < min(room, count):
        return _by_rule(shortfall)
    if room < count:
        pods = counted(room, "more pod") if room else "no more pods"
        return f"the nodes that it may use have room for {pods} of {size}"
    if own.apart or own.spreads or +own.closers:
        return f"other pods may take the room that {_rule(shortfall)} leaves it"
    return f"it needs {size}, and other pods may take that room first"


def _without_node(scheduler: Scheduler, shortfall: Shortfall) -> str:
    alive, snapshot = scheduler.placement.ready, scheduler.placement.snapshot
    rules = scheduler.placement.shared(NodeRules)
    for claim in claims_of(snapshot, shortfall.pods.example):
        terms = volume.required_nodes if (volume := snapshot.volumes.get(claim.volume)) else None
        if terms and not (rules.any_term(terms) & alive).any():
            return f"no node that is left can reach its volume in {' or '.join(map(str, terms))}"
    constraints = conflicts.hard_constraints(scheduler, shortfall.pods.example)
    if not alive.any() or conflicts.meeting(constraints, alive).any():
        return "no node is left that would take it"
    texts = [each.text for each in conflicts.smallest_conflict(constraints, alive)]
    return f"no node that is left meets {' and '.join(texts)}"


def _by_rule(shortfall: Shortfall) -> str:
    own = shortfall.pods
    allowed = len(own.pods) - shortfall.least
    text = f"{_rule(shortfall)} allows {f'only {allowed}' if allowed else 'no'} more"
    is_dead_counted = any(rule.counts_dead for rule in own.spreads)
    return f"{text}, as it still counts the dead nodes" if is_dead_counted else text


def _rule(shortfall: Shortfall) -> str:
    own = shortfall.pods
    if own.spreads:
        keys = dict.fromkeys(rule.key.rpartition("/")[2] for rule in own.spreads)
        return f"its hard spread rule by {' and '.join(keys)}"
    has_terms = any(not term.weight for term in own.example.spec.anti_affinity)
    return "its host port" if own.example.spec.has_host_ports and not has_terms else "anti-affinity"
