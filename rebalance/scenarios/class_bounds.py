"""The most and the fewest pods of one class that get a place, under its spread and its rules."""

from bisect import bisect_left

import numpy as np

from rebalance.model.base import HOSTNAME
from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts
from rebalance.placement.placement import Placement
from rebalance.scenarios.pod_classes import PodClass, Spread
from rebalance.scenarios.rivalry import UNLIMITED, Rivalry, surely_placed

_MOST_DOMAINS = 20  # that are judged one by one; in more, only slots are counted


def most_placed(placement: Placement, own: PodClass) -> int:
    """If the class had all the room to itself."""
    if not own.could.any():
        return 0
    slots = placement.slots(requests(own.example)) * own.could
    most = int(slots.sum())
    if own.doubt:
        return most
    for key in own.apart:
        domains = placement.domains(key)
        unlabelled = int(slots[~domains.labelled].sum())
        most = min(most, domains.distinct(slots > 0) + unlabelled)
    for rule in own.spreads:
        most = min(most, _most_under(placement, own, rule, placement.domains(rule.key).sums(slots)))
    return most


def fewest_placed(placement: Placement, rivalry: Rivalry, own: PodClass) -> int:
    """If every other pod landed where it does the most harm. It may exceed the class's size."""
    wide = {*own.apart, *+own.closers, *(rule.key for rule in own.spreads)} - {HOSTNAME}
    if own.doubt or len(wide) > 1:
        return 0
    whole = rivalry.contest(own, own.sure)
    caps = np.full(len(placement.nodes), 1 if HOSTNAME in own.apart else UNLIMITED)
    closed = own.closers[HOSTNAME]
    for rule in (each for each in own.spreads if each.key == HOSTNAME):
        # The emptiest node is sure to fill up only if no other rule can keep the pods off it.
        is_alone = not (wide or own.apart or closed or len(own.spreads) > 1)
        rising = (whole.slots - whole.damage).clip(0) * is_alone
        allowed = _allowed(rule, placement.domains(HOSTNAME).sums(rising))
        caps = np.minimum(caps, np.append(allowed, 0)[placement.domains(HOSTNAME).ids])
        closed += rule.related
    hosts = placement.domains(HOSTNAME)
    if (own.apart or closed) and hosts.distinct(hosts.labelled) < hosts.labelled.sum():
        return 0  # some nodes share a hostname
    if not wide:
        return surely_placed(whole, caps, closed)
    (key,) = wide
    domains = placement.domains(key)
    if len(domains.names) > _MOST_DOMAINS:
        room = (domains.sums(np.minimum(whole.slots, caps)) - whole.damage).clip(0)
        room *= not closed
    else:
        contests = (
            rivalry.contest(own, own.sure & (domains.ids == d)) for d in range(len(domains.names))
        )
        room = np.array([surely_placed(each, caps, closed) for each in contests], np.int64)
    return _across_domains(own, key, room)


def _across_domains(own: PodClass, key: str, room: Counts) -> int:
    """`room` is how many each domain is sure to take, if the rules over `key` let it."""
    rules = [each for each in own.spreads if each.key == key]
    if key in own.apart:
        room = np.minimum(room, 1)
    rising = room * (len(rules) == 1 and not own.closers[key])
    for rule in rules:
        room = np.minimum(room, _allowed(rule, rising))
    kept = np.sort(room)[: max(0, len(room) - own.closers[key])]
    return max(0, int(kept.sum()) - sum(rule.related for rule in rules))


def _most_under(placement: Placement, own: PodClass, rule: Spread, room: Counts) -> int:
    """The pods of dead nodes do not all go at once, and those that linger still count."""
    may_linger = bool(own.example.victim_key) and not placement.ready.all()

    def is_too_many(placed: int) -> bool:
        lingering = (len(own.pods) - placed) * may_linger
        allowed = _allowed(rule, room + rule.related + lingering)
        return int(np.minimum(room, allowed).sum()) < placed

    return bisect_left(range(len(own.pods) + 1), True, key=is_too_many) - 1


def _allowed(rule: Spread, rising: Counts) -> Counts:
    """By domain, how many more pods the rule allows, once each domain has gained `rising`."""
    emptiest = int((rule.counts + rising)[rule.eligible].min()) if rule.has_domains else 0
    allowed: Counts = np.maximum(emptiest + rule.max_skew - rule.counts, 0)
    return allowed
