"""A blocker for everything that a plan was asked for and does not do."""

from collections.abc import Hashable, Iterator
from difflib import get_close_matches
from itertools import chain
from typing import Any

from rebalance.cli.flags import Flag
from rebalance.explanation.causes import Causes, blamed
from rebalance.explanation.drains import pods_in_the_way
from rebalance.goals.findings import Evacuation, Finding
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import InputError
from rebalance.model.pods import Pod
from rebalance.model.workloads import Workload
from rebalance.simulation.simulation import Simulation
from rebalance.solver.planner import Planner
from rebalance.solver.search import Search


class UnknownSubject(InputError):
    """The snapshot has nothing of a name that the request gives."""


def beyond_evictions(simulation: Simulation) -> list[Blocker]:
    """The blockers for what no eviction could mend, which are known before any search."""
    request, snapshot = simulation.request, simulation.snapshot
    found = [b.replace(goal=goal.name) for goal in simulation.goals for b in goal.blockers()]
    if unknown := set(request.cordons) - simulation.placement.index.keys():
        name, known = min(unknown), simulation.placement.index
        close = "".join(f"; did you mean {n}?" for n in get_close_matches(name, known, 1))
        raise UnknownSubject(f"there is no node {name}{close}")
    if subject := request.subject:
        named = [w.demand for w in simulation.pending.waiters if subject in w.demand.names]
        objects = chain[Pod | Workload](snapshot.workloads.values(), snapshot.pods)
        if not named and all(each.key != subject for each in objects):
            raise UnknownSubject(f"{Flag.FOR} {subject}: there is no such pod or workload")
        subjects = {name for demand in named for name in (demand.subject, *demand.names)}
        found = [each for each in found if each.subject in subjects]
    if snapshot.partial:
        found.insert(0, blocker(Code.PARTIAL_SNAPSHOT, "snapshot", snapshot.partial))
    return found


def unfixed(planner: Planner, goal: Goal[Any]) -> list[Blocker]:
    """The blockers for the goal's findings that the search has left."""
    search = planner.searches.get(goal.name)
    if search is None:
        return []
    search.changed()
    found = _by_pod(search, planner.deadline) if goal.request.is_all_or_nothing else []
    return [each.replace(goal=goal.name) for each in found or _by_finding(search, planner.deadline)]


def _by_finding(search: Search, deadline: float) -> Iterator[Blocker]:
    impossible = dict[Hashable, bool]()
    for tier in search.tiers():
        causes = Causes(search.formulate(tier))
        for found in tier:
            if rejection := search.rejected.last(found):
                why = about(found, blamed(rejection, found))
            elif search.timed_out:
                why = about(found, blocker(Code.TIME_LIMIT, "", "time ran out"))
            else:
                why = about(found, causes.of(found))
            if why.code == Code.NO_SPOT and found.topic not in impossible:
                impossible[found.topic] = search.formulate([found]).is_impossible(deadline)
            yield why if impossible.get(found.topic) else _unproven(why)


def _by_pod(search: Search, deadline: float) -> list[Blocker]:
    """A pod with no spot as things stand may get one if others move aside."""
    findings = [each for each in search.goal.findings() if isinstance(each, Evacuation)]
    by_pod = list(pods_in_the_way(search.victims, findings))
    if all(each.code != Code.NO_SPOT for each in by_pod) or any(
        search.formulate([found]).is_impossible(deadline) for found in findings
    ):
        return by_pod
    tried = (about(f, blamed(why, f)) for f in findings if (why := search.rejected.last(f)))
    return [*(each for each in tried if each.code != Code.NO_SPOT), *map(_unproven, by_pod)]


def about(finding: Finding, cause: Blocker) -> Blocker:
    """The cause, told of the finding that it blocks."""
    return cause.replace(subject=finding.subject, problem=finding.problem)


def _unproven(why: Blocker) -> Blocker:
    """`no_spot` needs a proof that no moves could make a spot, so without one it is `not_found`."""
    if why.code != Code.NO_SPOT:
        return why
    cause = f"{why.cause}; no moves that would make room were found, though some may exist"
    return why.replace(code=Code.NOT_FOUND, cause=cause)
