"""Turns the model's proposals into fixes as a plan states them, with the facts for a reviewer."""

from collections.abc import Iterator, Sequence

from rebalance.model.requests import requests
from rebalance.model.values.wording import listed
from rebalance.plan.plan import Fix, Move, Step
from rebalance.protection.health import Health
from rebalance.simulation.simulation import Simulation
from rebalance.solver.milp.assignment import Draft
from rebalance.solver.milp.formulation import Proposal

_NAMES_IN_A_SUMMARY = 3


def draft_steps(simulation: Simulation, goal: str, proposal: Proposal) -> Iterator[Step]:
    """The proposal in each order worth trying: the order of going decides what gaps open."""
    fix = _fix(simulation, goal, proposal)
    drafts = proposal.drafts
    backwards = drafts[::-1]
    undoable = {d for d in drafts if simulation.strategies.chosen_for(d.victim).replaces_first}
    orders = (
        # Nothing is lost if a move that can be undone fails before the first eviction.
        tuple(sorted(drafts, key=lambda d: (d not in undoable, d.phase))) if undoable else drafts,
        drafts,
        tuple(sorted(backwards, key=lambda d: (d.phase, d.victim.spec.priority))),
    )
    for order in dict.fromkeys(orders):
        whole = _with_gangs_last(simulation, order)
        yield Step(fix, tuple(_move(simulation, goal, draft) for draft in whole))


def _with_gangs_last(simulation: Simulation, drafts: Sequence[Draft]) -> Iterator[Draft]:
    """Adds the other members of each gang, which return to where they are.

    A gang costs the most, so it is stopped only once the other moves of its phase have worked.
    """
    by_pod, units = {draft.victim.key: draft for draft in drafts}, simulation.units
    gangs = {gang.name: (gang, d.phase) for d in drafts if (gang := units.gang_of(d.victim))}
    turns = [((draft.phase, 0), [draft]) for draft in drafts if not units.gang_of(draft.victim)]
    for gang, phase in gangs.values():
        staying = (pod for pod in gang.members if pod.key not in by_pod)
        members = [by_pod[pod.key] for pod in gang.members if pod.key in by_pod]
        members += [Draft(pod, simulation.placement.index.get(pod.node), phase) for pod in staying]
        turns.append(((phase, 1), members))
    for _, turn in sorted(turns, key=lambda each: each[0]) if gangs else turns:
        yield from turn


def _fix(simulation: Simulation, goal: str, proposal: Proposal) -> Fix:
    nodes = simulation.placement.nodes
    clears = tuple(nodes[node].name for node in proposal.clears)
    others = len(proposal.findings) - 1 if clears else 0
    first = proposal.findings[0]
    summary = first.remedy.replace("{clears}", listed(clears, _NAMES_IN_A_SUMMARY))
    summary = summary.replace("{source}", proposal.drafts[0].victim.node)
    return Fix(
        goal=goal,
        subject=first.subject,
        summary=summary + (f" and {others} more" if others else ""),
        clears=clears,
        serves=tuple(pod.key for pod in proposal.serves),
        serves_queues=tuple(sorted(proposal.queues)),
    )


def _move(simulation: Simulation, goal: str, draft: Draft) -> Move:
    victim, snapshot = draft.victim, simulation.snapshot
    pdb = None if victim.finished else simulation.protections.pdb(victim)
    health = simulation.placement.shared(Health)
    replica_counts = health.replica_counts(victim)
    strategy = simulation.strategies.chosen_for(victim)
    gang, price = simulation.units.gang_of(victim), simulation.price(victim)
    return Move(
        unit=gang.name if gang else victim.key,
        lost_gpu_seconds=price.gpu_seconds,
        checkpoint=price.checkpoint,
        strategy=strategy,
        expected_seconds=simulation.move_seconds(victim, strategy),
        min_ready_seconds=snapshot.min_ready_seconds(victim),
        pod=victim.key,
        source=victim.node,
        target="" if draft.target is None else simulation.placement.nodes[draft.target].name,
        goal=goal,
        uid=victim.uid,
        requests=dict(requests(victim)),
        ready_replicas=replica_counts.ready if victim.owner else 0,
        replicas=replica_counts.wanted if victim.owner else 0,
        outage=not strategy.replaces_first and health.is_last_ready(victim),
        pdb=pdb.key if pdb else "",
        disruptions_allowed=pdb.disruptions_allowed if pdb else None,
        cluster_queue=snapshot.kueue.cluster_queue_of(victim),
    ).of_workload(snapshot.workload_id(victim))
