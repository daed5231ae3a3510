"""Lets a move begin while the replacements of earlier ones are still to come."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from rebalance.checker.checker import victims_of
from rebalance.checker.overlap import Awaited, awaited, shared_fences
from rebalance.execution.context import RunContext
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Step
from rebalance.scheduler.starting import start_on
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition


def replacements_of(simulation: Simulation, step: Step) -> list[Awaited]:
    """The replacements of a proven step."""
    goal, victims = simulation.goal(step.fix.goal), victims_of(simulation, step)
    assert goal is not None
    assert not isinstance(victims, Blocker)
    pairs = zip(victims, step.moves, strict=True)
    return awaited(goal, step, [Transition(simulation, v, strategy=m.strategy) for v, m in pairs])


@contextmanager
def on_their_targets(placements: Sequence[Placement], away: Sequence[MoveState]) -> Iterator[None]:
    """Has the replacements that are still to come on their targets meanwhile."""
    with ExitStack() as stack:
        for placement in placements:
            stack.enter_context(_without_replacements(placement, away))
            for state in away:
                if state.awaited and (target := placement.index.get(state.move.target)) is not None:
                    pod = state.awaited.pod
                    is_taken = placement.pod(pod.key)  # by its victim, in a StatefulSet
                    start_on(
                        placement, replace(pod, name=f"{pod.name}+") if is_taken else pod, target
                    )
        yield


def beside(
    context: RunContext,
    states: Sequence[MoveState],
    rest: Step,
    later: Sequence[Step],
    away: Sequence[MoveState],
) -> list[MoveState] | Blocker:
    """The moves, with the fences that they must share with those that are `away`.

    `rest` has them and the later moves of their fix.
    """
    cache, fencing = context.cache, context.fencing
    simulation = cache.checker.simulation
    leaving = [s.victim.key for s in (*cache.tracker.in_flight, *states) if not s.pod_gone]
    held = fencing.holds.keys() - {state.move.target for state in (*away, *states)}
    to_clear = {node for fix, _ in (rest, *later) for node in fix.clears}
    with _without_replacements(simulation.placement, away):
        pods, count = replacements_of(simulation, rest), len(states)
        racing = [*(state.awaited for state in away if state.awaited), *pods[:count]]
        also = simulation.mask(held | to_clear if simulation.most_fences else ())
        fenced = shared_fences(simulation, racing, pods[count:], leaving, also)
    if fenced is None:
        waits_for = f"the replacement of {away[0].victim.key} to be scheduled"
        return blocker(Code.DEGRADED, rest.fix.subject, f"it waits for {waits_for}")
    fences = simulation.names(fenced)
    shared = []
    for state, pod in zip(states, pods, strict=False):
        nodes = tuple(sorted(pod.nodes.difference(fences)))
        target = state.move.target if state.move.target in nodes else nodes[0]
        move = replace(state.move, fences=fences, landing_set=nodes, target=target)
        shared.append(dataclasses.replace(state, awaited=pod, move=move))
    return shared


@contextmanager
def _without_replacements(placement: Placement, away: Sequence[MoveState]) -> Iterator[None]:
    """Leaves out those that exist already and are not bound, so that none is counted twice."""
    with placement.trial():
        for state in away:
            if state.replacement and (pod := placement.pod(state.replacement.key)):
                placement.remove(pod)
        yield
