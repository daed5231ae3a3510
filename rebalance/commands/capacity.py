"""`capacity`: what a failure would do, which nodes could be given back, and how many to buy."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Sequence

from rebalance.cli.flags import Flag
from rebalance.commands.console import SILENT
from rebalance.commands.giving_back import give_back
from rebalance.commands.inputs import load_inputs
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.planning import Pipeline, Searching
from rebalance.explanation.failures import Failures, preempting
from rebalance.explanation.purchases import Purchases, purchases
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.plan.request import POLICY_GOALS
from rebalance.results.capacity import Capacity, GiveBack, LostAs, PoolCapacity, Range
from rebalance.results.result import Result
from rebalance.results.stamps import stamp_of
from rebalance.scenarios.coming_pods import with_coming_pods
from rebalance.scenarios.node_pools import node_pools
from rebalance.scenarios.pending_range import PendingRange, pending_range
from rebalance.scheduler.framework import Scheduler
from rebalance.simulation.assumptions import prediction_assumptions
from rebalance.simulation.simulation import Simulation


def capacity(
    source: Source,
    given: PolicySource,
    lost_as: LostAs,
    searching: Searching,
    line: Callable[..., str],
) -> Result:
    """`line` spells a command from its words."""
    inputs = load_inputs(source, given, searching.console)
    pipeline = Pipeline.dry(inputs, dataclasses.replace(searching, console=SILENT))
    with searching.console.progress("Judging the capacity"):
        found = capacity_of(pipeline, lost_as, given.max_evictions, line)
    return Result(pipeline.snapshot, pipeline.policy, capacity=found)


def capacity_of(
    pipeline: Pipeline, lost_as: LostAs, most_evictions: int | None, line: Callable[..., str]
) -> Capacity:
    snapshot, policy = pipeline.snapshot, pipeline.policy
    simulation = pipeline.simulation(POLICY_GOALS)
    later = with_coming_pods(snapshot, policy)
    failures = Failures(_settled(later, pipeline, simulation), policy, lost_as)
    rows = (*failures.of_zones(), *failures.of_worst_nodes())
    bought, spare = Purchases({}, []), None
    if not snapshot.partial:  # its nodes only seem to have room
        bought = purchases(simulation, time.monotonic() + pipeline.searching.time_limit)
        spare = give_back(pipeline, later, most_evictions, rows, lost_as)
    like = sum((Counter(each.like) for each in bought.by_pool.values()), Counter[str]())
    adding = [word for name, n in like.items() for word in (Flag.ADD_NODES, f"{n}:{name}")]
    waiting = _waiting(pipeline)
    return Capacity(
        lost_as=lost_as,
        pools=tuple(_pools(pipeline, spare, bought)),
        failures=rows,
        give_back=spare,
        waiting=Range(waiting.least, waiting.most),
        waiting_with_preemption=preempting(waiting),
        beyond_nodes=tuple(bought.beyond),
        purchase_command=line("plan", *adding) if bought.by_pool else "",
        what_if=snapshot.what_if,
        partial=snapshot.partial,
        assumptions=tuple(prediction_assumptions(snapshot, policy)),
        **stamp_of(snapshot),
    )


def _settled(later: Snapshot, pipeline: Pipeline, simulation: Simulation) -> Snapshot:
    """The pods that are about to start would then be as exposed as any other."""
    if later is not pipeline.snapshot:
        simulation = Simulation(later, pipeline.policy)
    return simulation.as_snapshot() if simulation.placement.checkpoint() else later


def _waiting(pipeline: Pipeline) -> PendingRange:
    placement = Placement(pipeline.snapshot)
    pods = [pod for pod in placement.waiting() if not pod.spec.scheduling_gates]
    return pending_range(Scheduler.under(pipeline.policy, placement), pods)


def _pools(pipeline: Pipeline, spare: GiveBack | None, bought: Purchases) -> Sequence[PoolCapacity]:
    snapshot, rows = pipeline.snapshot, []
    for pool, positions in node_pools(snapshot, pipeline.policy).items():
        names = {snapshot.nodes[position].name for position in positions}
        row = PoolCapacity(
            pool=pool,
            nodes=len(names),
            spare_nodes=tuple(name for name in spare.nodes if name in names) if spare else (),
            evictions=sum(move.source in names for move in spare.plan.moves) if spare else 0,
            purchase=bought.by_pool.get(pool),
            **stamp_of(snapshot),
        )
        rows.append(row)
    return rows
