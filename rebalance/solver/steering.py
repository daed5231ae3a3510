"""Chooses each move's target and the fences that make the scheduler agree, for the checker to prove."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.proof.checker import prove, victims_of
from rebalance.proof.gaps import Gaps
from rebalance.proof.landing import (
    CALM,
    Prediction,
    Wave,
    bans,
    depart,
    model_of,
    predict_landing,
    races,
)
from rebalance.proof.plan import Move, Step
from rebalance.proof.scales import Effect, Scales, combined, on_node
from rebalance.proof.simulation import Simulation
from rebalance.scheduler.arrays import Mask
from rebalance.scheduler.starting import start_on
from rebalance.solver.promises import Promises

_MOST_CORRECTIONS = 12
_MOST_FENCINGS = 4


def steer(simulation: Simulation, draft: Step, promises: Promises) -> Step | Blocker:
    """The draft with its proof. A draft's targets are hints, and may be empty.

    A blocker's subject is the victim at fault, if one is.
    """
    nowhere = simulation.mask(())
    return _first_proven(
        _Attempt(simulation, draft, CALM, nowhere, promises, choosy=True),
        _Attempt(simulation, draft, CALM, nowhere, Promises(simulation), choosy=False),
    )


def steer_again(
    simulation: Simulation, step: Step, wave: Wave, held: Collection[str], later: Sequence[Step]
) -> Step | Blocker:
    """Proves the moves that remain of a fix on the present state, keeping `held` if it can."""
    promises = Promises(simulation)
    for fix, _ in later:
        promises.clear(fix.clears)
    cleared = simulation.mask(wave.keep_clear if simulation.policy.steering == "fence" else ())
    bare = Step(step.fix, tuple(replace(move, fences=()) for move in step.moves))
    return _first_proven(
        _Attempt(simulation, step, wave, cleared | simulation.mask(held), promises, choosy=True),
        _Attempt(simulation, bare, wave, cleared, promises, choosy=True),
        _Attempt(simulation, bare, wave, cleared, Promises(simulation), choosy=False),
    )


def _first_proven(first: "_Attempt", *fallbacks: "_Attempt") -> Step | Blocker:
    result = first.run()
    for attempt in fallbacks:
        if isinstance(result, Blocker):
            result = attempt.run()
    return result


@dataclass
class _Attempt:
    simulation: Simulation
    draft: Step
    wave: Wave
    standing: Mask  # fenced in any case
    promises: Promises
    choosy: bool  # only the nodes that are best for the goal will do, not all that improve it

    def run(self) -> Step | Blocker:
        simulation = self.simulation
        victims = victims_of(simulation, self.draft)
        if isinstance(victims, Blocker):
            return victims
        shunned = [simulation.mask(()) for _ in victims]
        for _ in range(_MOST_CORRECTIONS):
            with simulation.placement.trial():
                step = self._aim_all(victims, shunned)
            if isinstance(step, Blocker):
                return step
            verdict = prove(simulation, step, self.wave)
            if isinstance(verdict, int):
                return Step(replace(step.fix, gain=verdict), step.moves)
            stray = verdict.stray
            if not stray or not self._most_fences or shunned[stray.move][stray.nodes].all():
                return verdict.blocker
            shunned[stray.move][stray.nodes] = True
        message = "its moves can land in too many ways that fail"
        return blocker(Code.TOO_MANY_OUTCOMES, self.draft.fix.subject, message)

    @property
    def _most_fences(self) -> int:
        policy = self.simulation.policy
        return policy.guards.max_fences if policy.steering == "fence" else 0

    def _aim_all(self, victims: list[Pod], shunned: list[Mask]) -> Step | Blocker:
        """Follows the likeliest outcome, and leaves the placement at its end."""
        simulation, (fix, drafts) = self.simulation, self.draft
        goal = simulation.goal(fix.goal)
        if goal is None or any(victim.finished for victim in victims):
            return self.draft  # nothing lands; the checker judges it as it is
        if refused := next(filter(None, map(self._unreplaceable, victims)), None):
            return refused
        scales, gaps = Scales(simulation, goal), Gaps(simulation, fix)
        focus = _focus(simulation, scales, victims)
        effect: Effect = {}
        moves, rivals = [], set[str]()
        for index, (draft, victim) in enumerate(zip(drafts, victims, strict=True)):
            pod = simulation.replacement(victim).pod
            effect = combined(effect, scales.departure(victim))
            with simulation.placement.trial():
                depart(simulation, victim, self.wave)
                effect = combined(effect, scales.arrival(pod))
            fenced = self.standing | shunned[index] | simulation.mask(draft.fences)
            landing = predict_landing(simulation, victim, fenced, self.wave)
            usable = landing.feasible & ~shunned[index]
            wanted = self._wanted(index, victim, usable, scales, effect, focus)
            if isinstance(wanted, Blocker):
                return wanted
            move = self._fence(draft, victim, wanted, fenced, landing)
            if isinstance(move, Blocker):
                return move
            moves.append(move)
            target = simulation.placement.index[move.target]
            effect = on_node(effect, target)
            depart(simulation, victim, self.wave)
            start_on(simulation.placement, pod, target)
            last = all(later.source != move.source for later in drafts[index + 1 :])
            taken = gaps.fill(simulation.placement.index[move.source], last=last)
            if taken.failure:
                return taken.failure
            rivals.update(taken.rivals)
        return Step(replace(fix, rivals=tuple(sorted(rivals))), tuple(moves))

    def _unreplaceable(self, victim: Pod) -> Blocker | None:
        made = self.simulation.replacements.of(victim)
        return made if isinstance(made, Blocker) else None

    def _wanted(
        self, index: int, victim: Pod, usable: Mask, scales: Scales, effect: Effect, focus: int
    ) -> Mask | Blocker:
        simulation, (fix, drafts) = self.simulation, self.draft
        hint = simulation.mask([drafts[index].target])
        wanted = usable & ~(simulation.mask(fix.clears) & ~hint)
        for ban in bans(simulation, scales.goal, victim, self.wave):
            wanted &= ~ban.nodes
        if not wanted.any():
            return blocker(Code.NO_SPOT, victim.key, "no other node has room for its replacement")
        wanted &= scales.harmless(effect)
        if not wanted.any():
            message = f"wherever it fits, it would worsen {' or '.join(scales.harmed(effect))}"
            return blocker(Code.NOT_BETTER, victim.key, message)
        decides = index == len(drafts) - 1 and not fix.serves
        if decides:
            wanted &= scales.gain(effect) > 0
            if not wanted.any():
                message = f"wherever it fits, it would not improve {fix.goal}"
                return blocker(Code.NOT_BETTER, victim.key, message)
        if self.choosy or not decides:
            for numbers in scales.order(effect)[: focus + 1]:
                by_node = np.broadcast_to(numbers, wanted.shape)
                wanted &= by_node == by_node[wanted].min()
        needed = requests(simulation.replacement(victim).pod)
        unpromised = wanted & (hint | ~self.promises.broken_by(needed, drafts[: index + 1]))
        return unpromised if unpromised.any() else wanted

    def _fence(
        self, draft: Move, victim: Pod, wanted: Mask, fenced: Mask, landing: Prediction
    ) -> Move | Blocker:
        simulation = self.simulation
        pod = simulation.replacement(victim).pod
        for _ in range(_MOST_FENCINGS):
            if not (astray := landing.nodes & ~wanted).any():
                break
            more = fenced | astray
            for _race in races(simulation, victim, self.wave):
                more |= simulation.scheduler.rivals(pod, fenced, ~wanted)
            if np.array_equal(more, fenced) or more.sum() > self._most_fences:
                break
            fenced, landing = more, predict_landing(simulation, victim, more, self.wave)
        if (astray := landing.nodes & ~wanted).any():
            return self._not_attracted(victim, astray, landing)
        if fenced.sum() > self._most_fences:
            return blocker(Code.NOT_ATTRACTED, victim.key, "it would take too many fences")
        landing_set = simulation.names(landing.nodes)
        best = simulation.placement.nodes[np.argmax(np.where(landing.nodes, landing.scores, -1))]
        model = model_of(simulation, victim)
        models = set(simulation.gpu_models[landing.nodes].tolist()) - {model} if model else ()
        return replace(
            draft,
            target=draft.target if draft.target in landing_set else best.name,
            landing_set=landing_set,
            fences=simulation.names(fenced),
            sampled=landing.sampled,
            source_model=model,
            other_models=tuple(sorted(each or "unlabelled" for each in models)),
        )

    def _not_attracted(self, victim: Pod, astray: Mask, landing: Prediction) -> Blocker:
        names = self.simulation.names(astray)
        where = f"back on {victim.node}" if names == (victim.node,) else f"on {names[0]}"
        message = f"a better node exists, but the scheduler could put its replacement {where}"
        if not self._most_fences:
            return blocker(Code.NOT_ATTRACTED, victim.key, message, "set steering to fence")
        if landing.sampled:
            message += ", as it scores only a sample of the nodes"
        return blocker(Code.NOT_ATTRACTED, victim.key, message)


def _focus(simulation: Simulation, scales: Scales, victims: list[Pod]) -> int:
    """How far into the goal's order the fix's gain lies. What comes later is not worth a fence."""
    effect: Effect = {}
    if len(scales.order(effect)) == 1:
        return 0
    with simulation.placement.trial():
        for victim in victims:
            effect = combined(effect, scales.departure(victim))
            simulation.placement.remove(victim)
    order = scales.order(effect)
    return next((i for i, numbers in enumerate(order) if numbers[0] < 0), len(order) - 1)
