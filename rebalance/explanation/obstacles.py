"""What keeps a pod on its node: all of it, and whether flags would lift it."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from rebalance.cli.flags import Flag
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code
from rebalance.model.overrides import Overrides
from rebalance.model.pods import Pod
from rebalance.plan.strategy import Strategy
from rebalance.policy.overriding import overridden
from rebalance.protection.protections import LIFTED_BY, Protections
from rebalance.simulation.simulation import Simulation

EVERY_KEY = frozenset(LIFTED_BY.values())
SURGE = "surge"  # stands beside the keys of `protect` for `surge: needed`
# No flag lifts these, but they end by themselves, or with a step that loses nothing.
_MILD = (Code.TOPOLOGY_PINNED, Code.JUST_PLACED, Code.TERMINATING, Code.COOLING)

_NEVER_BACK = (Code.NO_CONTROLLER, Code.UNKNOWN_OWNER)


class Harm(NamedTuple):
    """What it would take to move pods. Less is better, and the earlier fields decide."""

    lasting: int = (
        0  # obstacles that no flag lifts; a pod that nothing would make again counts twice
    )
    lost_work: int = 0
    outages: int = 0
    protections: int = 0


class Obstacle(NamedTuple):
    pod: Pod
    blocker: Blocker  # the one most worth telling
    keys: frozenset[str]  # of `protect`, which together lift it; empty if no flag would
    harm: Harm
    gentlest: frozenset[str] = frozenset()  # the same, with SURGE for the keys that it spares


def total_harm(obstacles: Iterable[Obstacle]) -> Harm:
    return Harm(*map(sum, zip(*(each.harm for each in obstacles), strict=True)))


def overrides_for(keys: Collection[str]) -> Overrides:
    allowed = ",".join(sorted(key for key in keys if key != SURGE))
    return Overrides(surge="needed" if SURGE in keys else None, allow=(allowed,) if allowed else ())


def flags_for(keys: Collection[str]) -> tuple[str, ...]:
    overrides = overrides_for(keys)
    surge = (Flag.SURGE.value, overrides.surge) if overrides.surge else ()
    return (*surge, *((Flag.ALLOW.value, *overrides.allow) if overrides.allow else ()))


def adding(keys: Collection[str]) -> str:
    return f"add {' '.join(flags_for(keys))}"


class Obstacles:
    """It is valid for one state of the simulation."""

    def __init__(self, simulation: Simulation, goal: Goal[Any]) -> None:
        self._simulation, self._goal = simulation, goal
        self._strict = simulation.protections_for(goal)[0]
        self._known: dict[str, Obstacle | None] = {}

    def of(self, pod: Pod, refused: Blocker | None = None) -> Obstacle | None:
        """`refused` is what the solver has against the pod, if that is known."""
        if pod.key not in self._known:
            refused = refused or self._simulation.refusal(pod, self._goal)
            self._known[pod.key] = self._judge(pod, refused) if refused else None
        return self._known[pod.key]

    def _judge(self, pod: Pod, refused: Blocker) -> Obstacle:
        simulation = self._simulation
        members = simulation.units.with_members([pod])
        strategy, lost = simulation.strategies.chosen_for(pod), simulation.lost_work(members)
        if refused.code in _MILD or simulation.may_pass(refused):
            return Obstacle(pod, refused, frozenset(), Harm(lost_work=lost, protections=1))
        lasting = self._lasting(members, strategy)
        gentlest = keys = frozenset[str]() if lasting else self._keys(members, strategy)
        if simulation.strategies.could_surge(pod) and not self._lasting([pod], Strategy.SURGE):
            spared = self._keys([pod], Strategy.SURGE)
            gentlest = spared | {SURGE} if lasting or spared != keys else keys
        if lasting and not gentlest and lasting.code != refused.code:
            refused = lasting.replace(subject=pod.key)  # lifting the first would not help
        elif len(gentlest) > 1:
            refused = _with_every_reason(refused, self._strict.all_reasons(pod, strategy), gentlest)
        is_down = LIFTED_BY[Code.ONLY_REPLICA] in gentlest
        never_back = refused.code in _NEVER_BACK
        harm = Harm(int(not gentlest) + never_back, lost, int(is_down), max(1, len(gentlest)))
        return Obstacle(pod, refused, keys, harm, gentlest)

    def _keys(self, members: Sequence[Pod], strategy: Strategy) -> frozenset[str]:
        reasons = (reason for pod in members for reason in self._strict.all_reasons(pod, strategy))
        return frozenset(LIFTED_BY[code] for code, _ in reasons if code in LIFTED_BY)

    def _lasting(self, members: Sequence[Pod], strategy: Strategy) -> Blocker | None:
        """What would keep one of the pods even with every protection lifted."""
        simulation, goal = self._simulation, self._goal
        for pod in members:
            refused = self._lenient.refusal(
                pod, strategy, for_slot=goal.makes_slots, may_restart=goal.restarts_gangs
            )
            if refused:
                return simulation.strategies.with_alternative(
                    pod, refused, partial(self._lasting, [pod])
                )
            if isinstance(made := simulation.replacements.of(pod), Blocker):
                return made
            if refused := simulation.scheduler.unmodelled(made.pod):
                return refused
        return None

    @cached_property
    def _lenient(self) -> Protections:
        simulation = self._simulation
        policy = overridden(simulation.policy, overrides_for(EVERY_KEY))
        return Protections(simulation.placement, policy, simulation.history.cooling)


def _with_every_reason(
    first: Blocker, reasons: Sequence[tuple[Code, str]], keys: frozenset[str]
) -> Blocker:
    """The remedy for the first protection alone would only uncover the next."""
    if len(reasons) > 1 and reasons[0][0] == first.code:
        first = first.replace(cause=", and ".join(why for _, why in reasons))
    return first.replace(remedy=adding(keys))
