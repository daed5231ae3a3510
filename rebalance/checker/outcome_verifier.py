"""Proves one fix feasible, attracted and better, however its replacements land.

It follows the fix through every outcome. Where those are too many, it follows only the targets, and
shows by induction that any other landing does as well.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from frozendict import frozendict

from rebalance.checker.harmlessness import GoalMove, bans
from rebalance.checker.later_places import LaterPlaces
from rebalance.checker.measures import Comparison
from rebalance.checker.outcomes import Outcomes
from rebalance.checker.restarts import Restart
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Move, Step, unit_spans
from rebalance.simulation.freed_capacity import FreedCapacity, Taken
from rebalance.simulation.landing import Prediction, predict_landing
from rebalance.simulation.transition import Transition

_MOST_STATES = 600  # a fix with more is proven by induction
_FEW_MOVES = 6


class Deviation(NamedTuple):
    """Nodes of one move's landing set that lead to a failure."""

    move: int
    nodes: list[int]


class Failure(NamedTuple):
    blocker: Blocker
    deviation: Deviation | None = None  # none if even the planned targets fail
    within: Mapping[int, Mask] = frozendict()  # by move, the nodes that its landing set may have


class _Path(NamedTuple):
    landed: tuple[tuple[Hashable, int], ...] = ()
    started: int = 0
    deviation: Deviation | None = None  # where it first left the planned targets


