"""PodTopologySpread: hard constraints close crowded domains, and soft ones cost points there."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rebalance.model.base import HOSTNAME
from rebalance.model.pods import Pod, SpreadConstraint
from rebalance.placement.arrays import Counts, Mask, Positions
from rebalance.placement.domains import Domains
from rebalance.placement.membership import Query
from rebalance.placement.placement import Placement
from rebalance.scheduler import spread_rules
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.sampling import Samples
from rebalance.scheduler.scores import MAX_SCORE, Relative, Score, least_share, percent

_REASON = "node(s) didn't match pod topology spread constraints"


def _constraints(attempt: Attempt, *, hard: bool) -> list[SpreadConstraint]:
    pod, defaults = attempt.pod, attempt.profile.default_spread
    if pod.spec.spread:
        return [each for each in pod.spec.spread if each.hard == hard]
    defaults = spread_rules.SYSTEM_DEFAULTS if defaults is None else defaults
    chosen = [each for each in defaults if each.hard == hard]
    return spread_rules.with_default_selector(attempt.placement, pod, chosen)


def hard_constraints(attempt: Attempt) -> list[SpreadConstraint]:
    return _constraints(attempt, hard=True)


def _counted(attempt: Attempt, constraint: SpreadConstraint) -> Counts:
    """The matching pods on each node, without those that are terminating."""
    selector = spread_rules.effective_selector(attempt.pod, constraint)
    if selector is None:
        return np.zeros(len(attempt.placement.nodes), np.int64)
    query = Query.within(attempt.pod.namespace, selector)
    return attempt.placement.matching(query).staying.counts()


def objections(attempt: Attempt) -> Objections:
    if not (constraints := hard_constraints(attempt)):
        return
    placement = attempt.placement
    labelled = spread_rules.nodes_with(placement, tuple(c.topology_key for c in constraints))
    for constraint in constraints:
        domains = placement.domains(constraint.topology_key)
        eligible = labelled & spread_rules.included_nodes(placement, attempt.pod, constraint)
        yield f"{_REASON} (missing required label)", ~domains.labelled
        yield _REASON, _skew(attempt, constraint, domains, eligible) > constraint.max_skew


def _skew(
    attempt: Attempt, constraint: SpreadConstraint, domains: Domains, eligible: Mask
) -> Counts:
    """For each node, how far its domain would be above the emptiest with the pod there."""
    selector = spread_rules.effective_selector(attempt.pod, constraint) or constraint.selector

    def matches(pod: Pod) -> bool:
        inside = pod.namespace == attempt.pod.namespace
        return inside and selector is not None and selector.matches(pod.labels)

    counts = domains.totals(_counted(attempt, constraint) * eligible)
    enough = domains.distinct(eligible) >= max(constraint.min_domains, 1)
    skew = counts - counts[eligible].min() if enough else counts.copy()
    for position, pods in attempt.nominees.items():
        if eligible[position] and (promised := sum(map(matches, pods))):
            count = counts[position] + promised
            elsewhere = counts[eligible & (domains.ids != domains.ids[position])]
            skew[position] = count - elsewhere.min(initial=count) if enough else count
    return skew + matches(attempt.pod)


class _Crowding(NamedTuple):
    """One soft constraint, with an entry for each feasible node."""

    counts: Counts
    slack: Counts  # maxSkew - 1, or 0 on a node without the key
    domains: int  # among the nodes that are scored
    domain_of: Counts | None  # -1 on a node that is not scored; None if each node is a domain


class _DomainsOrBlank:
    """Under the system's default constraints, the nodes without a key form a domain."""

    def __init__(self, placement: Placement) -> None:
        self.of = cache(lambda key: Domains([n.labels.get(key, "") for n in placement.nodes]))


