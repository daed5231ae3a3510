"""`status`: what waits and what would start it, what is wasted, and what could be had back."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rebalance.commands.console import Console
from rebalance.commands.inputs import load_inputs
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.planning import ASIDE_SECONDS, Pipeline, Searching
from rebalance.explanation.obstacles import Obstacles
from rebalance.explanation.pinned_nodes import pinned_nodes
from rebalance.explanation.pins import pins_of
from rebalance.explanation.regaining import regainable
from rebalance.explanation.remedies import cheapest_remedy, next_step
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Speller
from rebalance.plan.request import POLICY_GOALS
from rebalance.policy.schema import Policy
from rebalance.results.reservations import lost_reservations
from rebalance.results.result import Result
from rebalance.results.rooms import judged, totals
from rebalance.results.status import Status, take_status
from rebalance.results.waiting import waiting_rows
from rebalance.simulation.waiting_verdicts import Judged, waiting_verdicts

if TYPE_CHECKING:
    from rebalance.cluster.client.api import Api


def status(
    source: Source,
    given: PolicySource,
    console: Console,
    spell: Speller,
    completed: Callable[[str], str],
) -> Result:
    """`completed` adds the cluster's flags to each command that a remedy names."""
    inputs = load_inputs(source, given, console)
    snapshot, policy, api = inputs.snapshot, inputs.policy, inputs.api
    searching = Searching(ASIDE_SECONDS, spell=spell)
    with console.progress("Measuring"):
        if api is None:
            found = status_of(Pipeline(snapshot, policy, searching))
        else:
            found = _live_status(api, snapshot, policy, searching)
    waiting = tuple(replace(each, remedy=completed(each.remedy)) for each in found.waiting)
    return Result(snapshot, policy, status=replace(found, waiting=waiting))


def status_of(pipeline: Pipeline) -> Status:
    snapshot, simulation = pipeline.snapshot, pipeline.simulation(POLICY_GOALS)
    verdicts = list(_with_remedies(pipeline, list(waiting_verdicts(simulation))))
    # On a partial dump, nodes only seem to have free GPUs.
    nodes = [] if snapshot.partial else list(pinned_nodes(Placement(snapshot), pipeline.policy))
    obstacles = Obstacles(simulation, simulation.pending)
    pins = pins_of(simulation, nodes, obstacles)
    return replace(
        take_status(simulation, waiting_rows(simulation, verdicts)),
        pins=pins,
        regainable=regainable(simulation, nodes, obstacles, pins),
        lost_reservations=lost_reservations(snapshot, pipeline.stored.reservations),
    )


def _with_remedies(pipeline: Pipeline, verdicts: list[Judged]) -> Iterator[Judged]:
    """The waiters in the order of the queue. Each that lacks room gets the remedy of `explain`."""
    verdicts.sort(key=lambda each: (-each.waiter.demand.priority, each.waiter.demand.since))
    pods = Counter[str]()
    for each in verdicts:
        pods[each.subject] += each.waiter.size * each.lacks_room
    plans = pipeline.plans_for(+pods)
    for each in verdicts:
        if not each.lacks_room:
            yield each
            continue
        plan = plans.get(each.subject)
        remedy = cheapest_remedy(plan, pods[each.subject]) if plan else each.verdict.remedy
        step = next_step(each.subject, plan)
        remedy = f"{remedy}; {step}" if remedy else step
        yield each._replace(verdict=replace(each.verdict, remedy=remedy))


def _live_status(api: "Api", snapshot: Snapshot, policy: Policy, searching: Searching) -> Status:
    from rebalance.execution.state.last_run import judged_by_lease
    from rebalance.execution.state.recovery import recovery_in
    from rebalance.execution.state.state_store import StateStore

    stored, pauses = StateStore(api, policy.guards).peek(recovery_in(snapshot, policy))
    return replace(
        status_of(Pipeline(snapshot, stored.policy_for(snapshot, policy), searching, stored)),
        pauses=tuple(pauses),
        last_run=stored.last_run and judged_by_lease(api, policy.guards, stored.last_run),
        rooms=totals(judged(stored.rooms, snapshot)),
    )
