"""Every pod that keeps a node from being emptied, and why."""

from collections.abc import Iterator, Sequence
from typing import Any

from rebalance.cli.flags import Flag
from rebalance.demand import funnel
from rebalance.explanation.node_bound import with_leave_remedies
from rebalance.goals.drain import stays
from rebalance.goals.findings import Evacuation
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.values.quantities import format_resources
from rebalance.model.values.selector_syntax import parse_selector
from rebalance.model.values.wording import listed
from rebalance.plan.plan import Step
from rebalance.plan.timing import past_deadline, total_seconds
from rebalance.protection.protections import LIFTED_BY
from rebalance.simulation.landing import feasible_nodes
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition
from rebalance.solver.capacity import needs
from rebalance.solver.first_fit import complete_on
from rebalance.solver.victims import Victims

_NAMED = 3


def pods_in_the_way(victims: Victims, findings: Sequence[Evacuation]) -> Iterator[Blocker]:
    """Yields nothing if every pod has a place, and budgets or the scheduler are in the way."""
    free = []
    for pod in (pod for found in findings for pod in found.relief):
        if obstacle := victims.protection(pod) or victims.obstacle(pod, improving=False):
            yield _with_every_protection(victims, pod, obstacle)
        else:
            free.append(pod)
    yield from _left_over(victims, free)


def drain_warnings(simulation: Simulation) -> Iterator[str]:
    snapshot, request = simulation.snapshot, simulation.request
    nodes = set(request.cordons)
    if reserved := listed(sorted(nodes.intersection(snapshot.reserved())), _NAMED):
        yield f"it lifts what `run {Flag.FILENAME}` reserved on {reserved}; run that again"
    residents = [pod for pod in snapshot.pods if pod.node in nodes] if nodes else []
    for text in request.leave:
        if not any(parse_selector(text).matches(pod.labels) for pod in residents):
            yield f"{Flag.LEAVE} {text} matches no pod on {listed(request.cordons, _NAMED)}"
    if ending := [p.key for p in residents if p.terminating and not stays(request, p)]:
        yield f"it waits for the end of {listed(ending, _NAMED)}, already terminating"


def all_or_nothing(
    simulation: Simulation, goal: Goal[Any], steps: Sequence[Step], left: Sequence[Blocker]
) -> list[Blocker]:
    """A drain that is cut short leaves its nodes cordoned and in use, so that blocks it too.

    A second drain would begin where the first did, so no remedy says to run again.
    """
    guards, nodes = simulation.policy.guards, ", ".join(simulation.request.cordons)
    seconds = total_seconds(guards, (move for step in steps for move in step.moves))
    if not left and (late := past_deadline(guards, nodes, seconds)):
        return [late.replace(goal=goal.name)]
    now = {code.value: code.remedy_now for code in Code if code.remedy_now != code.remedy}
    found = (each.replace(remedy=now.get(each.code, each.remedy)) for each in left)
    return list(with_leave_remedies(simulation, found))


def _with_every_protection(victims: Victims, pod: Pod, first: Blocker) -> Blocker:
    simulation = victims.simulation
    reasons = simulation.protections.all_reasons(pod, simulation.strategies.chosen_for(pod))
    if len(reasons) < 2 or first.code != reasons[0][0]:
        return first
    allow = ",".join(dict.fromkeys(LIFTED_BY[code] for code, _ in reasons if code in LIFTED_BY))
    unlifted = (code for code, _ in reasons if code not in LIFTED_BY)
    remedies = [simulation.protections.remedy(code, pod) or code.remedy for code in unlifted]
    remedy = ", and ".join([f"add {Flag.ALLOW} {allow}", *remedies] if allow else remedies)
    return first.replace(cause=", and ".join(why for _, why in reasons), remedy=remedy)


def _left_over(victims: Victims, pods: list[Pod]) -> list[Blocker]:
    """Blockers for the pods that have no place once the larger ones have taken the tightest."""
    placement, found = victims.placement, []
    with placement.trial():
        for pod in sorted(pods, key=lambda pod: (-victims.capacity.size(needs(pod)), pod.key)):
            move = Transition(victims.simulation, pod)
            if (spots := feasible_nodes(move)).any():
                complete_on(move, spots, tightest=True)
            else:
                message = f"once the other pods have their places, {_why_none(move)}"
                found.append(blocker(Code.NOT_FOUND, pod.key, message))
    return found


def _why_none(move: Transition) -> str:
    if feasible_nodes(move, ignoring=("NodeResourcesFit",)).any():
        return f"no node has {format_resources(needs(move.victim))} left for it"
    with move.placement.trial():
        move.depart()
        reasons = funnel.in_words(move.simulation.scheduler, move.replacement)
    return f"no node would take it: {reasons}"
