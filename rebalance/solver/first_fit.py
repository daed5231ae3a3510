"""Places pods one by one, which is quick and is enough wherever room is not tight."""

from collections.abc import Iterable

from rebalance.checker.harmlessness import GoalMove, allowed, last_resorts
from rebalance.model.blockers import Blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.simulation.landing import feasible_nodes
from rebalance.simulation.transition import Transition
from rebalance.solver.capacity import needs
from rebalance.solver.linked_moves import turn
from rebalance.solver.milp.assignment import Draft
from rebalance.solver.victims import Victims

_ROUNDS = 4
_ROOM = ("NodeResourcesFit",)


def first_fit(victims: Victims, pods: Iterable[Pod]) -> list[Draft]:
    """The pods with the least choice go first. Those that get no place are left out.

    The first round takes the loosest nodes, since room that is kept on a tight one costs a fence.
    Later rounds take the tightest, and begin with the workloads that were left short.
    """

    def urgency(pod: Pod) -> tuple[bool, int, float, str]:
        is_free, size, key = turn(victims.capacity, pod)
        nodes = feasible_nodes(Transition(victims.simulation, pod), ignoring=_ROOM)
        return is_free, int(nodes.sum()), size, key

    in_order, drafts = sorted(pods, key=urgency), list[Draft]()
    for attempt in range(_ROUNDS):
        with victims.placement.trial():
            targets = {pod: _place(victims, pod, tightest=attempt > 0) for pod in in_order}
        drafts = [Draft(pod, target) for pod, target in targets.items() if target is not None]
        short = {pod.owner for pod, target in targets.items() if target is None}
        last, in_order = in_order, sorted(in_order, key=lambda pod: pod.owner not in short)
        if not short or (attempt and in_order == last):
            break
    return drafts


def _place(victims: Victims, pod: Pod, *, tightest: bool) -> int | None:
    """Returns None if the pod gets no spot, or only a last resort that more room could spare it."""
    move = Transition(victims.simulation, pod)
    eviction = GoalMove(move, victims.evaluator.goal)
    spots = allowed(eviction, feasible_nodes(move))
    if isinstance(spots, Blocker) or not spots.any():
        return None
    for ban in last_resorts(eviction):
        if (spots & ~ban.nodes).any():
            spots = spots & ~ban.nodes
        elif (feasible_nodes(move, ignoring=_ROOM) & ~ban.nodes).any():
            return None
    return complete_on(move, spots, tightest=tightest)


def complete_on(move: Transition, spots: Mask, *, tightest: bool) -> int:
    """Takes the tightest spot or the loosest, and returns its position."""
    nodes = spots.nonzero()[0]
    slots = move.placement.slots(needs(move.victim))[nodes]
    target = int(nodes[slots.argmin() if tightest else slots.argmax()])
    move.complete(target)
    return target
