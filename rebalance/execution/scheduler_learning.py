"""What one landing says about which of the candidates the scheduler is."""

from rebalance.plan.plan import Move
from rebalance.policy.presets import PresetName, preset
from rebalance.scheduler.candidates import candidate_presets, possible_presets
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.kueue_topology import TIGHTEST_FIT
from rebalance.simulation.transition import Transition


def candidates_after(
    transition: Transition, move: Move, node: str, *, missed: bool
) -> tuple[PresetName, ...] | None:
    """The presets that fit the landing. Empty if none does, and None if there is nothing to learn.

    The cluster must have stood still since the proof, or the true one might seem not to fit.
    """
    simulation, placement = transition.simulation, transition.placement
    current = candidate_presets(simulation.snapshot, simulation.policy)
    by_kueue = TIGHTEST_FIT in transition.replacement.annotations
    if not current or by_kueue or node not in placement.index:
        return None
    if len(current) == 1 and node in move.landing_set:
        return None
    fenced = placement.mask(move.fences) if simulation.most_fences else placement.held

    def fits(name: PresetName) -> bool:
        scheduler = Scheduler(placement, preset(name))
        landings = [
            scheduler.landing(transition.replacement, fenced).nodes[placement.index[node]]
            for _ in transition.scheduling_states()
        ]
        return any(landings)

    if node in move.landing_set:
        return tuple(filter(fits, current)) or None
    possible = possible_presets(simulation.snapshot)
    # A scheduler that scores nothing fits any landing, so it is believed only after a miss.
    unscored = missed and "openshift-high-node-utilization" in possible
    return tuple(filter(fits, possible)) or (("openshift-no-scoring",) if unscored else ())
