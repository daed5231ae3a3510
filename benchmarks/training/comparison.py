"""Replays a trace in each way, and prints the waits beside what the runs cost."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from benchmarks.training.jobs import NODE_GPUS, jobs_of, read_trace
from benchmarks.training.places import Nodes, Pool
from benchmarks.training.runs import Runs
from benchmarks.training.timeline import Timeline

NODES = 20
SCHEDULERS = ("default", "most-allocated-gpu")
HOUR = 3600
_COUNTED = (
    "runs",
    "plans",
    "plans out of time",
    "skipped fixes",
    "dropped fixes",
    "missed landings",
)


class Figures(NamedTuple):
    large_wait: float  # the mean, in seconds
    small_wait: float
    wait: float  # of all jobs
    moves: float
    lost: float  # GPU-seconds


def replay(trace, places, seed, runs=None):
    jobs = jobs_of(trace, seed)
    Timeline(jobs, places).play(runs)
    large = [job.waited for job in jobs if job.is_large]
    small = [job.waited for job in jobs if not job.is_large]
    waits = (fmean(each or [0]) for each in (large, small, large + small))
    return Figures(*waits, runs.counts["moves"] if runs else 0, sum(job.lost for job in jobs))


def compare(path, policy, seeds, *, nodes=NODES, may_skip=True):
    trace = read_trace(path, nodes * NODE_GPUS)
    work = sum(duration * gpus for _, duration, gpus in trace)
    print(f"{len(trace):,} jobs of {work / HOUR:,.0f} GPU-hours in all, on {nodes} nodes")
    print(f"{'mean wait':<38}{'large':>8}{'small':>9}{'moves':>8}{'lost work':>16}")
    pool = replay(trace, Pool(nodes), seeds[0])
    _show("one pool", pool, work)
    for scheduler in SCHEDULERS:
        alone, ours, counts = [], [], Counter()
        for seed in seeds:
            runs = Runs(policy, may_skip=may_skip)
            alone.append(replay(trace, Nodes(nodes, scheduler, seed), seed))
            ours.append(replay(trace, Nodes(nodes, scheduler, seed), seed, runs))
            counts.update(runs.counts)
            _show(f"{scheduler}, seed {seed}, no runs", alone[-1], work)
            _show(f"{scheduler}, seed {seed}, runs", ours[-1], work)
        before, after = _mean(alone), _mean(ours)
        _show(f"{scheduler}, mean, no runs", before, work)
        _show(f"{scheduler}, mean, runs", after, work)
        large = _removed(before.large_wait, after.large_wait, pool.large_wait)
        every = _removed(before.wait, after.wait, pool.wait)
        print(f"    fragmentation's wait removed: {large} for large jobs, {every} for all jobs")
        print("    " + ", ".join(f"{counts[name]:,} {name}" for name in _COUNTED), flush=True)


def _mean(figures):
    return Figures(*map(fmean, zip(*figures, strict=True)))


def _removed(before, after, pool):
    return f"{(before - after) / (before - pool):.1%}" if before > pool else "there is none"


def _show(name, figures, work):
    waits = f"{figures.large_wait / HOUR:6.2f} h {figures.small_wait / HOUR:6.2f} h"
    lost = f"{figures.lost / HOUR:7.1f} GPU-h {figures.lost / work:7.3%}"
    print(f"{name:<38}{waits} {figures.moves:7.0f} {lost}", flush=True)
