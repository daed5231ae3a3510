"""NodeAffinity: the node selector, node affinity, and the affinity that a profile adds."""

from rebalance.model.values.selectors import NodeTerm
from rebalance.placement.arrays import Mask, Positions
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.scores import Score, ShareOfMost


def named_nodes(attempt: Attempt) -> Mask | None:
    """If every required term names nodes, those nodes: the scheduler looks at no others."""
    terms = attempt.pod.spec.required_nodes or ()
    naming = [NodeTerm(fields=tuple(f for f in t.fields if f.operator == "In")) for t in terms]
    if not naming or not all(term.fields for term in naming):
        return None
    return attempt.placement.shared(NodeRules).any_term(tuple(naming))


def conflicting_names(attempt: Attempt) -> Objections:
    terms = attempt.pod.spec.required_nodes
    if terms and all(len({f.values for f in t.fields if f.operator == "In"}) > 1 for t in terms):
        yield "pod affinity terms conflict", attempt.placement.everywhere()


def unnamed_nodes(attempt: Attempt) -> Objections:
    if (named := named_nodes(attempt)) is not None:
        yield "node(s) didn't satisfy plugin(s) [NodeAffinity]", ~named


def objections(attempt: Attempt) -> Objections:
    rules = attempt.placement.shared(NodeRules)
    if (added := attempt.profile.required_nodes) is not None:
        yield "node(s) didn't match scheduler-enforced node affinity", ~rules.any_term(added)
    yield "node(s) didn't match Pod's node affinity/selector", ~rules.selected(attempt.pod.spec)


def score(attempt: Attempt, found: Positions) -> Score:
    terms = attempt.profile.preferred_nodes + attempt.pod.spec.preferred_nodes
    if not terms:
        return None
    return ShareOfMost(attempt.placement.shared(NodeRules).preference(terms)[found])
