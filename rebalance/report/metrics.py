"""The metrics of one result. Each is a gauge of the last run, as a CronJob keeps no counters."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from rebalance.model.blockers import Code
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Plan
from rebalance.report.text import printable
from rebalance.results.pools import Pool
from rebalance.results.result import Result
from rebalance.results.rooms import RoomTotals
from rebalance.results.run import EVICTED, Run

LAST_SUCCESS = "rebalance_last_success_timestamp_seconds"

_NO_RUN = Run(id="", started=0, ended=0)
_GPU_FIGURES = {
    "total": "Physical GPUs, with those that are known to stand behind slices.",
    "used": "Whole GPUs that pods request, or have a share of.",
    "free": "Unused whole GPUs on nodes that take pods.",
    "unavailable": "Unused whole GPUs on nodes that are cordoned or not Ready.",
    "stranded": "Free GPUs that are unusable or scattered.",
    "unusable": "Free GPUs with no CPU, memory or pod slot left beside them.",
    "scattered": "Free GPUs that small pods can use, and the largest job cannot.",
    "idle": "GPUs that the members of half-started gangs hold.",
    "lost": "Unusable and idle GPUs, and the scattered ones that waiting pods would use.",
}


def gauges_of(result: Result) -> list[GaugeMetricFamily]:
    now = time.time()
    gauges = [gauge("last_run_timestamp_seconds", "When the last run ended.", now)]
    if not (result.run and result.run.halt):
        gauges.append(GaugeMetricFamily(LAST_SUCCESS, "When a run last ended without a halt.", now))
    meaning = "A goal's measure on the cluster as last seen, never a prediction."
    gauges.append(labelled("goal_measure", meaning, "goal measure", _measures(result)))
    gauges += _pool_gauges(result.diff.pools_after if result.diff else result.pools)
    last = result.after or result.before
    gauges += _snapshot_gauges(last, bool(result.before.partial or last.partial))
    if result.run or result.rooms:
        gauges += _room_gauges(result.rooms)
    if result.status:
        nodes = {(" ".join(each.flags),): len(each.nodes) for each in result.status.regainable}
        meaning = "Nodes on which evictions could free every GPU, by the flags that it would take."
        gauges.append(labelled("regainable_nodes", meaning, "flags", nodes))
    if result.plan:
        gauges += _plan_gauges(result.plan)
        gauges += _run_gauges(result.run or _NO_RUN)
    return gauges


def _measures(result: Result) -> dict[tuple[str, ...], float]:
    if result.diff:
        return {(each.goal, each.label): each.after for each in result.diff.changes}
    if result.plan:
        outcomes = result.plan.outcomes
        return {(one.goal, each.label): each.before for one in outcomes for each in one.measures}
    figures = result.status.figures if result.status else ()
    return {(each.goal, each.label): each.value for each in figures}


def _snapshot_gauges(last: Snapshot, is_partial: bool) -> Iterator[GaugeMetricFamily]:
    waiting, jobs = len(last.pod_index.waiting), len(last.suspensions)
    yield gauge("snapshot_timestamp_seconds", "When the cluster was last seen.", last.taken_at)
    yield gauge("partial_snapshot", "1 if pods or nodes seem to be missing.", int(is_partial))
    yield gauge("waiting_pods", "Pods that have no node.", waiting)
    yield gauge("detached_pods", "Pods that a surge has left detached.", len(last.detached))
    yield gauge("suspended_jobs", "Jobs that a run has left suspended.", jobs)
    yield gauge("held_nodes", "Nodes whose fence stays between runs.", len(last.holds))


def _pool_gauges(pools: tuple[Pool, ...]) -> Iterator[GaugeMetricFamily]:
    def by_pool(field: str, among: Iterable[Pool]) -> dict[tuple[str, str], float]:
        return {(pool.resource, pool.model): getattr(pool, field) for pool in among}

    labels = "resource model"
    for field, meaning in _GPU_FIGURES.items():
        yield labelled(f"{field}_gpus", meaning, labels, by_pool(field, pools))
    sliced = [pool for pool in pools if pool.sharing]
    yield labelled("gpu_slices", "Slices of shared GPUs.", labels, by_pool("slices", sliced))
    free = by_pool("free_slices", sliced)
    yield labelled("free_gpu_slices", "Unused slices on nodes that take pods.", labels, free)
    priced = (pool for pool in pools if pool.stranded_hourly_cost is not None)
    costs = by_pool("stranded_hourly_cost", priced)
    meaning = "What the lost GPUs cost an hour, at the policy's prices."
    yield labelled("lost_gpus_hourly_cost", meaning, labels, costs, if_none=math.nan)


def _room_gauges(rooms: RoomTotals | None) -> Iterator[GaugeMetricFamily]:
    rooms = rooms or RoomTotals(evictions=0, jobs_started=0, evictions_per_job=None, slots={})
    slots = {(each,): rooms.slots.get(each, 0) for each in ("free", "used", "refilled", "removed")}
    price = math.nan if rooms.evictions_per_job is None else rooms.evictions_per_job
    yield gauge("room_evictions", "Evictions that made room, in the last week.", rooms.evictions)
    yield gauge("jobs_started", "Jobs that started in that room.", rooms.jobs_started)
    yield gauge("evictions_per_job_started", "The one divided by the other.", price)
    yield labelled("slots_made", "Slots made in the last week.", "outcome", slots)


def _plan_gauges(plan: Plan) -> Iterator[GaugeMetricFamily]:
    yield gauge("planned_evictions", "Moves in the last plan.", len(plan.moves))
    lost = sum(move.lost_gpu_seconds for move in plan.moves)
    yield gauge("planned_lost_gpu_seconds", "The work that the last plan's moves would lose.", lost)
    blockers = Counter({(code.value,): 0 for code in Code})
    blockers.update((each.code,) for each in plan.blockers)
    yield labelled("blockers", "Blockers in the last plan.", "code", blockers)


def _run_gauges(run: Run) -> Iterator[GaugeMetricFamily]:
    results = Counter({(EVICTED,): 0})
    results.update((each.result,) for each in run.evictions)
    halt = {(run.halt.code if run.halt else "none",): int(run.halt is not None)}
    missed = sum(each.missed for each in run.evictions)
    yield gauge("dry_run", "1 if the last run only planned.", int(run is _NO_RUN))
    yield labelled("halted", "1 if the last run halted for safety.", "code", halt)
    yield labelled("evictions", "Evictions that the last run asked for.", "result", results)
    yield gauge(
        "lost_gpu_seconds", "The work that the last run's moves lost.", run.lost_gpu_seconds
    )
    yield gauge("missed_landings", "Replacements that landed where they do not help.", missed)
    yield gauge("skipped_fixes", "Fixes that the last run did not carry out.", len(run.skipped))
    yield gauge("expired_fences", "Fences that an earlier run had left.", run.expired_fences)
    yield gauge("unlifted_fences", "Fences that the last run could not lift.", len(run.fences_left))


def gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"rebalance_{name}", meaning, value)


def labelled(
    name: str, meaning: str, labels: str, values: Mapping[Any, float], if_none: float = 0
) -> GaugeMetricFamily:
    """With no values, it has the sample `if_none` under empty labels.

    A Pushgateway would keep the old samples of a metric that is pushed without any.
    """
    values = values or {("",) * len(labels.split()): if_none}
    family = GaugeMetricFamily(f"rebalance_{name}", meaning, labels=labels.split())
    for label_values, value in sorted(values.items()):
        family.add_metric([printable(each) for each in label_values], value)
    return family
