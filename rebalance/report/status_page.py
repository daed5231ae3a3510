"""The report of `status`."""

from collections.abc import Iterator, Sequence

import pandas as pd

from rebalance.cli.flags import Flag
from rebalance.demand.room_verdicts import VerdictCode
from rebalance.goals.gpu_fragmentation import GpuFragmentation
from rebalance.goals.pending import Pending
from rebalance.goals.spread import Spread
from rebalance.model.values.wording import counted, listed, timestamp
from rebalance.report import sections, tables
from rebalance.report.page import Block, Detail, Page, note, table
from rebalance.report.waste import waste_answer, waste_blocks, waste_figures
from rebalance.results.result import Result
from rebalance.results.rooms import RoomTotals
from rebalance.results.run import LastRun
from rebalance.results.status import Pause, Skewed, Status

_DOMAINS_NAMED = 4
_TOLD_GOALS = (Pending.name, Spread.name, GpuFragmentation.name)
_HOW_TO_EVEN = (
    "give each a topologySpreadConstraint, or choose it in the policy: "
    "goals: {spread: {undeclared: [{namespaces: [NAME]}]}}"
)


def status_page(result: Result, status: Status, detail: Detail) -> Page:
    waiting = ((each.verdict, each.subject, each.message, each.remedy) for each in status.waiting)
    blocks = note("Halted", map(_pause, status.pauses), warns=True)
    if last := status.last_run:
        is_bad = last.outcome in ("halted", "killed")
        blocks += note("Last run", _last_run(last, detail), warns=is_bad)
    blocks += table("", _figures(status, detail), None)
    blocks += sections.reasons("Waiting", tables.reasons(waiting), detail)
    lost_pods = status.what_if.lost_pods if status.what_if else ()
    blocks += note("Lost", (f"{e.pod}: {e.message}" for e in lost_pods), detail.rows, warns=True)
    blocks += waste_blocks(status, detail)
    blocks += _skews("Skewed", status.skewed, "against their spread rules", detail)
    blocks += _skews("Uneven", status.uneven, "across zones, with no spread rule", detail)
    blocks += note("Remedy", [_HOW_TO_EVEN] if status.uneven else [])
    blocks += note("Cost", _cost(status.rooms))
    if held := status.held_nodes:
        blocks += note("Holds", [f"{listed(list(held), detail.rows)}, until {max(held.values())}"])
    lost = [
        f"{node}: {why}; unless its pods have come, repeat the `run {Flag.FILENAME}`"
        for node, why in status.lost_reservations.items()
    ]
    blocks += note("Room lost", lost, detail.rows, warns=True)
    if passing := [node for node in status.fenced_nodes if node not in held]:
        fenced = listed(passing, detail.rows)
        line = f"{fenced}; if no run is in progress, `rebalance release` lifts the fences"
        blocks += note("Fenced", [line], warns=True)
    if status.detached_pods:
        detached = listed(status.detached_pods, detail.rows)
        line = f"{detached}; if no run is in progress, `rebalance release` ends each surge"
        blocks += note("Detached", [line], warns=True)
    if jobs := listed(status.suspended_jobs, detail.rows):
        line = f"{jobs}; if no run is in progress, `rebalance release` resumes each"
        blocks += note("Suspended", [line], warns=True)
    if overdue := status.overdue_workloads:
        line = (
            f"{listed(list(overdue), detail.rows)}, due since {min(overdue.values())}; "
            "if `admit` is not running, `rebalance release` reactivates each Workload"
        )
        blocks += note("Overdue", [line], warns=True)
    blocks += sections.assumed(status.assumptions, result.policy, detail, result.before)
    is_stranded = any(pool.stranded for pool in status.pools)
    troubled = status.pauses or status.waiting or status.skewed or status.uneven or is_stranded
    size = f"{counted(status.nodes, 'node')}, {counted(status.pods, 'pod')}"
    return Page(
        badge="Status",
        facts=[*sections.origin_facts(result.before), size],
        answer=sections.qualified([" ".join(_answer(status))], result.before),
        tone="neutral" if troubled or result.before.partial else "good",
        blocks=blocks,
    )


