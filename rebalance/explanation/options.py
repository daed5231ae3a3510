"""When the policy allows no fix: the cheapest plans that flags would allow."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.demand.more_nodes import more_nodes
from rebalance.model.blockers import Blocker, Code
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted
from rebalance.plan.file import seal
from rebalance.plan.plan import InTheWay, Move, Option, Plan
from rebalance.plan.request import PlanRequest
from rebalance.policy.allowing import allowing
from rebalance.policy.schema import Policy
from rebalance.protection.protections import LIFTED_BY
from rebalance.simulation.simulation import Simulation
from rebalance.solver.planner import make_plan

_SURGE = "surge"
_ON_DEMAND = LIFTED_BY[Code.ON_DEMAND]
_MOST_OPTIONS = 3
_MOST_SEARCHES = 10
_MORE_EVICTIONS = 50  # than the policy allows, or a drain needs


class _Flags(NamedTuple):
    lifted: frozenset[str]  # keys of `protect`, and surge
    budgets: tuple[int, int, int]  # in all, for a node, and for a namespace


def with_options(
    snapshot: Snapshot, plan: Plan, request: PlanRequest, time_limit: float, command: str = ""
) -> Plan:
    """For a plan that was asked for one thing. Each option adds its flags to `command`."""
    if plan.moves or not plan.blockers or snapshot.partial:
        return plan
    search = _OptionSearch(snapshot, plan, request, time.monotonic() + time_limit)
    found = sorted(search.options(), key=_price)[:_MOST_OPTIONS]
    options = tuple(replace(each, command=_with_flags(command, each.flags)) for each in found)
    advice = () if options else tuple(search.advice())
    return seal(replace(plan, options=options, advice=advice))


def _with_flags(command: str, flags: tuple[str, ...]) -> str:
    """Each takes the place of the same flag in the command, but for --allow, which adds up."""
    words = shlex.split(command)
    for name in set(flags[::2]).intersection(words) - {"--allow"}:
        del words[words.index(name) : words.index(name) + 2]
    return shlex.join([*words, *flags])


def _price(option: Option) -> tuple[int, int, int, int]:
    outages = sum(each.move.outage for each in option.pods)
    protections = sum(len(each.protections) for each in option.pods if not each.move.surges)
    return outages, protections, len(option.flags), len(option.pods)


class _OptionSearch:
    def __init__(
        self, snapshot: Snapshot, plan: Plan, request: PlanRequest, deadline: float
    ) -> None:
        self._snapshot, self._policy, self._deadline = snapshot, plan.policy, deadline
        self._request = request
        self._simulation = Simulation(snapshot, plan.policy, self._request)
        self._known = {each.code for each in plan.blockers}
        self._lasting: tuple[Blocker, ...] = ()  # whatever the flags
        self._plans: dict[_Flags, Plan] = {}
        own = plan.policy.budgets
        self._budgets = own.total, own.per_node, own.per_namespace

    def options(self) -> Iterator[Option]:
        """Lifts much, sees which flags the plan needs, and tries again without each of those."""
        drained = sum(pod.node in self._request.nodes_to_empty for pod in self._snapshot.pods)
        most = max(*self._budgets, drained) + _MORE_EVICTIONS
        everything = frozenset({*LIFTED_BY.values(), _SURGE})
        queue, seen = [everything, frozenset[str](), frozenset([_SURGE])], set[_Flags]()
        for lifted in _while_it_grows(queue):
            loose = self._plan(_Flags(lifted, (most, most, most)))
            if not loose.moves and lifted == everything:
                self._lasting = loose.blockers[:1]
                return
            if loose.moves and (found := self._narrowed(loose, lifted)):
                flags, plan = found
                queue += [lifted - {key} for key in sorted(flags.lifted)]
                if flags not in seen:
                    seen.add(flags)
                    yield self._option(flags, plan)
            if time.monotonic() > self._deadline:
                return

    def advice(self) -> Iterator[str]:
        simulation = self._simulation
        for each in self._lasting:
            if each.code == Code.BUDGET_TOTAL and (left := self._request.left_today) is not None:
                yield f"no flag would help: budgets.perDay has {counted(left, 'eviction')} left"
            elif each.code not in self._known:
                cause = each.message.partition("; ")[2] or f"{each.subject}: {each.message}"
                yield f"no flag would help: {cause}"
        for demand in simulation.pending.demands:
            if self._request.subject in demand.names:
                yield from more_nodes(simulation.scheduler, demand.pods)
                return

    def _narrowed(self, loose: Plan, lifted: frozenset[str]) -> tuple[_Flags, Plan] | None:
        """The flags that a plan needs, and the plan that just these give, as a command would."""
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
            flags = _Flags(frozenset(keys), budgets)
            if (plan := self._plan(flags)).moves:
                return flags, plan
        return None

    def _keys(self, move: Move) -> Iterator[str]:
        if move.surges and self._policy.surge == "never":
            yield _SURGE
        reasons = self._reasons(move, surge=move.surges)
        yield from (LIFTED_BY[code] for code, _ in reasons if code in LIFTED_BY)

    def _reasons(self, move: Move, *, surge: bool) -> list[tuple[Code, str]]:
        simulation = self._simulation
        pod, protections = simulation.pod(move.pod), simulation.protections_for(simulation.goals[0])
        return protections[0].all_reasons(pod, surge=surge) if pod else []

    def _plan(self, flags: _Flags) -> Plan:
        if flags not in self._plans:
            left = max(self._deadline - time.monotonic(), 0)
            policy = self._with(flags)
            self._plans[flags] = make_plan(self._snapshot, policy, self._request, time_limit=left)
        return self._plans[flags]

    def _with(self, flags: _Flags) -> Policy:
        policy = allowing(self._policy, flags.lifted - {_SURGE})
        total, node, namespace = flags.budgets
        if self._request.left_today is not None:
            total = min(total, self._request.left_today)
        budgets = replace(policy.budgets, total=total, per_node=node, per_namespace=namespace)
        surges = _SURGE in flags.lifted and policy.surge == "never"
        return replace(policy, budgets=budgets, surge="needed" if surges else policy.surge)

    def _option(self, flags: _Flags, plan: Plan) -> Option:
        words = ["--surge", "needed"] if _SURGE in flags.lifted else []
        if allowed := sorted(flags.lifted - {_SURGE}):
            words += ["--allow", ",".join(allowed)]
        names = ("--max-evictions", "--max-per-node", "--max-per-namespace")
        for name, needed, own in zip(names, flags.budgets, self._budgets, strict=True):
            words += [name, str(needed)] if needed > own else []
        pods = tuple(
            InTheWay(move=m, protections=tuple(why for _, why in self._reasons(m, surge=False)))
            for m in plan.moves
        )
        nodes = tuple(node for fix in plan.fixes for node in fix.clears)
        return Option(
            nodes=nodes, pods=pods, flags=tuple(words), expected_seconds=plan.expected_seconds
        )


def _while_it_grows(queue: list[frozenset[str]]) -> Iterator[frozenset[str]]:
    tried = set[frozenset[str]]()
    for lifted in queue:
        if lifted not in tried and len(tried) < _MOST_SEARCHES:
            tried.add(lifted)
            yield lifted
