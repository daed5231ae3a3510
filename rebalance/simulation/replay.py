"""Carries proven fixes out in a simulation, and charges them to the budgets."""

from collections.abc import Iterable

from rebalance.plan.history import History
from rebalance.plan.plan import Move, Step
from rebalance.policy.schema import Policy
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation.freed_capacity import FreedCapacity
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition


def spend(simulation: Simulation, budgets: BudgetTracker, step: Step) -> None:
    """Before the fix is carried out. Charges come from the pods, not from what the plan says."""
    for move in step.moves:
        if victim := simulation.pod(move.pod):
            budgets.spend(simulation.charges(budgets, victim))


def spend_made(budgets: BudgetTracker, moves: Iterable[Move]) -> None:
    """For moves that a run has made, whose victims are gone."""
    for move in moves:
        budgets.spend(budgets.charged_for(move.namespace, move.source, move.cluster_queue))


def budgets_left(policy: Policy, history: History) -> BudgetTracker:
    budgets = BudgetTracker(policy.budgets)
    spend_made(budgets, history.made)
    return budgets


def carry_out(simulation: Simulation, step: Step) -> None:
    """Changes the simulation as a proven fix would, with each replacement on its target."""
    placement, freed = simulation.placement, FreedCapacity(simulation, step.fix)
    for index, move in enumerate(step.moves):
        victim = simulation.pod(move.pod)
        if victim is None or victim.predicted:
            continue
        if victim.finished:
            simulation.forget_finished(victim)
            continue
        Transition(simulation, victim).complete(placement.index[move.target])
        freed.after(step.moves, index)
    freed.start_the_rest()
    simulation.earlier_moves += step.moves
