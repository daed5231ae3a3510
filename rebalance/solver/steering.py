"""Gives a fix its proof: aim it, put it to the checker, and fence off the landings that fail."""

import dataclasses
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.proof.checker import prove, victims_of
from rebalance.proof.landing import CALM, Wave
from rebalance.proof.plan import Step
from rebalance.proof.scales import Scales
from rebalance.proof.simulation import Simulation
from rebalance.proof.walk import Failure
from rebalance.scheduler.arrays import Mask
from rebalance.scheduler.windows import ALWAYS_SCORED
from rebalance.solver.aiming import Aim
from rebalance.solver.earmarks import Earmarks

_MOST_CORRECTIONS = 12
_WHEREVER_THEY_LAND = (Code.GAP_TAKEN, Code.WOULD_PREEMPT)


def steer(simulation: Simulation, draft: Step, earmarks: Earmarks) -> Step | Blocker:
    """A draft's targets are hints. A blocker's subject is the victim at fault, if one is."""
    return _steer(simulation, CALM, [(draft, simulation.placement.nowhere())], earmarks)


def steer_again(
    simulation: Simulation, step: Step, wave: Wave, held: Collection[str], later: Sequence[Step]
) -> Step | Blocker:
    """Proves the moves that remain of a fix on the present state, keeping `held` if it can."""
    earmarks = Earmarks(simulation)
    for fix, _ in later:
        earmarks.clear(fix.clears)
    cleared = simulation.mask(wave.keep_clear if simulation.most_fences else ())
    bare = Step(step.fix, tuple(replace(move, fences=()) for move in step.moves))
    starts = [(step, cleared | simulation.mask(held)), (bare, cleared)]
    return _steer(simulation, wave, starts, earmarks)


def _steer(
    simulation: Simulation, wave: Wave, starts: Sequence[tuple[Step, Mask]], earmarks: Earmarks
) -> Step | Blocker:
    """Tries each draft with its standing fences, and then the last with the least demands."""
    first = starts[0][0]
    goal, victims = simulation.goal(first.fix.goal), victims_of(simulation, first)
    if isinstance(victims, Blocker):
        return victims
    if goal is None or any(victim.finished for victim in victims):
        return _with_gain(first, prove(simulation, first, wave))  # there is nothing to aim
    for made in map(simulation.replacements.of, victims):
        if isinstance(made, Blocker):
            return made
    scales = Scales(simulation, goal)
    aims = [Aim(simulation, scales, d, victims, wave, fences, earmarks) for d, fences in starts]
    aims.append(dataclasses.replace(aims[-1], earmarks=Earmarks(simulation), choosy=False))
    lower = [each for each in simulation.goals if each.rank > goal.rank]
    # Pleasing lower goals saves them evictions; under sampling it would take too many fences.
    if lower and wave is CALM and len(simulation.placement.nodes) <= ALWAYS_SCORED:
        aims.insert(0, dataclasses.replace(aims[0], minding=lower))
    result = _corrected(aims[0])
    for aim in aims[1:]:
        if isinstance(result, Blocker) and result.code not in _WHEREVER_THEY_LAND:
            result = _corrected(aim)
    return result


def _corrected(aim: Aim) -> Step | Blocker:
    simulation = aim.simulation
    shunned = [simulation.placement.nowhere() for _ in aim.victims]
    for _ in range(_MOST_CORRECTIONS):
        step = aim.take(shunned)
        if isinstance(step, Blocker):
            return step
        verdict = prove(simulation, step, aim.wave)
        stray = verdict.stray if isinstance(verdict, Failure) else None
        if not stray or not simulation.most_fences or shunned[stray.move][stray.nodes].all():
            return _with_gain(step, verdict)
        shunned[stray.move][stray.nodes] = True
    message = "its moves can land in too many ways that fail"
    return blocker(Code.TOO_MANY_OUTCOMES, aim.draft.fix.subject, message)


def _with_gain(step: Step, verdict: int | Failure) -> Step | Blocker:
    if isinstance(verdict, Failure):
        return verdict.blocker
    return Step(replace(step.fix, gain=verdict), step.moves)
