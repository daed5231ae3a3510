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
from rebalance.protection.jobs import is_job_pod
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
        """`earlier` are the moves before it in its fix."""
        self.simulation, self.placement = move.simulation, move.placement
        self.victim, self.replacement, self.source = move.victim, move.replacement, move.source
        self.in_flight, self.goal, self.earlier = move.in_flight, goal, earlier

    @cached_property
    def replicas(self) -> list[Pod]:
        return self.placement.shared(Health).replicas(self.victim)

    @cached_property
    def sound(self) -> list[Pod]:
        """The sound pods of its own controller, since another ReplicaSet runs another image."""
        health, owner = self.placement.shared(Health), self.victim.owner
        return [
            pod for pod in self.replicas if pod.owner == owner and not health.flaw(pod, self.victim)
        ]

    def nodes_of(self, pods: Sequence[Pod]) -> list[int]:
        return [self.placement.index[pod.node] for pod in pods]


def bans(eviction: GoalMove, *, lasting: bool = False) -> Iterator[Ban]:
    """Whatever landing there would do for the goal. No other move can lift a `lasting` ban."""
    for rule in RULES:
        if not lasting or rule in _LASTING:
            yield from rule(eviction)


def allowed(eviction: GoalMove, nodes: Mask) -> Mask | Blocker:
    """Those of the nodes that no rule bans, or the rule that took the last of them."""
    for ban in bans(eviction):
        left = nodes & ~ban.nodes
        if nodes.any() and not left.any() and not ban.is_source:
            message = f"its replacement could only go to a node {ban.reason}"
            message = ban.reason if ban.is_sentence else message
            code = Code.NO_SPOT if ban.code is Code.NOT_ATTRACTED else ban.code
            return blocker(code, eviction.victim.key, message, ban.remedy)
        nodes = left
    return nodes


def _source(eviction: GoalMove) -> Iterator[Ban]:
    if not eviction.goal.may_return:
        source = eviction.simulation.mask([eviction.victim.node])
        yield Ban(source, Code.NOT_ATTRACTED, "where it is now", is_source=True)


def _closed_nodes(eviction: GoalMove) -> Iterator[Ban]:
    health = eviction.placement.shared(NodeHealth)
    yield Ban(health.going, Code.NOT_ATTRACTED, "which is not Ready or is being removed")
    for symptom, nodes in health.sick.items():
        yield Ban(nodes, Code.SICK_NODE, symptom)


def _forbidden_by_goal(eviction: GoalMove) -> Iterator[Ban]:
    for nodes, reason in eviction.goal.forbidden_nodes(eviction.victim):
        yield Ban(nodes, Code.NOT_BETTER, reason)
    if why := eviction.goal.keeps(eviction.victim):
        everywhere = eviction.placement.everywhere()
        yield Ban(everywhere, Code.NOT_BETTER, why, is_sentence=True, remedy="run again")


def _reserved_room(eviction: GoalMove) -> Iterator[Ban]:
    """A pod that waits now, or a drain, goes before pods that do not exist yet."""
    simulation = eviction.simulation
    if eviction.goal.rank > simulation.pending.rank or simulation.request.is_for_later:
        yield Ban(eviction.placement.shared(_reserved), Code.NOT_ATTRACTED, "which is reserved")


def _room_of_waiting_pods(eviction: GoalMove) -> Iterator[Ban]:
    simulation = eviction.simulation
    if cleared := eviction.in_flight.keep_clear:
        yield Ban(simulation.mask(cleared), Code.NOT_ATTRACTED, "which was just cleared")
    if expected := simulation.pending.expected_nodes - {eviction.victim.node}:
        reason = "where a waiting pod is about to start"
        yield Ban(simulation.mask(expected), Code.NOT_ATTRACTED, reason)


def _other_gpu_model(eviction: GoalMove) -> Iterator[Ban]:
    gpus, changes = eviction.simulation.policy.gpus, eviction.placement.shared(GpuChanges)
    refused = changes.refused(gpus, eviction.victim, eviction.replacement, lambda: eviction.sound)
    remedy = "" if gpus.allow_model_change else "set gpus.allowModelChange to true, or to any"
    for nodes, reason in refused:
        yield Ban(nodes, Code.MODEL_CHANGE, reason, remedy=remedy)


def _worse_device(eviction: GoalMove) -> Iterator[Ban]:
    placement = eviction.placement
    if placement.devices and (fit := placement.devices.fit(eviction.replacement)):
        worse = fit.choices > choices_made(placement, eviction.victim)
        yield Ban(worse, Code.WORSE_DEVICE, "where it may get a worse choice of firstAvailable")


def _other_platform(eviction: GoalMove) -> Iterator[Ban]:
    """An image is known to run only where a replica runs, or where the pod says that it does."""
    placement = eviction.placement
    for key, what in _PLATFORM.items():
        domains = placement.domains(key)
        if len(domains.names) < 2 or not domains.labelled[eviction.source]:
            continue
        spec = eviction.replacement.spec
        named = spec.named_values(key) | spec.named_values(f"beta.{key}")
        known = [domains.id_of[value] for value in named if value in domains.id_of]
        known += domains.ids[[eviction.source, *eviction.nodes_of(eviction.sound)]].tolist()
        unknown = domains.labelled & ~np.isin(domains.ids, known)
        yield Ban(unknown, Code.OTHER_PLATFORM, f"which has another {what}")


