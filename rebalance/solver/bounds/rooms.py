"""The most room that a number of evictions could make."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from frozendict import frozendict

from rebalance.goals.findings import Need, RoomWanted
from rebalance.solver.bounds.eviction_lower_bounds import EvictionLowerBounds
from rebalance.solver.bounds.relaxation import Relaxation
from rebalance.solver.capacity import Capacity
from rebalance.solver.milp.formulation import Price, affordable
from rebalance.solver.victims import Victims

MANY_SLOTS = 1000  # what "any number of times" stands for in one model
_KINDS_BOUNDED_APART = 3


def slots_wanted(room: RoomWanted) -> int:
    return room.most_slots or MANY_SLOTS


def counting_bound(
    victims: Victims,
    capacity: Capacity,
    rooms: Sequence[RoomWanted],
    evictions: int,
    *,
    relaxed: bool,
) -> int:
    """Buys the cheapest nodes first, each at the fewest victims, wherever those would go."""
    if not rooms or not evictions:
        return 0
    counts: Counter[Hashable] = Counter()
    asked = {need.key: need for room in rooms for need in room.needs}
    for room in rooms:
        for need in room.needs:
            counts[need.key] += (
                need.count if room.pods else room.most_slots or MANY_SLOTS * len(need.nodes)
            )

    def bound(need: Need, count: int) -> int:
        looser = _by_device(need) if relaxed else ()
        return min(
            _bound(victims, capacity, rooms[0], each, count, evictions, relaxed=relaxed)
            for each in (*looser, need)
        )

    together = bound(_least_of(list(asked.values())), counts.total())
    if not 1 < len(asked) <= _KINDS_BOUNDED_APART:
        return together
    return min(together, sum(bound(asked[key], count) for key, count in counts.items()))


def _bound(
    victims: Victims,
    capacity: Capacity,
    room: RoomWanted,
    need: Need,
    count: int,
    evictions: int,
    *,
    relaxed: bool,
) -> int:
    lower_bounds = EvictionLowerBounds(victims, capacity, need, count, relaxed=relaxed)
    in_total = min(
        (
            int(capacity.free(name).clip(0).sum(dtype=float) // n)
            for name, n in need.requests.items()
        ),
        default=count,
    )
    fit_now, kept = int(lower_bounds.slots.sum()), 0
    if not room.pods:  # the slots that there are already gain nothing, and must stay
        shape = room.keeps[-1]
        slots = capacity.slots(shape.requests) * shape.nodes
        fit_now, kept = fit_now - int(slots[need.nodes].sum()), int(slots.sum())
    prices = [Price(0, fit_now)]
    spent = units = 0.0
    budgets, cap = victims.budgets, room.most_victims
    most, visits = min(evictions, budgets.per_node), 20 * evictions + 200
    for found in lower_bounds.cheapest(spotted=False, visits=visits, most_victims=most):
        # Within one fix, a cheap slot may pay for a dear one.
        credit = cap * (units + fit_now) - spent if relaxed and cap else 0
        too_dear = cap is not None and found.price > cap + credit
        if not (relaxed and lower_bounds.is_capped) and (
            spent >= evictions or units >= count or too_dear
        ):
            break
        node = budgets.charged_for("", victims.placement.nodes[found.node].name)[-1]
        if found.victims <= budgets.left(node):
            price, _, pods, _ = lower_bounds.uncapped(found) if relaxed else found
            prices.append(Price(price, pods))
            spent, units = spent + price * pods, units + pods
    return min(affordable(prices, evictions), count, in_total - kept)


def _by_device(need: Need) -> list[Need]:
    """The need for each of its devices alone, on any node. A pod as large is then of no help."""
    nodes = np.ones_like(need.nodes)
    return [Need(frozendict({name: n}), nodes) for name, n in need.requests.items() if "/" in name]


def _least_of(asked: Sequence[Need]) -> Need:
    """A need that fits wherever any of these does."""
    shared = set.intersection(*(set(need.requests) for need in asked))
    amounts = {name: min(need.requests[name] for need in asked) for name in sorted(shared)}
    return Need(frozendict(amounts), np.logical_or.reduce([need.nodes for need in asked]))


def add_relaxed_rooms(
    victims: Victims, relaxation: Relaxation, rooms: Sequence[RoomWanted]
) -> None:
    """All of `rooms` must ask for the same."""
    program, room, capacity = relaxation.program, rooms[0], victims.capacity
    pods = sum(need.count for need in room.needs)
    served = program.variable(len(rooms) if room.pods else slots_wanted(room), gain=pods)
    for need in room.needs:
        nodes = need.nodes if room.pods else room.keeps[-1].nodes
        now = capacity.slots(need.requests) * nodes
        terms = [(served, -float(need.count))]
        for node in np.flatnonzero(nodes).tolist():
            can_grow = need.nodes[node] and not victims.simulation.closed_nodes[node]
            most = (1 if need.alone else MANY_SLOTS) if can_grow else int(now[node])
            terms.append((program.variable(most), 1))
            relaxation.take(node, need.requests, terms[-1][0])
        program.require(terms, least=0 if room.pods else int(now.sum()))
    if room.most_victims:
        evictions = [(move.variable, 1) for move in relaxation.moves]
        program.require([*evictions, (served, -room.most_victims)], most=0)
