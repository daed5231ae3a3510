"""Chooses where each move of a fix should land, by following the fix's likeliest outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from frozendict import frozendict
from msgspec.structs import replace

from rebalance.checker.harmlessness import GoalMove, allowed, last_resorts
from rebalance.checker.restarts import Restart
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask
from rebalance.plan.plan import Move, Step, unit_spans
from rebalance.scheduler.framework import likeliest
from rebalance.simulation.freed_capacity import FreedCapacity
from rebalance.simulation.landing import feasible_nodes, predict_landing
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import InFlight, Transition
from rebalance.solver.capacity import needs
from rebalance.solver.goal_evaluator import Effect, GoalEvaluator, combined, on_node
from rebalance.solver.steering.earmarks import Earmarks
from rebalance.solver.steering.fencing import fence_in, with_landing
from rebalance.solver.steering.gangs import steer_gang


@dataclass(frozen=True)
class TargetSelector:
    simulation: Simulation
    evaluator: GoalEvaluator
    draft: Step  # its targets are hints, and may be empty
    victims: Sequence[Pod]
    in_flight: InFlight
    standing: Mask  # fenced in any case
    earmarks: Earmarks
    holds: Mask  # fenced too, unless the replacement is wanted there
    best_only: bool = True  # only the nodes best for the goal will do, not all that improve it
    tie_breakers: Sequence[Goal[Any]] = ()  # lower goals, which break ties
    one_node: bool = False  # each move is fenced down to one node, so the fix has one outcome
    within: Mapping[int, Mask] = frozendict()  # by move, the only nodes that it may land on

    def take(self, forbidden: Sequence[Mask]) -> Step | Blocker:
        """`forbidden` has, for each move, the nodes to fence and to keep away from."""
        with self.simulation.placement.trial():
            return self._follow(forbidden)

    def _follow(self, forbidden: Sequence[Mask]) -> Step | Blocker:
        simulation, evaluator, (fix, drafts) = self.simulation, self.evaluator, self.draft
        placement, freed, focus = (
            simulation.placement,
            FreedCapacity(simulation, fix),
            self._focus(),
        )
        effect: Effect = {}
        moves, rivals = [], set[str]()
        for index, span in unit_spans(drafts).items():
            draft, victim = drafts[index], self.victims[index]
            if draft.is_of_gang:
                found_moves = self._restart(freed, span, rivals)
                if isinstance(found_moves, Blocker):
                    return found_moves
                moves += found_moves
                continue
            move = Transition(simulation, victim, self.in_flight, draft.strategy)
            pod, usable = move.replacement, feasible_nodes(move) & ~forbidden[index]
            usable &= self.within.get(index, True)
            effect = combined(effect, evaluator.departure(victim))
            with placement.trial():
                move.depart()
                effect = combined(effect, evaluator.arrival(pod))
                ties = [n for goal in self.tie_breakers for n in goal.order(goal.arrival_cost(pod))]
            wanted = self._wanted(index, move, usable, effect, focus)
            if isinstance(wanted, Blocker):
                return wanted
            wanted = _least(wanted, ties)
            if self.one_node:
                scores = predict_landing(move, self.standing).scores
                wanted = simulation.mask([placement.nodes[likeliest(wanted, scores)].name])
            fenced = self.standing | forbidden[index] | simulation.mask(draft.fences)
            fenced |= (self.earmarks.fenced_lately | self.holds) & ~wanted
            found = fence_in(move, wanted, fenced)
            if isinstance(found, Blocker):
                return found
            moves.append(with_landing(simulation, draft, victim, *found))
            self.earmarks.note(moves[-1])

            target = placement.index[moves[-1].target]
            effect = on_node(effect, target)
            move.complete(target)
            taken = freed.after(drafts, index)
            if taken.failure:
                return taken.failure
            rivals.update(taken.rivals)
        return Step(replace(fix, rivals=tuple(sorted(rivals))), tuple(moves))

    def _restart(self, freed: FreedCapacity, span: range, rivals: set[str]) -> list[Move] | Blocker:
        """Steers a gang and makes its moves. The pods that could take its room join `rivals`."""
        simulation, drafts = self.simulation, self.draft.moves
        pairs = zip(self.victims, drafts, strict=True)
        all_moves = [
            Transition(simulation, victim, self.in_flight, draft.strategy)
            for victim, draft in pairs
        ]
        restart = Restart(self.evaluator.goal, self.draft, all_moves, span)
        own, first = drafts[span.start : span.stop], restart.members[0]
        hints = simulation.mask(each.target for each in own)
        earmarked = self.earmarks.broken_by(needs(first.replacement), drafts[: span.stop])
        avoided = [ban.nodes for ban in last_resorts(GoalMove(first, self.evaluator.goal))]
        avoided += [nodes & ~hints for nodes in (earmarked, self.earmarks.sought, self.holds)]
        if self.one_node or not self.best_only:
            avoided.append(~hints)
        stop = partial(freed.stop_gang, restart.members, drafts, span)
        moves = steer_gang(restart, own, avoided, stop)
        if not isinstance(moves, Blocker):
            rivals.update(stop().rivals)
            for move, member in zip(moves, restart.members, strict=True):
                member.land(simulation.placement.index[move.target])
        return moves

    def _wanted(
        self, index: int, move: Transition, usable: Mask, effect: Effect, focus: int
    ) -> Mask | Blocker:
        """`effect` is that of the fix so far, with this replacement on each node."""
        simulation, evaluator, (fix, drafts) = self.simulation, self.evaluator, self.draft
        victim, hint = self.victims[index], simulation.mask([drafts[index].target])
        eviction = GoalMove(move, evaluator.goal, drafts[:index])
        wanted = allowed(eviction, usable & ~(simulation.mask(fix.clears) & ~hint))
        if isinstance(wanted, Blocker):
            return wanted
        if not wanted.any():
            return blocker(Code.NO_SPOT, victim.key, "no other node has room for its replacement")
        wanted &= evaluator.harmless(effect)
        if not wanted.any():
            message = f"wherever it fits, it would worsen {' or '.join(evaluator.harmed(effect))}"
            return blocker(Code.NOT_BETTER, victim.key, message)
        # Only the checker measures a fix that has a gang.
        decides = index == len(drafts) - 1 and not (fix.serves or self.in_flight.unproven)
        decides &= not any(each.is_of_gang for each in drafts)
        if decides:
            wanted &= evaluator.gain(effect) > 0
            if not wanted.any():
                message = f"wherever it fits, it would not improve {fix.goal}"
                return blocker(Code.NOT_BETTER, victim.key, message)
        if self.best_only or not decides:
            wanted = _least(wanted, evaluator.order(effect)[: focus + 1])
        needed = needs(move.replacement)
        unmarked = hint | ~self.earmarks.broken_by(needed, drafts[: index + 1])
        avoided = [*evaluator.goal.avoided(victim), *(ban.nodes for ban in last_resorts(eviction))]
        preferences = [~nodes for nodes in avoided if self.best_only]
        for preferred in (*preferences, unmarked, ~self.earmarks.sought, ~self.holds):
            wanted = wanted & preferred if (wanted & preferred).any() else wanted
        return wanted

    def _focus(self) -> int:
        """How far into the goal's order the gain lies. What comes later is not worth a fence."""
        effect: Effect = {}
        if len(self.evaluator.order(effect)) == 1:
            return 0
        with self.simulation.placement.trial():
            for victim in self.victims:
                effect = combined(effect, self.evaluator.departure(victim))
                Transition(self.simulation, victim).depart()
        order = self.evaluator.order(effect)
        return next((i for i, numbers in enumerate(order) if numbers[0] < 0), len(order) - 1)


def _least(nodes: Mask, order: Sequence[Counts]) -> Mask:
    """Those of the nodes with the lowest numbers, each array breaking the ties of the last."""
    for numbers in order:
        by_node = np.broadcast_to(numbers, nodes.shape)
        nodes = nodes & (by_node == by_node[nodes].min())
    return nodes
