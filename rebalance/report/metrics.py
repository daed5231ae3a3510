"""The metrics of one result. Each is a gauge of the last run, as a CronJob keeps no counters."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from rebalance.model.blockers import Code
from rebalance.plan.plan import Plan
from rebalance.report.text import printable
from rebalance.results.pools import Pool
from rebalance.results.result import Result
from rebalance.results.rooms import RoomTotals
from rebalance.results.run import EVICTED, Run

LAST_SUCCESS = "rebalance_last_success_timestamp_seconds"

_NO_RUN = Run(id="", started=0, ended=0)


def gauges_of(result: Result) -> list[GaugeMetricFamily]:
    now = time.time()
    gauges = [gauge("last_run_timestamp_seconds", "When the last run ended.", now)]
    if not (result.run and result.run.halt):
        gauges.append(GaugeMetricFamily(LAST_SUCCESS, "When a run last ended without a halt.", now))
    meaning = "A goal's measure on the cluster as last seen, never a prediction."
    gauges.append(labelled("goal_measure", meaning, "goal measure", _measures(result)))
    gauges += _pool_gauges(result.diff.pools_after if result.diff else result.pools)
    last = result.after or result.before
    detached, held = len(last.detached), len(last.holds)
    gauges.append(gauge("detached_pods", "Pods that a surge has left detached.", detached))
    gauges.append(
        gauge("suspended_jobs", "Jobs that a run has left suspended.", len(last.suspensions))
    )
    gauges.append(gauge("held_nodes", "Nodes whose fence stays between runs.", held))
    if result.run or result.rooms:
        gauges += _room_gauges(result.run.rooms if result.run else result.rooms)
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
    return {(each.goal, each.label): each.value for each in result.status.figures}


def _pool_gauges(pools: tuple[Pool, ...]) -> Iterator[GaugeMetricFamily]:
    free = {(pool.resource, pool.model): pool.free for pool in pools}
    stranded = {(pool.resource, pool.model): pool.stranded for pool in pools}
    labels = "resource model"
    yield labelled("free_gpus", "Unused GPUs on nodes that take pods.", labels, free)
    yield labelled("stranded_gpus", "Free GPUs that large pods cannot use.", labels, stranded)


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
    # Zeros too: a Pushgateway keeps the old samples of a metric that is pushed without any.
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
    name: str, meaning: str, labels: str, values: Mapping[Any, float]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"rebalance_{name}", meaning, labels=labels.split())
    for label_values, value in sorted(values.items()):
        family.add_metric([printable(each) for each in label_values], value)
    return family