def _spot_nodes(eviction: GoalMove) -> Iterator[Ban]:
    if (spot := _spot_nodes_to_keep_off(eviction)) is None:
        return
    spec, has_sibling = eviction.replacement.spec, spot[eviction.nodes_of(eviction.sound)].any()
    if not (has_sibling or any(v in spec.named_values(k) for k, v in SPOT_LABELS.items())):
        yield Ban(spot, Code.ON_DEMAND, "which is a spot node")


def _last_on_demand(eviction: GoalMove) -> Iterator[Ban]:
    """All its spot nodes can go at once. A pod that prefers them is on demand only by chance."""
    if (spot := _spot_nodes_to_keep_off(eviction)) is None or is_job_pod(eviction.victim):
        return
    named = partial(eviction.replacement.spec.named_values, preferred_only=True)
    prefers = any(named(key) == {value} for key, value in SPOT_LABELS.items())
    if not prefers and spot[eviction.nodes_of(eviction.sound)].all():
        reason = "which is a spot node, and it is its workload's last replica on demand"
        yield Ban(spot, Code.ON_DEMAND, reason)


def _spot_nodes_to_keep_off(eviction: GoalMove) -> Mask | None:
    spot = eviction.placement.shared(spot_nodes)
    protections = eviction.simulation.protections_for(eviction.goal)[0]
    applies = spot.any() and not spot[eviction.source]
    return spot if applies and protections.keeps_off_spot(eviction.victim) else None


def _unmet_needs(eviction: GoalMove) -> Iterator[Ban]:
    """The victim's name is that under which it holds its claims."""
    pod = replace(eviction.replacement, name=eviction.victim.name)
    return starmap(Ban, unmet_needs(eviction.placement, pod))


def _companion_needed(eviction: GoalMove) -> Iterator[Ban]:
    """Required affinity is ignored during execution, so nothing else keeps the two together."""
    placement, victim = eviction.placement, eviction.victim
    for term in placement.shared(ResidentTerms).matching(victim):
        ids = placement.domains(term.topology_key).ids
        if term.repels or term.weight or ids[eviction.source] < 0:
            continue
        near = ids == ids[eviction.source]
        if placement.matching(term.query).staying.counts()[near].sum() > 2:
            continue  # one of the others is company for any holder of the term
        holders = np.flatnonzero(near & (term.holders.counts() > 0)).tolist()
        matched = placement.matching(term.query).pods.values()
        company = {p.key for p in matched if near[placement.index[p.node]] and not p.terminating}
        for pod in (pod for node in holders for pod in placement.pods_on(node)):
            needs = not pod.terminating and any(
                (each.weight, each.topology_key) == (0, term.topology_key)
                and term_query(placement, pod.namespace, each) == term.query
                for each in pod.spec.affinity
            )
            if needs and pod.key != victim.key and company <= {pod.key, victim.key}:
                reason = f"which is away from {pod.title}, whose required affinity needs it"
                yield Ban(~near, Code.COMPANION_NEEDED, reason)


def _last_resorts(eviction: GoalMove) -> Iterator[Ban]:
    if not eviction.goal.takes_last_resorts:
        yield from last_resorts(eviction)
    if not eviction.simulation.request.is_mandatory:
        yield from _members_gathered(eviction)


def last_resorts(eviction: GoalMove) -> Iterator[Ban]:
    """The landings that a waiting pod or a drain may use if no other will do, the worst first."""
    if eviction.simulation.request.is_mandatory:
        yield from _members_gathered(eviction)
    yield from _replicas_gathered(eviction)
    yield from _avoided_nodes(eviction)


def _members_gathered(eviction: GoalMove) -> Iterator[Ban]:
    """With its members in fewer places, a StatefulSet may lose its quorum to one failure."""
    if not is_stateful(eviction.victim):
        return
    placement, others = eviction.placement, eviction.nodes_of(eviction.replicas)
    for what, ids in (("nodes", np.arange(len(placement.nodes))), ("zones", zones(placement))):
        if ids[eviction.source] >= 0 and ids[eviction.source] not in ids[others]:
            reason = f"which would leave its StatefulSet's members in fewer {what}"
            yield Ban(np.isin(ids, ids[others]) & (ids >= 0), Code.WOULD_GATHER, reason)


def _avoided_nodes(eviction: GoalMove) -> Iterator[Ban]:
    placement, tolerations = eviction.placement, eviction.replacement.spec.tolerations
    for taint, nodes in placement.shared(NodeRules).softly_tainted.items():
        if not (nodes[eviction.source] or tolerated(tolerations, taint)):
            yield Ban(nodes, Code.AVOIDED_NODE, f"whose taint {taint.key} asks pods to avoid it")


def _replicas_gathered(eviction: GoalMove) -> Iterator[Ban]:
    """The node, if there is one, on which the move would gather a workload that is on several."""
    victim, simulation = eviction.victim, eviction.simulation
    others = eviction.replicas
    if not others or others[0].node == victim.node or any(p.node != others[0].node for p in others):
        return
    workload = simulation.snapshot.workload_id(victim)
    earlier = (*simulation.earlier_moves, *eviction.earlier)
    moved = [move for move in earlier if move.workload_id == workload]
    if sum(move.source == victim.node for move in moved) < len(others):  # or it was on one before
        reason = f"which would then hold every pod of {workload.key}"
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
