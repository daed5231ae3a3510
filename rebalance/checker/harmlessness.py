"""Where a replacement must not land, although the scheduler would let it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rebalance.checker.gpu_changes import GpuChanges
from rebalance.controllers.owners import is_stateful
from rebalance.goals.goal import Goal
from rebalance.kubelet.node_health import NodeHealth
from rebalance.kubelet.node_needs import unmet_needs
from rebalance.model.base import BETA_ZONE, ZONE
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.conventions.well_known import ARCH, OS, SPOT_LABELS, WINDOWS_BUILD
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask, sealed
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Move
from rebalance.protection.health import Health
from rebalance.scheduler.node_rules import NodeRules, tolerated
from rebalance.scheduler.plugins.dynamic_resources import choices_made
from rebalance.scheduler.pod_terms import ResidentTerms, term_query
from rebalance.simulation.transition import Transition

_PLATFORM = {OS: "operating system", ARCH: "architecture", WINDOWS_BUILD: "Windows build"}


class Ban(NamedTuple):
    nodes: Mask
    code: Code
    reason: str  # completes "the replacement could land on <node>, ..."
    is_sentence: bool = False  # then it bans every node, and stands alone
    remedy: str = ""
    is_source: bool = False  # no move goes there anyway, so it explains no lack of a spot


class GoalMove:
    """One move for one goal, with its victim still on its node."""

    def __init__(self, move: Transition, goal: Goal[Any], earlier: Sequence[Move] = ()) -> None:
        """`earlier` are the moves before this one in its fix."""
        self.simulation, self.placement = move.simulation, move.placement
        self.victim, self.replacement, self.source = move.victim, move.replacement, move.source
        self.in_flight, self.goal, self.earlier = move.in_flight, goal, earlier

    @cached_property
    def replicas(self) -> list[Pod]:
        return self.placement.shared(Health).replicas(self.victim)

    @cached_property
    def healthy(self) -> list[Pod]:
        """The healthy pods of its own controller, since another ReplicaSet runs another image."""
        health, owner = self.placement.shared(Health), self.victim.owner
        return [p for p in self.replicas if p.owner == owner and not health.flaw(p, self.victim)]

    def nodes_of(self, pods: Sequence[Pod]) -> list[int]:
        return [self.placement.index[pod.node] for pod in pods]


def bans(move: GoalMove, *, lasting: bool = False) -> Iterator[Ban]:
    """The bans on a move, whatever its gain. No other move can lift a `lasting` ban."""
    for rule in RULES:
        if not lasting or rule in _LASTING:
            yield from rule(move)


def allowed(move: GoalMove, nodes: Mask) -> Mask | Blocker:
    """The given nodes that no rule bans, or the blocker of the rule that took the last of them."""
    for ban in bans(move):
        left = nodes & ~ban.nodes
        if nodes.any() and not left.any() and not ban.is_source:
            message = f"its replacement could only go to a node {ban.reason}"
            message = ban.reason if ban.is_sentence else message
            code = Code.NO_SPOT if ban.code is Code.NOT_ATTRACTED else ban.code
            return blocker(code, move.victim.key, message, ban.remedy)
        nodes = left
    return nodes


def _source(move: GoalMove) -> Iterator[Ban]:
    if not move.goal.may_return:
        source = move.simulation.mask([move.victim.node])
        yield Ban(source, Code.NOT_ATTRACTED, "where it is now", is_source=True)


def _closed_nodes(move: GoalMove) -> Iterator[Ban]:
    health = move.placement.shared(NodeHealth)
    yield Ban(health.going, Code.NOT_ATTRACTED, "which is not Ready or is being removed")
    for symptom, nodes in health.sick.items():
        yield Ban(nodes, Code.SICK_NODE, symptom)


def _forbidden_by_goal(move: GoalMove) -> Iterator[Ban]:
    for nodes, reason in move.goal.forbidden_nodes(move.victim):
        yield Ban(nodes, Code.NOT_BETTER, reason)
    if why := move.goal.keeps(move.victim):
        everywhere = move.placement.everywhere()
        yield Ban(everywhere, Code.NOT_BETTER, why, is_sentence=True, remedy="run again")


def _reserved_room(move: GoalMove) -> Iterator[Ban]:
    """A pod that waits now, or a drain, goes before pods that do not exist yet."""
    simulation = move.simulation
    if move.goal.rank > simulation.pending.rank or simulation.request.is_for_later:
        yield Ban(move.placement.shared(_reserved), Code.NOT_ATTRACTED, "which is reserved")


def _room_of_waiting_pods(move: GoalMove) -> Iterator[Ban]:
    simulation = move.simulation
    if cleared := move.in_flight.keep_clear:
        yield Ban(simulation.mask(cleared), Code.NOT_ATTRACTED, "which was just cleared")
    if expected := simulation.pending.expected_nodes - {move.victim.node}:
        reason = "where a waiting pod is about to start"
        yield Ban(simulation.mask(expected), Code.NOT_ATTRACTED, reason)


def _other_gpu_model(move: GoalMove) -> Iterator[Ban]:
    gpus, changes = move.simulation.policy.gpus, move.placement.shared(GpuChanges)
    refused = changes.refused(gpus, move.victim, move.replacement, lambda: move.healthy)
    remedy = "" if gpus.allow_model_change else "set gpus.allowModelChange to true, or to any"
    for nodes, reason in refused:
        yield Ban(nodes, Code.MODEL_CHANGE, reason, remedy=remedy)


def _worse_device(move: GoalMove) -> Iterator[Ban]:
    placement = move.placement
    if placement.devices and (fit := placement.devices.fit(move.replacement)):
        worse = fit.choices > choices_made(placement, move.victim)
        yield Ban(worse, Code.WORSE_DEVICE, "where it may get a worse choice of firstAvailable")


def _other_platform(move: GoalMove) -> Iterator[Ban]:
    """An image is known to run only where a replica runs, or where the pod says that it does."""
    placement = move.placement
    for key, what in _PLATFORM.items():
        domains = placement.domains(key)
        if len(domains.names) < 2 or not domains.labelled[move.source]:
            continue
        spec = move.replacement.spec
        named = spec.named_values(key) | spec.named_values(f"beta.{key}")
        known = [domains.id_of[value] for value in named if value in domains.id_of]
        known += domains.ids[[move.source, *move.nodes_of(move.healthy)]].tolist()
        unknown = domains.labelled & ~np.isin(domains.ids, known)
        yield Ban(unknown, Code.OTHER_PLATFORM, f"which has another {what}")


def _spot_nodes(move: GoalMove) -> Iterator[Ban]:
    if (spot := _spot_nodes_to_keep_off(move)) is None:
        return
    spec, has_sibling = move.replacement.spec, spot[move.nodes_of(move.healthy)].any()
    if not (has_sibling or any(v in spec.named_values(k) for k, v in SPOT_LABELS.items())):
        yield Ban(spot, Code.ON_DEMAND, "which is a spot node")


def _last_on_demand(move: GoalMove) -> Iterator[Ban]:
    """Spot nodes can all go at once. A pod that prefers them is on demand only by chance."""
    if (spot := _spot_nodes_to_keep_off(move)) is None or move.simulation.units.job_of(move.victim):
        return
    named = partial(move.replacement.spec.named_values, preferred_only=True)
    prefers = any(named(key) == {value} for key, value in SPOT_LABELS.items())
    if not prefers and spot[move.nodes_of(move.healthy)].all():
        reason = "which is a spot node, and it is its workload's last replica on demand"
        yield Ban(spot, Code.ON_DEMAND, reason)


def _spot_nodes_to_keep_off(move: GoalMove) -> Mask | None:
    spot = move.placement.shared(spot_nodes)
    protections = move.simulation.protections_for(move.goal)[0]
    applies = spot.any() and not spot[move.source]
    return spot if applies and protections.keeps_off_spot(move.victim) else None


def _unmet_needs(move: GoalMove) -> Iterator[Ban]:
    """The replacement goes by its victim's name here, since some claims are named after it."""
    pod = replace(move.replacement, name=move.victim.name)
    return starmap(Ban, unmet_needs(move.placement, pod))


