"""Carries proven fixes out in a simulation, and charges them to the budgets."""

from collections.abc import Iterable

from rebalance.model.snapshot import Snapshot
from rebalance.proof.gaps import Gaps
from rebalance.proof.plan import Move, Plan, Step
from rebalance.proof.simulation import Simulation
from rebalance.protection.budgets import Ledger
from rebalance.scheduler.starting import PREDICTED_UID, start_on


def spend(simulation: Simulation, ledger: Ledger, step: Step) -> None:
    """Before the fix is carried out. Charges come from the pods, not from what the plan says."""
    for move in step.moves:
        if victim := simulation.pod(move.pod):
            ledger.spend(simulation.charges(ledger, victim))


def spend_made(ledger: Ledger, moves: Iterable[Move]) -> None:
    """For moves that a run has made, whose victims are gone."""
    for move in moves:
        ledger.spend(ledger.accounts(move.namespace, move.source, move.cluster_queue))


def carry_out(simulation: Simulation, step: Step) -> None:
    """Changes the simulation as a proven fix would, with each replacement on its target."""
    placement, gaps = simulation.placement, Gaps(simulation, step.fix)
    for index, move in enumerate(step.moves):
        victim = simulation.pod(move.pod)
        if victim is None or victim.uid == PREDICTED_UID:
            continue
        if victim.finished:
            simulation.forget_finished(victim)
            continue
        replacement = simulation.replacement(victim).pod
        placement.remove(victim)
        start_on(placement, replacement, placement.index[move.target])
        gaps.after(step.moves, index)
    gaps.start_the_rest()
    simulation.earlier_moves += step.moves


def predict(snapshot: Snapshot, plan: Plan) -> Snapshot:
    """The cluster as a plan made from this snapshot expects to leave it."""
    simulation = Simulation(snapshot, plan.policy, only=plan.only)
    for step in plan.steps():
        carry_out(simulation, step)
    return simulation.as_snapshot()
