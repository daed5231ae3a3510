"""Chooses a fix's targets, puts it to the checker, and fences off the landings that fail."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from rebalance.checker.checker import Checker, victims_of
from rebalance.checker.later_places import Ties
from rebalance.checker.outcome_verifier import Failure
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Move, Step
from rebalance.scheduler.sampling import ALWAYS_SCORED
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import NONE_IN_FLIGHT, InFlight
from rebalance.solver.goal_evaluator import GoalEvaluator
from rebalance.solver.steering.earmarks import Earmarks
from rebalance.solver.steering.target_selector import TargetSelector

_MOST_CORRECTIONS = 12
_WHEREVER_THEY_LAND = (Code.GAP_TAKEN, Code.WOULD_PREEMPT, Code.KUEUE_QUOTA)


def steer(
    simulation: Simulation, checker: Checker, draft: Step, earmarks: Earmarks
) -> Step | Blocker:
    """A draft's targets are hints. A blocker's subject is the victim at fault, if one is."""
    placement = simulation.placement
    starts = [(draft, placement.nowhere())]
    return _steer(simulation, checker, NONE_IN_FLIGHT, starts, earmarks, placement.held)


def steer_again(
    simulation: Simulation,
    checker: Checker,
    step: Step,
    in_flight: InFlight,
    fenced: Collection[str],
    holds: Collection[str],
    later: Sequence[Step],
) -> Step | Blocker:
    """Proves the moves that remain of a fix on the present state, keeping `fenced` if it can."""
    earmarks = Earmarks(simulation)
    for fix, _ in later:
        earmarks.clear(fix.clears)
    for move in (*step.moves, *in_flight.unproven, *(m for each in later for m in each.moves)):
        if (target := simulation.placement.index.get(move.target)) is not None:
            earmarks.mark(move.pod, target, move.requests)
    cleared = simulation.mask(in_flight.keep_clear if simulation.most_fences else ())
    bare = Step(step.fix, tuple(replace(move, fences=()) for move in step.moves))
    starts = [(step, cleared | simulation.mask(set(fenced) - set(holds))), (bare, cleared)]
    return _steer(simulation, checker, in_flight, starts, earmarks, simulation.mask(holds))


def portions(simulation: Simulation, step: Step) -> Iterator[tuple[Step, tuple[Move, ...]]]:
    """Yields what to prove before a fix's next move, each with the moves that it leaves unproven.

    For a drain, the next move and those that are tied to it will usually do. The whole fix comes
    last, and gives new targets to the moves that have lost theirs.
    """
    victims = victims_of(simulation, step)
    has_gang = any(move.is_of_gang for move in step.moves)
    if simulation.request.is_all_or_nothing and not (has_gang or isinstance(victims, Blocker)):
        made = [simulation.replacements.of(victim) for victim in victims]
        pods = [each.pod for each in made if not isinstance(each, Blocker)]
        if len(pods) == len(victims):
            group = Ties(simulation).group_of_first(pods)
            if others := tuple(m for index, m in enumerate(step.moves) if index not in group):
                yield Step(step.fix, tuple(step.moves[index] for index in group)), others
    yield step, ()


def _steer(
    simulation: Simulation,
    checker: Checker,
    in_flight: InFlight,
    starts: Sequence[tuple[Step, Mask]],
    earmarks: Earmarks,
    holds: Mask,
) -> Step | Blocker:
    """Tries each draft with its standing fences, and then the last with the least demands."""
    first = starts[0][0]
    goal, victims = simulation.goal(first.fix.goal), victims_of(simulation, first)
    if isinstance(victims, Blocker):
        return victims
    if goal is None or any(victim.finished for victim in victims):
        return _with_gain(first, checker.prove(first, in_flight))  # nothing replaces them
    for made in map(simulation.replacements.of, victims):
        if isinstance(made, Blocker):
            return made
    evaluator = GoalEvaluator(simulation, goal)
    nowhere = simulation.placement.nowhere()
    holds = holds if simulation.most_fences else nowhere
    selectors = [
        TargetSelector(simulation, evaluator, d, victims, in_flight, fences, earmarks, holds)
        for d, fences in starts
    ]
    selectors.append(
        dataclasses.replace(selectors[-1], earmarks=Earmarks(simulation), best_only=False)
    )
    if holds.any():
        selectors.append(dataclasses.replace(selectors[-1], holds=nowhere))
    lower = [each for each in simulation.goals if each.rank > goal.rank]
    # Pleasing lower goals saves them evictions; under sampling it would take too many fences.
    if lower and in_flight is NONE_IN_FLIGHT and len(simulation.placement.nodes) <= ALWAYS_SCORED:
        selectors.insert(0, dataclasses.replace(selectors[0], tie_breakers=lower))
    result = _corrected(checker, selectors[0])
    if isinstance(result, Blocker) and result.code == Code.TOO_MANY_OUTCOMES:
        selectors.insert(1, dataclasses.replace(selectors[0], one_node=True))
    for selector in selectors[1:]:
        if isinstance(result, Blocker) and result.code not in _WHEREVER_THEY_LAND:
            result = _corrected(checker, selector)
    return result


def _corrected(checker: Checker, selector: TargetSelector) -> Step | Blocker:
    simulation = selector.simulation
    forbidden = [simulation.placement.nowhere() for _ in selector.victims]
    for _ in range(_MOST_CORRECTIONS):
        step = selector.take(forbidden)
        if isinstance(step, Blocker):
            return step
        verdict = checker.prove(step, selector.in_flight)
        if isinstance(verdict, Failure) and verdict.within and simulation.most_fences:
            within = {**selector.within, **verdict.within}
            selector = dataclasses.replace(selector, draft=step, within=within)
            continue
        deviation = verdict.deviation if isinstance(verdict, Failure) else None
        if (
            not deviation
            or not simulation.most_fences
            or forbidden[deviation.move][deviation.nodes].all()
        ):
            return _with_gain(step, verdict)
        forbidden[deviation.move][deviation.nodes] = True
    message = "its moves can land in too many ways that fail"
    return blocker(Code.TOO_MANY_OUTCOMES, selector.draft.fix.subject, message)


def _with_gain(step: Step, verdict: int | Failure) -> Step | Blocker:
    if isinstance(verdict, Failure):
        return verdict.blocker
    return Step(replace(step.fix, gain=verdict), step.moves)