def _companion_needed(move: GoalMove) -> Iterator[Ban]:
    """Required affinity is ignored during execution, so nothing else keeps the two together."""
    placement, victim = move.placement, move.victim
    for term in placement.shared(ResidentTerms).matching(victim):
        ids = placement.domains(term.topology_key).ids
        if term.repels or term.weight or ids[move.source] < 0:
            continue
        near = ids == ids[move.source]
        if placement.matching(term.query).staying.counts()[near].sum() > 2:
            continue  # one of the others is company for any pod with the term
        declaring = np.flatnonzero(near & (term.declarers.counts() > 0)).tolist()
        matched = placement.matching(term.query).pods.values()
        company = {p.key for p in matched if near[placement.index[p.node]] and not p.terminating}
        for pod in (pod for node in declaring for pod in placement.pods_on(node)):
            needs = not pod.terminating and any(
                (each.weight, each.topology_key) == (0, term.topology_key)
                and term_query(placement, pod.namespace, each) == term.query
                for each in pod.spec.affinity
            )
            if needs and pod.key != victim.key and company <= {pod.key, victim.key}:
                reason = f"which is away from {pod.title}, whose required affinity needs it"
                yield Ban(~near, Code.COMPANION_NEEDED, reason)


def _last_resorts(move: GoalMove) -> Iterator[Ban]:
    if not move.goal.takes_last_resorts:
        yield from last_resorts(move)
    if not move.simulation.request.is_mandatory:
        yield from _members_gathered(move)


