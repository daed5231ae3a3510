"""Proves one fix feasible, attracted and better, by following it through every outcome."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from rebalance.checker.harmlessness import Eviction, bans
from rebalance.checker.outcomes import Outcomes
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.plan.plan import Move, Step
from rebalance.scheduler.arrays import Mask
from rebalance.scheduler.starting import start_on
from rebalance.simulation.freed_capacity import FreedCapacity
from rebalance.simulation.landing import InFlight, Prediction, depart, predict_landing
from rebalance.simulation.simulation import Simulation
from rebalance.solver.goal_evaluator import Effect, GoalEvaluator, combined, on_node

_MOST_STATES = 600  # a fix with more is left unproven, so that one fix cannot take all the time


class Deviation(NamedTuple):
    """Nodes of one move's landing set that lead to a failure."""

    move: int
    nodes: list[int]


class Failure(NamedTuple):
    blocker: Blocker
    deviation: Deviation | None = None  # none if even the planned targets fail


class _Path(NamedTuple):
    effect: Effect
    landed: tuple[tuple[Hashable, int], ...] = ()
    started: int = 0
    deviation: Deviation | None = None  # where it first left the planned targets


class OutcomeVerifier:
    def __init__(
        self,
        simulation: Simulation,
        evaluator: GoalEvaluator,
        step: Step,
        victims: Sequence[Pod],
        in_flight: InFlight,
    ) -> None:
        self._simulation = simulation
        self._placement = simulation.placement
        self._evaluator = evaluator
        self._fix, self._moves = step
        self._victims = victims
        self._in_flight = in_flight
        self._replacements = [simulation.replacement(victim).pod for victim in victims]
        self._freed = FreedCapacity(simulation, step.fix)
        self._outcomes = Outcomes(simulation, evaluator, step, self._replacements)
        self._needed = min(1, len(step.fix.serves)) if in_flight.begun else len(step.fix.serves)
        self._seen: set[Hashable] = set()
        self.gain = 0  # on the planned targets

    def failure(self) -> Failure | None:
        if self._freed.served_are_gone:
            return self._fail(_Path({}), Code.STALE, "a pod that it would start no longer waits")
        cleared = self._simulation.mask({m.source for m in self._moves} & set(self._fix.clears))
        closed = self._simulation.names(cleared & self._simulation.closed_nodes)
        if closed and self._evaluator.goal.makes_room:
            message = f"it would make room on {closed[0]}, which is not Ready or is being removed"
            return self._fail(_Path({}), Code.NOT_BETTER, message)
        with self._placement.trial():
            return self._move(0, _Path({}))

    def _move(self, index: int, path: _Path) -> Failure | None:
        if index == len(self._moves):
            return self._end(path)
        if self._needed and path.started >= len(self._fix.serves):
            return self._fail(path, Code.NOT_BETTER, "its last evictions would start nothing more")
        state = (frozenset(Counter(path.landed).items()), _frozen(path.effect))
        if state in self._seen:
            return None
        self._seen.add(state)
        if len(self._seen) > _MOST_STATES:
            return self._fail(path, Code.TOO_MANY_OUTCOMES, "its moves can land in too many ways")

        move, victim = self._moves[index], self._victims[index]
        fenced = self._simulation.mask(move.fences)
        landing = predict_landing(self._simulation, victim, fenced, self._in_flight)
        if failure := self._bad_landing(index, landing, path):
            return failure
        departure = self._evaluator.departure(victim)
        depart(self._simulation, victim, self._in_flight)
        arrival = self._evaluator.arrival(self._replacements[index])
        target = self._placement.index[move.target]
        groups = self._outcomes.of(index, landing.nodes, arrival)
        for nodes in sorted(groups, key=lambda nodes: target not in nodes):
            node = target if target in nodes else nodes[0]
            effect = combined(path.effect, departure, on_node(arrival, node))
            deviation = path.deviation or (None if node == target else Deviation(index, nodes))
            with self._placement.trial():
                if failure := self._land(
                    index, node, path._replace(effect=effect, deviation=deviation)
                ):
                    return failure
        return None

    def _bad_landing(self, index: int, landing: Prediction, path: _Path) -> Failure | None:
        move = self._moves[index]
        if not landing.feasible.any():
            return self._fail(path, Code.NO_SPOT, f"no node has room for {move.pod}'s replacement")
        goal, victim, earlier = self._evaluator.goal, self._victims[index], self._moves[:index]
        for ban in bans(Eviction(self._simulation, goal, victim, self._in_flight, earlier)):
            if nodes := np.flatnonzero(landing.nodes & ban.nodes).tolist():
                name = self._placement.nodes[nodes[0]].name
                message = f"{move.pod}'s replacement could land on {name}, {ban.reason}"
                return Failure(
                    blocker(ban.code, self._fix.subject, message), Deviation(index, nodes)
                )
        if not path.deviation and not self._is_as_stated(move, landing.nodes):
            message = f"{move.pod}'s replacement would not land where the plan says"
            return self._fail(path, Code.NOT_ATTRACTED, message)
        return None

    def _is_as_stated(self, move: Move, nodes: Mask) -> bool:
        """Comparing the names is quicker, but the plan may name nodes that have gone since."""
        return move.target in move.landing_set and (
            move.landing_set == self._simulation.names(nodes)
            or np.array_equal(self._simulation.mask(move.landing_set), nodes)
        )

    def _land(self, index: int, node: int, path: _Path) -> Failure | None:
        start_on(self._placement, self._replacements[index], node)
        taken = self._freed.after(self._moves, index)
        if taken.failure:
            return Failure(taken.failure, path.deviation)
        landed = (*path.landed, (self._outcomes.trace(index), node))
        return self._move(
            index + 1, path._replace(landed=landed, started=path.started + taken.started)
        )

    def _end(self, path: _Path) -> Failure | None:
        if harmed := self._evaluator.harmed(path.effect):
            return self._fail(path, Code.NOT_BETTER, f"it could worsen {' and '.join(harmed)}")
        if self._fix.serves:
            gain = path.started + self._freed.start_the_rest()
            if gain < self._needed:
                return self._fail(path, Code.NOT_BETTER, "the waiting pods might still not fit")
        else:
            gain = int(self._evaluator.gain(path.effect)[0])
            if gain <= 0:
                return self._fail(path, Code.NOT_BETTER, f"it might not improve {self._fix.goal}")
        if not path.deviation:
            most = self._evaluator.most_evictions(path.effect)
            if len(self._moves) > most and not self._in_flight.begun:  # its price was for the whole
                message = f"it takes {len(self._moves)} evictions, and is worth {most}"
                return self._fail(path, Code.TOO_COSTLY, message)
            self.gain = gain
        return None

    def _fail(self, path: _Path, code: Code, message: str) -> Failure:
        return Failure(blocker(code, self._fix.subject, message), path.deviation)


def _frozen(effect: Effect) -> Hashable:
    return frozenset((key, int(cost[0])) for key, cost in effect.items() if cost[0])
