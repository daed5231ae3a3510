"""Chooses the landing set, the fences and the targets of a gang's members."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rebalance.checker.any_order import slots
from rebalance.checker.restarts import Restart, Role
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Move
from rebalance.scheduler.framework import likeliest
from rebalance.scheduler.kueue_topology import SAME_DOMAIN, domains_by_room
from rebalance.scheduler.starting import start_on
from rebalance.simulation.freed_capacity import Taken
from rebalance.simulation.landing import Prediction, effective_fences
from rebalance.solver.steering.fencing import too_many_fences, with_landing


def steer_gang(
    restart: Restart, drafts: Sequence[Move], avoided: Sequence[Mask], stop: Callable[[], Taken]
) -> list[Move] | Blocker:
    """The gang's moves, off as many of the `avoided` sets of nodes as can be proven.

    The first of those matters most. `stop` removes the members, and gives out their room.
    """
    if refused := restart.obstacle():
        return refused
    failures = []
    for off in _loosening(restart, avoided):
        moves = _moves(restart, drafts, off, stop)
        failure = moves if isinstance(moves, Blocker) else restart.failure(moves)
        if not (failure or isinstance(moves, Blocker)):
            return moves
        failures.append(failure)
    assert failures[-1] is not None
    return failures[-1]


def _loosening(restart: Restart, avoided: Sequence[Mask]) -> Iterator[Mask]:
    simulation = restart.members[0].simulation
    feasible = np.logical_or.reduce([role.feasible for role in restart.roles])
    own = simulation.mask(each.victim.node for each in restart.members)
    can_fence = feasible & ~own & ~simulation.fixed_fences & (not restart.gang.is_pinned)
    nowhere = simulation.placement.nowhere()
    unions = [np.logical_or.reduce([nowhere, *avoided[:n]]) for n in range(len(avoided), -1, -1)]
    yield from {(each & can_fence).tobytes(): each & can_fence for each in unions}.values()


def _moves(
    restart: Restart, drafts: Sequence[Move], off: Mask, stop: Callable[[], Taken]
) -> list[Move] | Blocker:
    simulation, roles = restart.members[0].simulation, restart.roles
    fenced = off | restart.kept_clear
    for role in roles:
        fenced = fenced | (role.feasible & ~role.harmless)
    with simulation.placement.trial():
        if failure := stop().failure:
            return failure
        targets = _targets(restart, fenced)
    if isinstance(targets, Blocker):
        return targets
    for role in () if restart.gang.is_pinned else roles:
        fenced = fenced | (role.feasible & ~restart.measured_like(role, list(targets.values())))
    fenced &= np.logical_or.reduce([role.feasible for role in roles]) & ~simulation.fixed_fences
    fenced &= not restart.gang.is_pinned
    if fenced.sum() > simulation.most_fences:
        return too_many_fences(restart.members[0].victim, fenced)
    unfenced = ~effective_fences(simulation, fenced) | restart.gang.is_pinned
    steered: dict[str, tuple[Pod, Prediction]] = {}
    for role in roles:
        nodes = role.harmless & (unfenced | restart.kept_clear)
        landing = Prediction(nodes, role.feasible, nodes.astype(np.int64), sampled=False)
        steered |= {each.victim.key: (each.victim, landing) for each in role.members}
    aimed = (replace(draft, target=targets[draft.pod]) for draft in drafts)
    return [
        with_landing(simulation, m, steered[m.pod][0], fenced, steered[m.pod][1]) for m in aimed
    ]


def _targets(restart: Restart, fenced: Mask) -> dict[str, str] | Blocker:
    """Places the members as the scheduler would. One that can keeps the node that it had."""
    simulation, targets = restart.members[0].simulation, {}
    placement = simulation.placement
    for role in sorted(
        restart.roles, key=lambda r: int(slots(simulation.scheduler, r.on(r.feasible)).sum())
    ):
        within, chosen = _domain(role, role.harmless & ~fenced), []
        for each in role.members:
            landing = simulation.scheduler.landing(each.replacement, fenced)
            if not (spots := landing.feasible & within).any():
                return _no_spot(restart, role)
            best = spots & landing.nodes if (spots & landing.nodes).any() else spots
            chosen.append(likeliest(best, landing.scores))
            start_on(placement, each.replacement, chosen[-1])
        for each in sorted(role.members, key=lambda each: each.source not in chosen):
            spot = each.source if each.source in chosen else chosen[-1]
            chosen.remove(spot)
            targets[each.victim.key] = placement.nodes[spot].name
    return targets


def _domain(role: Role, nodes: Mask) -> Mask:
    """Those of the nodes in the tightest domain that fits the role, if Kueue keeps it in one."""
    if not (key := role.pod.annotations.get(SAME_DOMAIN)):
        return nodes
    scheduler = role.members[0].simulation.scheduler
    found = domains_by_room(scheduler.placement, slots(scheduler, role.on(nodes)), key)
    fitting = (domain for room, domain in found if room >= len(role.members))
    return nodes & next(fitting, False)


def _no_spot(restart: Restart, role: Role) -> Blocker:
    victim, name = restart.members[0].victim.key, restart.gang.name
    ban = next((each for each in role.bans if each.code is not Code.NOT_ATTRACTED), None)
    if ban:
        message = f"some members of {name} could only go to a node {ban.reason}"
        return blocker(ban.code, victim, ban.reason if ban.is_sentence else message, ban.remedy)
    message = f"once the waiting pods have started, there is no room for all of {name}"
    return blocker(Code.GANG_STRANDED, victim, message)
