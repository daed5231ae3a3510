"""When the policy allows no fix, finds the cheapest plans that overrides would allow."""

import dataclasses
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.explanation.obstacles import EVERY_KEY, SURGE, Obstacles, overrides_for
from rebalance.explanation.plans import make_plan
from rebalance.explanation.purchases import in_words, purchases
from rebalance.model.blockers import Blocker, Code
from rebalance.model.overrides import Overrides
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.placement.cutoff import OutOfTime, cut_off_after
from rebalance.plan.file import seal
from rebalance.plan.history import History
from rebalance.plan.plan import InTheWay, Move, Option, Plan, Spelled, Speller
from rebalance.plan.strategy import Strategy
from rebalance.policy.overriding import overridden
from rebalance.protection.protections import LIFTED_BY
from rebalance.simulation.replay import budgets_left
from rebalance.simulation.simulation import Simulation

_ON_DEMAND = LIFTED_BY[Code.ON_DEMAND]
_MOST_OPTIONS = 3
_MOST_SEARCHES = 10
_MORE_EVICTIONS = 50  # than the policy allows, or a drain needs


class _Loosening(NamedTuple):
    lifted: frozenset[str]  # keys of `protect`, and surge
    budgets: tuple[int, int, int]  # in all, for a node, and for a namespace


def with_options(
    snapshot: Snapshot, plan: Plan, history: History, time_limit: float, spell: Speller
) -> Plan:
    """The plan must have been asked for one thing, and have blockers in the place of moves."""
    deadline = time.monotonic() + time_limit
    if time.monotonic() >= (cutoff := plan.request.cutoff(deadline)):
        return plan if plan.timed_out else seal(replace(plan, timed_out=True))
    with suppress(OutOfTime), cut_off_after(cutoff):
        search = _OptionSearch(snapshot, plan, history, deadline)
        options = tuple(sorted(search.options(spell), key=_price)[:_MOST_OPTIONS])
        plan = replace(plan, options=options)  # each part is kept if the next is cut off
        blockers = tuple(search.corrected(each, options[:1]) for each in plan.blockers)
        plan = replace(plan, blockers=blockers)
        plan = replace(plan, advice=() if options else tuple(search.advice()))
    return seal(replace(plan, timed_out=plan.timed_out or time.monotonic() >= cutoff))


def _price(option: Option) -> tuple[int, int, int, int, int]:
    lost = sum(each.move.lost_gpu_seconds for each in option.pods)
    outages = sum(each.move.outage for each in option.pods)
    at_risk = (each for each in option.pods if not each.move.strategy.replaces_first)
    protections = sum(len(each.protections) for each in at_risk)
    return outages, lost, protections, len(option.flags), len(option.pods)


