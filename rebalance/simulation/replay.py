"""Carries proven fixes out in a simulation, and charges them to the budgets."""

from collections.abc import Sequence

from rebalance.plan.history import History
from rebalance.plan.plan import Move, Step, unit_spans
from rebalance.policy.schema import Policy
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation.freed_capacity import FreedCapacity
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition


def spend(simulation: Simulation, budgets: BudgetTracker, step: Step) -> None:
    """Charges a fix before it is carried out, by its pods and not by what the plan says."""
    for move in step.moves:
        if victim := simulation.pod(move.pod):
            budgets.spend(simulation.charges(budgets, victim), simulation.lost_work([victim]))


def budgets_left(policy: Policy, history: History) -> BudgetTracker:
    budgets = BudgetTracker(policy.budgets)
    for move in history.made:  # their victims are gone, so the moves have to tell
        budgets.spend(budgets.charged_for_move(move), move.lost_gpu_seconds)
    return budgets


def carry_out(simulation: Simulation, step: Step) -> None:
    """Changes the simulation as a proven fix would, with each replacement on its target."""
    placement, freed = simulation.placement, FreedCapacity(simulation, step.fix)
    for index, span in unit_spans(step.moves).items():
        if (move := step.moves[index]).is_of_gang:
            _restart(simulation, freed, step.moves, span)
            continue
        victim = simulation.pod(move.pod)
        if victim is None or victim.predicted:
            continue
        if victim.finished:
            simulation.forget_finished(victim)
            continue
        Transition(simulation, victim).complete(placement.index[move.target])
        freed.after(step.moves, index)
    freed.place_the_rest()
    simulation.earlier_moves += step.moves


def _restart(
    simulation: Simulation, freed: FreedCapacity, moves: Sequence[Move], span: range
) -> None:
    present = {moves[i].pod: pod for i in span if (pod := simulation.pod(moves[i].pod))}
    if len(present) == len(span) and not any(pod.predicted for pod in present.values()):
        members = [Transition(simulation, pod) for pod in present.values()]
        freed.stop_gang(members, moves, span)
        for index, member in zip(span, members, strict=True):
            member.land(simulation.placement.index[moves[index].target])