def last_resorts(move: GoalMove) -> Iterator[Ban]:
    """The landings that a waiting pod or a drain may use if no other will do, the worst first."""
    if move.simulation.request.is_mandatory:
        yield from _members_gathered(move)
    yield from _replicas_gathered(move)
    yield from _avoided_nodes(move)


def _members_gathered(move: GoalMove) -> Iterator[Ban]:
    """With its members in fewer places, a StatefulSet may lose its quorum to one failure."""
    if not is_stateful(move.victim) or move.simulation.units.gang_of(move.victim):
        return
    placement, others = move.placement, move.nodes_of(move.replicas)
    for what, ids in (("nodes", np.arange(len(placement.nodes))), ("zones", zones(placement))):
        if ids[move.source] >= 0 and ids[move.source] not in ids[others]:
            reason = f"which would leave its StatefulSet's members in fewer {what}"
            yield Ban(np.isin(ids, ids[others]) & (ids >= 0), Code.WOULD_GATHER, reason)


def _avoided_nodes(move: GoalMove) -> Iterator[Ban]:
    """A taint that the source has too is no worse, unless the pod is being drained from under it.

    In a pool that is being rolled, such a taint marks the nodes that are drained next.
    """
    placement, tolerations = move.placement, move.replacement.spec.tolerations
    is_drained = move.victim.node in move.simulation.request.cordons
    for taint, nodes in placement.shared(NodeRules).softly_tainted.items():
        if (is_drained or not nodes[move.source]) and not tolerated(tolerations, taint):
            yield Ban(nodes, Code.AVOIDED_NODE, f"whose taint {taint.key} asks pods to avoid it")


def _replicas_gathered(move: GoalMove) -> Iterator[Ban]:
    """The node, if there is one, on which the move would gather a workload that is on several."""
    victim, simulation = move.victim, move.simulation
    others = [] if simulation.units.gang_of(victim) else move.replicas  # a gang fails as one
    if not others or others[0].node == victim.node or any(p.node != others[0].node for p in others):
        return
    workload = simulation.snapshot.workload_id(victim)
    earlier = (*simulation.earlier_moves, *move.earlier)
    moved = [each for each in earlier if each.workload_id == workload]
    if sum(each.source == victim.node for each in moved) < len(others):  # or it was on one before
        reason = f"which would then have every pod of {workload.key}"
        yield Ban(simulation.mask([others[0].node]), Code.WOULD_GATHER, reason)


RULES: tuple[Callable[[GoalMove], Iterator[Ban]], ...] = (
    _source,
    _closed_nodes,
    _forbidden_by_goal,
    _room_of_waiting_pods,
    _reserved_room,
    _other_gpu_model,
    _worse_device,
    _other_platform,
    _spot_nodes,
    _last_on_demand,
    _unmet_needs,
    _companion_needed,
    _last_resorts,
)
_LASTING = (_source, _closed_nodes, _other_gpu_model, _other_platform, _spot_nodes)


def zones(placement: Placement) -> Counts:
    """The number of each node's zone, or -1."""
    return placement.domains(ZONE if placement.domains(ZONE).names else BETA_ZONE).ids


def spot_nodes(placement: Placement) -> Mask:
    labelled = (not SPOT_LABELS.items().isdisjoint(n.labels.items()) for n in placement.nodes)
    return sealed(np.fromiter(labelled, np.bool_))


def _reserved(placement: Placement) -> Mask:
    return sealed(placement.mask(placement.snapshot.reserved()))