def score(attempt: Attempt, found: Positions) -> Score:
    constraints = _constraints(attempt, hard=False)
    if not constraints:
        return None
    placement, pod = attempt.placement, attempt.pod
    strict = bool(pod.spec.spread) or attempt.profile.default_spread is not None
    keys = tuple(each.topology_key for each in constraints if strict)
    labelled = spread_rules.nodes_with(placement, keys)
    scored = labelled[found]
    if not (scored_nodes := int(np.count_nonzero(scored))):
        return None
    crowding = []
    for constraint in constraints:
        key, counts = constraint.topology_key, _counted(attempt, constraint)
        if not placement.domains(key).names:
            continue
        distinct, domain_of = scored_nodes, None
        if key != HOSTNAME:
            domains = placement.shared(_DomainsOrBlank).of(key)
            eligible = labelled & spread_rules.included_nodes(placement, pod, constraint)
            counts = domains.totals(counts * eligible)
            domain_of = np.where(scored, domains.ids[found], -1)
            distinct = int(np.count_nonzero(np.bincount(domain_of + 1)[1:]))
        keyed = (placement.domains(key).labelled & labelled)[found].astype(np.int64)
        slack = (constraint.max_skew - 1) * keyed
        crowding.append(_Crowding(counts[found] * keyed, slack, distinct, domain_of))
    return _SpreadScore(crowding, scored)


class _SpreadScore(Relative):
    """The soft constraints' score. A pod weighs more in a sample with more domains."""

    def __init__(self, crowding: Sequence[_Crowding], scored: Mask) -> None:
        self._crowding, self._scored = crowding, scored
        self._unscored = len(scored) - int(np.count_nonzero(scored))
        self._slack = sum((each.slack for each in crowding), np.zeros(len(scored), np.int64))
        raw = self._raw([each.domains for each in crowding])
        most, least = int(raw.max()), int((raw[scored] if self._unscored else raw).min())
        self.points = scored * (percent(most + least - raw, most) if most else MAX_SCORE)
        traits = (scored.astype(np.int64), self._slack, *(each.counts for each in crowding))
        self.traits = [trait for trait in traits if np.count_nonzero(trait != trait[0])]

    def _raw(self, domains: Sequence[int]) -> Counts:
        raw = np.zeros(len(self._scored))
        for each, size in zip(self._crowding, domains, strict=True):
            raw += each.counts * _pod_weight(size) + each.slack
        return (raw + 0.5).astype(np.int64)

    def _fewest_domains(self, samples: Samples, crowding: _Crowding) -> int:
        if crowding.domain_of is None:
            return max(samples.size - self._unscored, 0)
        return samples.fewest_domains(crowding.domain_of)

    def least_lead(self, samples: Samples, ahead: Positions, behind: Positions) -> Counts:
        most = [min(each.domains, samples.size) for each in self._crowding]
        fewest = [self._fewest_domains(samples, each) for each in self._crowding]
        low = self._raw(fewest)
        high = low if fewest == most else self._raw(most)
        gap = low[behind] - high[ahead]
        if fewest != most:  # both nodes see the same weights, which gives a second bound
            unrounded = (self._slack[behind] - self._slack[ahead]).astype(np.float64)
            for each, few, many in zip(self._crowding, fewest, most, strict=True):
                more = each.counts[behind] - each.counts[ahead]
                unrounded += more * np.where(more > 0, _pod_weight(few), _pod_weight(many))
            gap = np.maximum(gap, np.floor(unrounded).astype(np.int64))
        narrowest = np.maximum(np.maximum(low[ahead], low[behind]), samples.surely_reached(low))
        lead = least_share(gap, narrowest, int(high.max()))
        if not self._unscored:
            return lead
        # A node without one of the keys scores 0.
        alone = MAX_SCORE + least_share(low[self._scored].min() - high[ahead], high[ahead], 1)
        lead = np.where(self._scored[behind], lead, alone)
        return np.where(self._scored[ahead], lead, -MAX_SCORE * self._scored[behind])


def _pod_weight(domains: int) -> float:
    return math.log(domains + 2)