def _answer(status: Status) -> Iterator[str]:
    fitting = sum(each.pods for each in status.waiting if each.verdict == VerdictCode.FITS)
    pods = sum(each.pods for each in status.waiting) - fitting
    waits = counted(pods, "pod waits", "pods wait") if pods else "No pod waits"
    if not fitting:
        yield f"{waits}."
    elif pods:
        yield f"{waits}, and {counted(fitting, 'more fits', 'more fit')} now."
    else:
        yield f"{counted(fitting, 'Pending pod fits', 'Pending pods fit')} now."
    yield from waste_answer(status)
    if skewed := len({each.workload for each in status.skewed}):
        yield f"{counted(skewed, 'workload is', 'workloads are')} skewed."
    if uneven := len(status.uneven):
        lacking = counted(
            uneven, "workload has no spread rule and is", "workloads have no spread rule and are"
        )
        yield f"{lacking} uneven across zones."


def _figures(status: Status, detail: Detail) -> pd.DataFrame:
    """A terminal shows only the figures of goals that no other part of the report tells of."""
    others = {f.label: f.value for f in status.figures if f.goal not in _TOLD_GOALS}
    figures = {"Waiting pods": sum(each.pods for each in status.waiting), **waste_figures(status)}
    figures["Spread excess"] = sum(each.excess for each in status.skewed)
    shown = figures | others if detail.wide else others
    return pd.DataFrame({"": label, "now": value} for label, value in shown.items() if value)


def _skews(label: str, found: Sequence[Skewed], title: str, detail: Detail) -> list[Block]:
    rows = [_skew(each, detail) for each in found]
    if detail.is_full:
        return table(label, pd.DataFrame(rows), detail.long_rows, title)
    return note(label, ("{Workload} by {By} ({Pods})".format_map(row) for row in rows), detail.rows)


def _cost(rooms: RoomTotals | None) -> Iterator[str]:
    if rooms is None:
        return
    each = f" ({rooms.evictions_per_job:g} each)" if rooms.jobs_started else ""
    evictions, jobs = counted(rooms.evictions, "eviction"), counted(rooms.jobs_started, "job")
    yield f"in the last week, {evictions} started {jobs}{each}"
    if rooms.slots:
        yield "slots made: " + ", ".join(f"{n} {outcome}" for outcome, n in rooms.slots.items())


def _last_run(last: LastRun, detail: Detail) -> Iterator[str]:
    run, evictions = f"{last.id} on {last.host}", counted(last.evictions, "eviction")
    if last.ended is not None:
        yield f"{run} {last.outcome} at {timestamp(last.ended)}, after {evictions}"
    else:
        how = "has not ended yet" if last.outcome == "running" else "was killed or cut off"
        yield f"{run} began at {timestamp(last.started)} and {how}, after up to {evictions}"
    if halt := last.halt:
        yield f"{halt.code}: {halt.message}" + (f"; {halt.remedy}" if halt.remedy else "")
    if last.in_flight:
        yield f"it last had in flight: {listed(last.in_flight, detail.rows)}"
    if last.skipped:
        yield f"it skipped {counted(last.skipped, 'fix', 'fixes')}"
    if last.fences_left:
        yield f"it could not lift {counted(last.fences_left, 'fence')}"


def _pause(pause: Pause) -> str:
    since = f" since {pause.since}" if pause.since else ""
    return f"runs are paused{since}, until {pause.until}: {pause.message}"


def _skew(skewed: Skewed, detail: Detail) -> dict[str, object]:
    fullest = sorted(skewed.counts.items(), key=lambda item: -item[1])
    counts = listed([f"{name}: {pods}" for name, pods in fullest], detail.rows and _DOMAINS_NAMED)
    return {
        "Workload": skewed.workload,
        "By": skewed.topology_key.rpartition("/")[2],
        "Excess": skewed.excess,
        "Pods": counts + (f"; {skewed.empty_domains} empty" if skewed.empty_domains else ""),
    }