class OutcomeVerifier:
    _outcomes: Outcomes  # while they are being listed

    def __init__(self, goal: Goal[Any], step: Step, transitions: Sequence[Transition]) -> None:
        """`transitions` are those of the step's moves, and then those of `InFlight.unproven`."""
        self._simulation = simulation = transitions[0].simulation
        self._placement = simulation.placement
        self._goal = goal
        self._fix, self._moves = step
        self._all_transitions, self._transitions = transitions, transitions[: len(step.moves)]
        self._unproven = transitions[0].in_flight.unproven
        self._begun = transitions[0].in_flight.begun
        self._freed = FreedCapacity(simulation, step.fix)
        self._comparison = Comparison(goal, self._transitions)
        self._needed = min(1, len(step.fix.serves)) if self._begun else len(step.fix.serves)
        self._spans = unit_spans(step.moves)
        self._seen: set[Hashable] = set()
        self._gain = 0

    def verdict(self, landed: str = "") -> int | Failure:
        """The gain on the planned targets. `landed` is where the first replacement is, if known."""
        if self._freed.served_are_gone:
            return self._fail(_Path(), Code.STALE, "a pod that it would start no longer waits")
        cleared = self._simulation.mask({m.source for m in self._moves} & set(self._fix.clears))
        closed = self._simulation.names(cleared & self._simulation.closed_nodes)
        if closed and self._goal.makes_room:
            message = f"it would make room on {closed[0]}, which is sick or is being removed"
            return self._fail(_Path(), Code.NOT_BETTER, message)
        if landed:
            return self._listed(landed) or 0
        if not self._simulation.request.is_all_or_nothing:
            failure = self._listed()
            if failure and failure.blocker.code == Code.TOO_MANY_OUTCOMES:
                failure = self._by_induction()
            return failure or self._gain
        # A drain has many moves, so it is listed only if that is cheap or no fence could help.
        failure = self._by_induction()
        is_worth_listing = len(self._moves) <= _FEW_MOVES or not self._simulation.most_fences
        if failure and failure.within and is_worth_listing and not self._unproven:
            return (self._listed() and failure) or self._gain
        return failure or self._gain

    def _listed(self, landed: str = "") -> Failure | None:
        self._outcomes = Outcomes(self._comparison, Step(self._fix, self._moves), self._transitions)
        with self._placement.trial():
            if not landed:
                return self._move(0, _Path())
            node = self._placement.index[landed]
            failure = self._banned(0, self._placement.mask([landed]))
            return failure or self._land(0, node, _Path(deviation=Deviation(0, [node])))

    def _by_induction(self) -> Failure | None:
        with self._placement.trial():
            return self._follow_targets()

    def _follow_targets(self) -> Failure | None:
        moves = (*self._moves, *self._unproven)
        places = LaterPlaces(self._comparison, self._fix, moves, self._all_transitions)
        path, within = _Path(), dict[int, Mask]()
        for index in self._spans:
            move, transition = moves[index], self._transitions[index]
            if move.is_of_gang:
                after = self._needless(path) or self._restart(index, path)
                if isinstance(after, Failure):
                    return after
                path = after
                continue
            landing = predict_landing(transition, self._simulation.mask(move.fences))
            if failure := self._needless(path) or self._bad_landing(index, landing, path):
                return failure
            transition.depart()
            if landing.nodes.sum() > 1 and (landing.nodes & ~(kept := places.kept_by(index))).any():
                within[index] = kept
            transition.complete(self._placement.index[move.target])
            taken = self._freed.after(self._moves, index)
            if taken.failure:
                return Failure(taken.failure)
            path = path._replace(started=path.started + taken.started)
        if homeless := places.without_a_place(len(self._moves)):
            return self._fail(path, Code.NO_SPOT, f"{homeless.pod} would have no place left")
        if (failure := self._end(path)) or not within:
            return failure
        message = f"{moves[min(within)].pod}'s replacement could take the place of a later one"
        return self._fail(path, Code.TOO_MANY_OUTCOMES, message)._replace(within=within)

    def _needless(self, path: _Path) -> Failure | None:
        if self._needed and path.started >= len(self._fix.serves):
            return self._fail(path, Code.NOT_BETTER, "its last evictions would start nothing more")
        return None

    def _move(self, index: int, path: _Path) -> Failure | None:
        if index == len(self._moves):
            return self._end(path)
        if failure := self._needless(path):
            return failure
        state = frozenset(Counter(path.landed).items()), index > 1 and self._comparison.progress()
        if state in self._seen:
            return None
        self._seen.add(state)
        if len(self._seen) > _MOST_STATES:
            message = "its moves can land in too many ways"
            return self._fail(_Path(), Code.TOO_MANY_OUTCOMES, message)
        move, transition = self._moves[index], self._transitions[index]
        if move.is_of_gang:
            after = self._restart(index, path)
            return (
                after if isinstance(after, Failure) else self._move(self._spans[index].stop, after)
            )
        landing = predict_landing(transition, self._simulation.mask(move.fences))
        if failure := self._bad_landing(index, landing, path):
            return failure
        transition.depart()
        target = self._placement.index[move.target]
        for nodes in sorted(self._outcomes.of(index, landing.nodes), key=lambda n: target not in n):
            node = target if target in nodes else nodes[0]
            deviation = path.deviation or (None if node == target else Deviation(index, nodes))
            with self._placement.trial():
                if failure := self._land(index, node, path._replace(deviation=deviation)):
                    return failure
        return None

    def _restart(self, index: int, path: _Path) -> _Path | Failure:
        """Proves a gang's moves, and then makes them with each member on its target."""
        span, placement = self._spans[index], self._placement
        restart = Restart(self._goal, Step(self._fix, self._moves), self._transitions, span)
        moves = self._moves[index : span.stop]
        failure = restart.failure(moves)
        taken = (
            Taken(failure=failure)
            if failure
            else self._freed.stop_gang(restart.members, self._moves, span)
        )
        if taken.failure:
            return Failure(taken.failure, path.deviation)
        for move, member in zip(moves, restart.members, strict=True):
            spots = self._simulation.scheduler.feasible(member.replacement)
            spots &= self._simulation.mask(move.landing_set) & ~restart.kept_clear
            target = placement.index[move.target]
            if not (spots[target] or (path.deviation and spots.any())):
                message = f"{move.pod}'s replacement would not land where the plan says"
                return self._fail(path, Code.NOT_ATTRACTED, message)
            member.land(target if spots[target] else int(spots.argmax()))
        landed = (*path.landed, (moves[0].unit, -1))
        return path._replace(landed=landed, started=path.started + taken.started)

    def _bad_landing(self, index: int, landing: Prediction, path: _Path) -> Failure | None:
        move = self._moves[index]
        if not landing.feasible.any():
            return self._fail(path, Code.NO_SPOT, f"no node has room for {move.pod}'s replacement")
        if failure := self._banned(index, landing.nodes):
            return failure
        if not path.deviation and not self._is_as_stated(move, landing.nodes):
            message = f"{move.pod}'s replacement would not land where the plan says"
            return self._fail(path, Code.NOT_ATTRACTED, message)
        return None

    def _banned(self, index: int, landing_set: Mask) -> Failure | None:
        for ban in bans(GoalMove(self._transitions[index], self._goal, self._moves[:index])):
            if nodes := np.flatnonzero(landing_set & ban.nodes).tolist():
                name, pod = self._placement.nodes[nodes[0]].name, self._moves[index].pod
                message = f"{pod}'s replacement could land on {name}, {ban.reason}"
                message = ban.reason if ban.is_sentence else message
                found = blocker(ban.code, self._fix.subject, message, ban.remedy)
                return Failure(found, Deviation(index, nodes))
        return None

    def _is_as_stated(self, move: Move, nodes: Mask) -> bool:
        """Comparing the names is quicker, but the plan may name nodes that have gone since."""
        return move.target in move.landing_set and (
            move.landing_set == self._simulation.names(nodes)
            or np.array_equal(self._simulation.mask(move.landing_set), nodes)
        )

    def _land(self, index: int, node: int, path: _Path) -> Failure | None:
        self._transitions[index].complete(node)
        taken = self._freed.after(self._moves, index)
        if taken.failure:
            return Failure(taken.failure, path.deviation)
        landed = (*path.landed, (self._outcomes.trace(index), node))
        started = path.started + taken.started
        return self._move(index + 1, path._replace(landed=landed, started=started))

    def _end(self, path: _Path) -> Failure | None:
        started = path.started + self._freed.start_the_rest()
        if unmet := self._freed.unmet_need():
            return Failure(unmet, path.deviation)
        changes = self._comparison.changes()
        gain, *others = (goal.improvement(change) for goal, change in changes.items())
        binding = zip(self._comparison.goals[1:], others, strict=True)
        if harmed := [goal.name for goal, improvement in binding if improvement < 0]:
            return self._fail(path, Code.NOT_BETTER, f"it could worsen {' and '.join(harmed)}")
        if started < self._needed:
            return self._fail(path, Code.NOT_BETTER, "the waiting pods might still not fit")
        if gain <= 0 and not self._unproven:
            return self._fail(path, Code.NOT_BETTER, f"it might not improve {self._fix.goal}")
        if not path.deviation:
            most = self._goal.most_evictions(changes[self._goal])
            if len(self._moves) > most and not self._begun:  # its price was for the whole
                message = f"it takes {len(self._moves)} evictions, and is worth {most}"
                return self._fail(path, Code.TOO_COSTLY, message)
            self._gain = started if self._fix.serves else gain
        return None

    def _fail(self, path: _Path, code: Code, message: str) -> Failure:
        return Failure(blocker(code, self._fix.subject, message), path.deviation)
