"""Divides the room for a job's pods among the domains that its own hard rules send them to."""

import dataclasses
from collections import Counter

import numpy as np

from rebalance.goals.findings import Need
from rebalance.model.base import HOSTNAME
from rebalance.model.pods import Pod
from rebalance.placement.claims import exclusive_claims
from rebalance.placement.membership import Query
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.kueue_topology import SAME_DOMAIN
from rebalance.scheduler.spread_rules import effective_selector, eligible_nodes


def shares(scheduler: Scheduler, pod: Pod, need: Need) -> list[Need]:
    """The need, split by domain. Else the cheapest room might be where only one pod can start."""
    placement = scheduler.placement
    if key := pod.annotations.get(SAME_DOMAIN):
        return [dataclasses.replace(need, together=key)]
    if need.count > 1 and exclusive_claims(placement.snapshot, pod):
        return [dataclasses.replace(need, together=HOSTNAME)]
    for term in pod.spec.affinity:
        if (
            need.count > 1
            and not term.weight
            and term.selector
            and term.selector.matches(pod.labels)
        ):
            return [dataclasses.replace(need, together=term.topology_key)]
    for rule in pod.spec.spread:
        selector = effective_selector(pod, rule)
        binds = rule.hard and rule.topology_key != HOSTNAME and need.count > rule.max_skew
        if not (binds and selector and selector.matches(pod.labels) and need.nodes.any()):
            continue
        domains = placement.domains(rule.topology_key)
        eligible = eligible_nodes(placement, pod, rule)
        members = placement.matching(Query.within(pod.namespace, selector))
        totals = domains.totals(members.staying.counts() * eligible)
        nodes = eligible & scheduler.feasible(pod, ("NodeResourcesFit", "PodTopologySpread"))
        nodes &= placement.large_enough(need.requests)
        if counts := dict(zip(domains.ids[nodes].tolist(), totals[nodes].tolist(), strict=True)):
            return [
                Need(need.requests, nodes & np.isin(domains.ids, group), count, need.alone)
                for group, count in _levelled(counts, need.count).items()
            ]
    return [need]


def _levelled(counts: dict[int, int], pods: int) -> Counter[tuple[int, ...]]:
    """How many pods go to each group of domains. The last few choose, but never alike."""
    groups: Counter[tuple[int, ...]] = Counter()
    while pods:
        least = min(counts.values())
        lowest = [domain for domain, count in counts.items() if count == least]
        arriving = min(pods, len(lowest))
        groups.update(tuple(lowest[turn::arriving]) for turn in range(arriving))
        counts, pods = counts | dict.fromkeys(lowest, least + 1), pods - arriving
    return groups
