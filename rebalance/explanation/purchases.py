"""How many new nodes would start what waits, with moves and without."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.explanation.new_nodes import NewNodes, Order, lacking_room
from rebalance.explanation.plans import make_plan
from rebalance.goals.pending import Pending
from rebalance.model.values.wording import counted, gpu_time
from rebalance.plan.plan import Plan
from rebalance.results.capacity import Purchase
from rebalance.scenarios.adding import with_more_nodes
from rebalance.simulation.simulation import Simulation

_MOST_PLANS = 6
_PODS_PLANNED = 30_000  # in the cluster, times the plans that are tried
_NODES_PLANNED = 2500  # likewise


class Purchases(NamedTuple):
    by_pool: dict[str, Purchase]
    beyond: list[str]  # the subjects that no new node would start


def purchases(simulation: Simulation, deadline: float) -> Purchases:
    """The counts with moves are those of one checked plan, within the policy's budgets."""
    if not (lacking := lacking_room(simulation)):
        return Purchases({}, [])
    orders = NewNodes(simulation).orders(lacking)
    counts, plan = _fewest_with_moves(simulation, orders, deadline)
    helped = {subject for order in orders.values() for subject in order.pods}
    by_pool = {pool: _purchase(order, counts[pool], plan) for pool, order in orders.items()}
    if plan and (shared := len(plan.moves) - sum(each.evictions for each in by_pool.values())):
        first = next(iter(by_pool))  # these start pods of several pools, or that need no new node
        by_pool[first] = replace(by_pool[first], evictions=by_pool[first].evictions + shared)
    return Purchases(by_pool, [subject for subject in lacking if subject not in helped])


def _fewest_with_moves(
    simulation: Simulation, orders: Mapping[str, Order], deadline: float
) -> tuple[dict[str, int], Plan | None]:
    """It tries each pool's lower bound, and then narrows the gap, in all the pools at once."""
    low = {pool: order.fewest for pool, order in orders.items()}
    high = {pool: len(order.like) for pool, order in orders.items()}
    best: tuple[dict[str, int], Plan | None] = high.copy(), None
    pods, nodes = len(simulation.snapshot.pods) + 1, len(simulation.snapshot.nodes) + 1
    most = max(1, min(_MOST_PLANS, _PODS_PLANNED // pods, _NODES_PLANNED // nodes))
    trial = low.copy()
    for left in reversed(range(most)):
        if trial == best[0] or time.monotonic() > deadline:
            break
        plan = _plan(simulation, orders, trial, deadline)
        blocked = {each.subject for each in plan.blockers}
        served = {pool for pool, order in orders.items() if blocked.isdisjoint(order.pods)}
        if len(served) == len(orders):
            best = trial, plan
        guess = {}
        for pool, order in orders.items():
            if pool in served:
                high[pool] = trial[pool]
                guess[pool] = (low[pool] + high[pool]) // 2
            else:  # those that still wait get their share of the nodes
                low[pool] = min(trial[pool] + 1, len(order.like))
                high[pool] = max(high[pool], low[pool])
                share = len(blocked.intersection(order.pods)) / len(order.pods)
                more = math.ceil(share * len(order.like))
                guess[pool] = max(low[pool], min(trial[pool] + more, high[pool] - 1))
        is_last = left == 1 and high != best[0]  # only a plan for all pools at once counts
        trial = high.copy() if is_last else guess
    return best


def _plan(
    simulation: Simulation, orders: Mapping[str, Order], counts: Mapping[str, int], deadline: float
) -> Plan:
    like = Counter(name for pool, order in orders.items() for name in order.like[: counts[pool]])
    goals = {Pending.name: simulation.policy.goals.get(Pending.name, {})}
    return make_plan(
        with_more_nodes(simulation.snapshot, like),
        replace(simulation.policy, goals=goals),
        simulation.request,
        simulation.history,
        time_limit=deadline - time.monotonic(),
    )


def _purchase(order: Order, count: int, plan: Plan | None) -> Purchase:
    keys = {pod.key for pods in order.pods.values() for pod in pods}
    steps = (each for each in (plan.steps() if plan else ()) if keys.issuperset(each.fix.serves))
    moves = [move for step in steps for move in step.moves]
    return Purchase(
        pods=len(keys),
        subjects=tuple(order.pods),
        without_moves=len(order.like),
        with_moves=count,
        evictions=len(moves),
        lost_gpu_seconds=sum(move.lost_gpu_seconds for move in moves),
        like=dict(Counter(order.like[:count])),
    )


def in_words(by_pool: Mapping[str, Purchase], whom: str) -> Iterator[str]:
    """One sentence, such as "3 more nodes like gpu-1 and 3 evictions would start it"."""
    if not by_pool:
        return
    own = by_pool.values()
    parts = [
        f"{counted(each.with_moves, 'more node')} {_which(pool, each)}"
        for pool, each in by_pool.items()
        if each.with_moves
    ]
    if evictions := sum(each.evictions for each in own):
        lost = sum(each.lost_gpu_seconds for each in own)
        parts.append(
            counted(evictions, "eviction") + (f", losing {gpu_time(lost)}," if lost else "")
        )
    needed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    text = f"{needed} would start {whom}"
    nodes = counted(sum(each.without_moves for each in own), "more node")
    yield f"{text}; with no eviction it takes {nodes}" if evictions else text


def _which(pool: str, purchase: Purchase) -> str:
    """The node that a new one is like tells its zone, which the pool may not."""
    several = len(purchase.like) > 1
    like = ", ".join(f"{n} " * several + f"like {name}" for name, n in purchase.like.items())
    if "=" in pool:
        return f"with {pool} ({like})"
    return f"({like})" if several else like
