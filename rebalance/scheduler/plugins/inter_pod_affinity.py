"""InterPodAffinity: a pod's terms about other pods, and theirs about it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from rebalance.model.pods import PodTerm
from rebalance.model.values.selectors import Selector
from rebalance.placement.arrays import Counts, Mask, NodeCounts, Positions
from rebalance.placement.membership import Query
from rebalance.placement.placement import Placement
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.pod_terms import ResidentTerms, term_matches, term_query
from rebalance.scheduler.scores import Score, ShareOfRange

_Pull = tuple[str, int, NodeCounts]  # a topology key, a weight, and the pods that each add it


def _own_query(attempt: Attempt, term: PodTerm) -> Query | None:
    query = term_query(attempt.placement, attempt.pod.namespace, term)
    # From 1.34 the incoming pod's namespace selector is also tried on an empty set of labels.
    selector = term.namespace_selector
    if query and attempt.placement.kubernetes >= (1, 34) and selector and selector.matches({}):
        return Query(None, query.selector)
    return query


def _by_domain(placement: Placement, pulls: Iterable[_Pull]) -> Counts:
    """For each node, the weight of all the pods that share a domain with it."""
    size = len(placement.nodes)
    by_key: defaultdict[str, Counts] = defaultdict(lambda: np.zeros(size, np.int64))
    for key, weight, pods in pulls:
        by_key[key] += weight * pods.counts()
    totals = (placement.domains(key).totals(weights) for key, weights in by_key.items())
    return sum(totals, np.zeros(size, np.int64))


def objections(attempt: Attempt) -> Objections:
    spec = attempt.pod.spec
    if sought := [term for term in spec.affinity if not term.weight]:
        yield "node(s) didn't match pod affinity rules", ~_with_company(attempt, sought)
    if repelled := [term for term in spec.anti_affinity if not term.weight]:
        yield "node(s) didn't match pod anti-affinity rules", _repelled_by_pod(attempt, repelled)
    residents = attempt.placement.shared(ResidentTerms).matching(attempt.pod)
    repelling = [(t.topology_key, 1, t.declarers) for t in residents if t.repels and not t.weight]
    if repelling or attempt.nominees:
        closed = _closed_by_others(attempt, repelling)
        yield "node(s) didn't satisfy existing pods anti-affinity rules", closed


def _with_company(attempt: Attempt, terms: Sequence[PodTerm]) -> Mask:
    """The nodes near a pod that matches all the terms at once, or any for the first such pod."""
    placement = attempt.placement
    queries = [query for term in terms if (query := _own_query(attempt, term))]
    if len(queries) < len(terms):
        return placement.nowhere()
    scopes = [query.namespaces for query in queries if query.namespaces is not None]
    selector = Selector().narrowed(*(r for query in queries for r in query.selector.requirements))
    joint = Query(frozenset.intersection(*scopes) if scopes else None, selector)
    counts = placement.matching(joint).present.counts()
    domains = [placement.domains(term.topology_key) for term in terms]
    near = [each.totals(counts) > 0 for each in domains]
    is_first = not np.any(near) and joint.matches(attempt.pod)
    allowed: Mask = np.logical_and.reduce([each.labelled for each in domains] if is_first else near)
    return allowed


def _repelled_by_pod(attempt: Attempt, terms: Sequence[PodTerm]) -> Mask:
    placement = attempt.placement
    repelled = placement.nowhere()
    for term in terms:
        if query := _own_query(attempt, term):
            domains = placement.domains(term.topology_key)
            repelled |= domains.totals(placement.matching(query).present.counts()) > 0
            for position, pods in attempt.nominees.items():
                repelled[position] |= domains.labelled[position] and any(map(query.matches, pods))
    return repelled


def _closed_by_others(attempt: Attempt, repelling: Sequence[_Pull]) -> Mask:
    placement = attempt.placement
    closed = _by_domain(placement, repelling) > 0
    spec = attempt.pod.spec
    if all(term.weight for term in spec.affinity + spec.anti_affinity) and not closed.any():
        return closed  # the scheduler skips the plugin here, and so overlooks nominated pods
    for position, pods in attempt.nominees.items():
        closed[position] |= any(
            term.topology_key in placement.nodes[position].labels
            and term_matches(placement, pod, term, attempt.pod)
            for pod in pods
            for term in pod.spec.anti_affinity
            if not term.weight
        )
    return closed


def score(attempt: Attempt, found: Positions) -> Score:
    placement, spec, args = attempt.placement, attempt.pod.spec, attempt.profile.pod_affinity
    own = [(term, term.weight) for term in spec.affinity if term.weight]
    own += [(term, -term.weight) for term in spec.anti_affinity if term.weight]
    if args.ignore_preferred_terms_of_existing_pods and not own:
        return None
    pulls = [
        (term.topology_key, weight, placement.matching(query).present)
        for term, weight in own
        if (query := _own_query(attempt, term))
    ]
    for each in placement.shared(ResidentTerms).matching(attempt.pod):
        weight = -each.weight if each.repels else each.weight or args.hard_pod_affinity_weight
        if weight:
            pulls.append((each.topology_key, weight, each.declarers))
    return ShareOfRange(_by_domain(placement, pulls)[found]) if pulls else None