class _OptionSearch:
    def __init__(self, snapshot: Snapshot, plan: Plan, history: History, deadline: float) -> None:
        self._snapshot, self._policy, self._deadline = snapshot, plan.policy, deadline
        self._request, self._history = plan.request, history
        self._simulation = Simulation(snapshot, plan.policy, self._request, history)
        self._known = {each.code for each in plan.blockers}
        self._lasting: tuple[Blocker, ...] = ()  # whatever the overrides
        self._plans: dict[_Loosening, Plan] = {}
        own = plan.policy.budgets
        self._budgets = own.total, own.per_node, own.per_namespace

    def options(self, spell: Speller) -> Iterator[Option]:
        """Lifts much, sees which overrides the plan needs, and tries again without each."""
        drained = sum(pod.node in self._request.cordons for pod in self._snapshot.pods)
        most = max(*self._budgets, drained) + _MORE_EVICTIONS
        everything = EVERY_KEY | {SURGE}
        queue, seen = [everything, frozenset[str](), frozenset([SURGE])], set[_Loosening]()
        for lifted in islice(queue, _MOST_SEARCHES):  # the queue grows meanwhile
            loose = self._plan(_Loosening(lifted, (most, most, most)))
            if not loose.moves and lifted == everything:
                self._lasting = () if loose.timed_out else loose.blockers
                return
            if loose.moves and (found := self._narrowed(loose, lifted)):
                loosening, plan = found
                fewer = (lifted - {key} for key in sorted(loosening.lifted))
                queue += [each for each in fewer if each not in queue]
                if loosening not in seen:
                    seen.add(loosening)
                    yield self._option(spell(self._request, self._overrides(loosening)), plan)
            if time.monotonic() > self._deadline:
                return

    def advice(self) -> Iterator[str]:
        simulation = self._simulation
        for each in self._lasting[:1]:
            if each.code == Code.BUDGET_TOTAL and (left := self._history.left_today) is not None:
                yield f"no flag would help: budgets.perDay has {counted(left, 'eviction')} left"
            elif each.code not in self._known and not each.problem:
                yield f"no flag would help: {each.subject}: {each.reason}"
        if self._request.subject:
            yield from in_words(purchases(simulation, self._deadline).by_pool, "it")

    def corrected(self, blocked: Blocker, cheapest: Sequence[Option]) -> Blocker:
        """A plan's blocker for a waiting pod is an estimate. This search has proven more."""
        if not (blocked.problem and self._request.subject):
            return blocked
        if not cheapest:
            lasting = (each for each in self._lasting if each.subject == blocked.subject)
            return next(lasting, blocked)
        (option,) = cheapest
        moves, remedy = option.moves, f"add {shlex.join(option.flags)}"
        cause = self._protection(moves) or self._overspent(moves)
        if cause is None:
            return blocked
        if remedy not in cause.remedy:
            cause = cause.replace(remedy=remedy)
        return cause.replace(subject=blocked.subject, problem=blocked.problem, goal=blocked.goal)

    def _protection(self, moves: Sequence[Move]) -> Blocker | None:
        simulation = self._simulation
        obstacles = Obstacles(simulation, simulation.goals[0])
        found = filter(
            None, map(obstacles.of, filter(None, (simulation.pod(m.pod) for m in moves)))
        )
        if (worst := max(found, key=lambda each: each.harm, default=None)) is None:
            return None
        return worst.blocker.replace(culprit=worst.pod.title, node=worst.pod.node)

    def _overspent(self, moves: Sequence[Move]) -> Blocker | None:
        budgets = budgets_left(self._policy, self._history)
        return budgets.refusal("", [c for move in moves for c in budgets.charged_for_move(move)])

    def _narrowed(self, loose: Plan, lifted: frozenset[str]) -> tuple[_Loosening, Plan] | None:
        """The least that a plan needs, and the plan that a command with just that would give."""
        needed = {key for move in loose.moves for key in self._keys(move)}
        by_node = Counter(move.source for move in loose.moves)
        by_namespace = Counter(move.namespace for move in loose.moves)
        total, node, namespace = self._budgets
        budgets = (
            max(total, len(loose.moves)),
            max(node, *by_node.values()),
            max(namespace, *by_namespace.values()),
        )
        for keys in (needed, needed | (lifted & {_ON_DEMAND})):  # that one bans nodes, not pods
            loosening = _Loosening(frozenset(keys), budgets)
            if (plan := self._plan(loosening)).moves:
                return loosening, plan
        return None

    def _keys(self, move: Move) -> Iterator[str]:
        if move.strategy is Strategy.SURGE and self._policy.surge == "never":
            yield SURGE
        reasons = self._reasons(move, move.strategy)
        yield from (LIFTED_BY[code] for code, _ in reasons if code in LIFTED_BY)

    def _reasons(self, move: Move, strategy: Strategy) -> list[tuple[Code, str]]:
        simulation = self._simulation
        pod, protections = simulation.pod(move.pod), simulation.protections_for(simulation.goals[0])
        return protections[0].all_reasons(pod, strategy) if pod else []

    def _plan(self, loosening: _Loosening) -> Plan:
        if loosening not in self._plans:
            left = max(self._deadline - time.monotonic(), 0)
            policy = overridden(self._policy, self._overrides(loosening))
            if self._history.left_today is not None:
                total = min(policy.budgets.total, self._history.left_today)
                policy = replace(policy, budgets=replace(policy.budgets, total=total))
            self._plans[loosening] = make_plan(
                self._snapshot, policy, self._request, self._history, time_limit=left
            )
        return self._plans[loosening]

    def _overrides(self, loosening: _Loosening) -> Overrides:
        pairs = zip(loosening.budgets, self._budgets, strict=True)
        total, node, namespace = (needed if needed > own else None for needed, own in pairs)
        spare = set[str]() if self._policy.surge == "never" else {SURGE}
        return dataclasses.replace(
            overrides_for(loosening.lifted - spare),
            max_evictions=total,
            max_per_node=node,
            max_per_namespace=namespace,
        )

    def _option(self, spelled: Spelled, plan: Plan) -> Option:
        def in_the_way(move: Move) -> InTheWay:
            reasons = self._reasons(
                move, Strategy.EVICT if move.strategy.replaces_first else move.strategy
            )
            return InTheWay(move=move, protections=tuple(why for _, why in reasons))

        return Option(
            nodes=tuple(node for fix in plan.fixes for node in fix.clears),
            pods=tuple(map(in_the_way, plan.moves)),
            flags=spelled.flags,
            command=spelled.command,
            expected_seconds=plan.expected_seconds,
            subject=self._request.subject,
            starts=sum(len(fix.serves) for fix in plan.fixes),
        )
