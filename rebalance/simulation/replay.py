"""Carries proven fixes out in a simulation, and charges them to the budgets."""

from rebalance.plan.history import History
from rebalance.plan.plan import Step
from rebalance.policy.schema import Policy
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation.freed_capacity import FreedCapacity
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition


def spend(simulation: Simulation, budgets: BudgetTracker, step: Step) -> None:
    """Charges a fix before it is carried out, by its pods and not by what the plan says."""
    for move in step.moves:
        if victim := simulation.pod(move.pod):
            budgets.spend(simulation.charges(budgets, victim))


def budgets_left(policy: Policy, history: History) -> BudgetTracker:
    budgets = BudgetTracker(policy.budgets)
    for move in history.made:  # their victims are gone, so the moves have to tell
        budgets.spend(budgets.charged_for_move(move))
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
