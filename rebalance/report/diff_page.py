"""The report of what changed between two snapshots, with or without a run between them."""

import shlex
from collections.abc import Iterator, Sequence

import pandas as pd

from rebalance.cli.flags import Flag
from rebalance.model.blockers import Code
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted, listed, timestamp
from rebalance.plan.plan import Plan
from rebalance.report import prices, sections, tables
from rebalance.report.left_pods import left_pods
from rebalance.report.page import Block, Detail, Note, Page, Tone, note, table
from rebalance.report.plan_page import fix_tables, short_hash
from rebalance.results.diff import Diff
from rebalance.results.drain import is_drained, pods_left, pods_to_go
from rebalance.results.pairing import Replacement
from rebalance.results.result import Result
from rebalance.results.run import EVICTED, Run

_MEASURES = {"better": "improved", "same": "did not change", "worse": "got worse"}


def diff_page(result: Result, diff: Diff, after: Snapshot, detail: Detail) -> Page:
    plan, run = result.plan, result.run
    rows = detail.long_rows
    ours = [each for each in diff.replacements if each.ours]
    others = [each for each in diff.replacements if not each.ours]
    blocks = table("", tables.measures(diff.changes, "before"), None)
    blocks += table("GPUs", tables.pool_changes(diff.pools_before, diff.pools_after), rows)
    blocks += table("Our moves", _replacements(ours), rows)
    blocks += table("Other moves" if plan else "Replaced", _replacements(others), rows)
    if plan and detail.wide:
        blocks += fix_tables(plan, detail)
    if run:
        blocks += _run_notes(run, detail)
    if plan and run:
        blocks += _drain(plan, after, detail) + _reservation(plan, after, detail)
    blocks += note("Started", _named(diff.started, detail))
    stalled = [f"{each.pod} on {each.node}: {each.reason}" for each in diff.not_started]
    blocks += note("Not started", stalled, detail.rows, warns=True)
    later = [
        f"{names}: it needs the room of this run's own pod too"
        for names in _named(diff.starting_after_run, detail)
    ]
    blocks += note("To start", later)
    blocks += note("Pending", _named(diff.newly_pending, detail), warns=True)
    blocks += note("Cleared", _named(diff.cleared, detail))
    if disrupted := tables.namespaces(each.victim for each in ours):
        blocks += note("Impact", [f"evicted in {listed(disrupted, detail.rows)}"])
    blocks += note("Timing", _timing(diff))
    blocks += sections.packing(diff.packing, "now takes")
    blocks += note("Churn", _churn(diff, detail))
    if plan and run and not plan.request.is_all_or_nothing:  # or its blockers are among the skipped
        blockers = [each for each in plan.blockers if each.code != Code.DETACHED or after.detached]
        blocks += sections.blocked(blockers, detail)
    assumptions = diff.assumptions + (plan.assumptions if plan else ())
    blocks += sections.assumed(
        assumptions, plan.policy if plan else result.policy, detail, result.before, after
    )
    tone = _tone(diff, run)
    blocks += note("Verdict", [_verdict(diff)], warns=tone == "bad")
    names = [f"run {run.id}"] if run else [f"plan {short_hash(plan)}"] if plan else []
    answer = list(_answer(diff, run, ours if plan else others))
    victims = {each.victim for each in ours}
    if (
        down := sections.outages((m for m in plan.moves if m.pod in victims), detail.rows)
        if plan
        else ""
    ):
        answer.append(f"Down until a replacement was Ready: {down}.")
    if plan and run:
        answer += left_pods(pods_left(after, plan.request), detail.rows)
    return Page(
        badge="Diff" if run is None else "Halted" if run.halt else "Run",
        facts=[*sections.origin_facts(result.before, *([] if run else [after])), *names],
        answer=sections.qualified(answer, result.before, after),
        tone=tone,
        blocks=blocks,
        is_past=True,
    )


def _tone(diff: Diff, run: Run | None) -> Tone:
    verdict = diff.verdict
    harmed = verdict.measure == "worse" or verdict.health == "over budget"
    whole = verdict.all_ready and verdict.all_started and verdict.nothing_newly_pending
    if (run and run.halt) or harmed or not whole:
        return "bad"
    return "good" if verdict.helped else "neutral"


def _answer(diff: Diff, run: Run | None, judged: Sequence[Replacement]) -> Iterator[str]:
    if run and run.halt:
        how = "Failed" if run.halt.code == Code.FAILED else "Halted for safety"
        yield f"{how}: {run.halt.message.rstrip('.')}."
    moved = len(judged) + len(diff.cleared)
    if run and not moved:
        yield "Nothing was evicted."
        return
    verdict = f"The measure {_MEASURES[diff.verdict.measure]}"
    if diff.verdict.helped:
        verdict = "It helped"
    elif diff.starting_after_run and diff.verdict.measure == "same":
        verdict = f"{listed(diff.starting_after_run, 3)} should start once this run's pod has ended"
    first = counted(moved, "eviction") if run else f"{counted(moved, 'pod')} replaced"
    yield f"{', '.join([first, *_counts(diff, run, judged)])}. {verdict}."


def _counts(diff: Diff, run: Run | None, judged: Sequence[Replacement]) -> list[str]:
    parts = []
    if judged:
        parts.append(f"{sum(each.ready for each in judged)} Ready again")
    if unsettled := sum(each.ready and not each.settled for each in judged):
        parts.append(f"{unsettled} not seen to stay Ready")
    if missed := sum(each.missed for each in judged):
        parts.append(counted(missed, "missed landing"))
    if surprises := sum(each.surprise for each in (run.evictions if run else ())):
        parts.append(f"{surprises} landed elsewhere and helped as much")
    if lost := prices.total(judged):
        parts.append(f"{lost} lost")
    if diff.started:
        parts.append(f"{counted(len(diff.started), 'waiting pod')} started")
    if diff.not_started:
        parts.append(f"{len(diff.not_started)} bound and not started")
    if diff.newly_pending:
        parts.append(f"{len(diff.newly_pending)} newly Pending")
    return parts


def _replacements(replacements: Sequence[Replacement]) -> pd.DataFrame:
    troubled_first = sorted(replacements, key=lambda each: each.ready and not each.missed)
    rows = [
        {
            "Victim": each.victim,
            "From": each.source or "-",
            "Predicted": each.predicted or "-",
            "Landed": _landing(each),
            "Ready": _readiness(each),
            "Lost": prices.price_of(each),
            "As": each.pod.rpartition("/")[2] or "-",
        }
        for each in troubled_first
    ]
    return tables.without_empty_columns(pd.DataFrame(rows))


def _landing(each: Replacement) -> str:
    if not each.node:
        return "Pending" if each.pod else "not seen"
    return f"{each.node} (missed)" if each.missed else each.node


def _readiness(each: Replacement) -> str:
    if not each.ready:
        return "NO"
    return "yes" if each.seconds_to_ready is None else f"{each.seconds_to_ready:.1f}s"


def _run_notes(run: Run, detail: Detail) -> list[Block]:
    halt = tables.reason_lines(tables.blockers([run.halt] if run.halt else []), None)
    refused = [f"{each.pod}: {each.result}" for each in run.evictions if each.result != EVICTED]
    fences = []
    if run.fences_left:
        fences.append(f"left on {listed(run.fences_left, detail.rows)}; run `rebalance release`")
    if run.expired_fences:
        fences.append(f"lifted {run.expired_fences} that an earlier run had left")
    return [
        *note("Halt", halt, warns=True),
        *note("In flight", _named(run.in_flight, detail), warns=True),
        *note("Refused", dict.fromkeys(refused), detail.rows, warns=True),
        *sections.reasons("Skipped", tables.blockers(run.skipped), detail),
        *note("Fences", fences, warns=bool(run.fences_left)),
    ]


def _drain(plan: Plan, after: Snapshot, detail: Detail) -> list[Block]:
    request = plan.request
    if not (nodes := request.cordons):
        return []
    staying = []
    if left := pods_left(after, request):
        staying.append(f"{counted(len(left), 'pod')} that {Flag.LEAVE} keeps")
    if (own := after.own_pod) and own.node in nodes:
        staying.append(f"this run's own pod on {own.node}, which is ending")
    lines = [f"empty: {listed(nodes, detail.rows)}"]
    lines[0] += f", but for {' and '.join(staying)}" if staying else ""
    if to_go := pods_to_go(after, request):
        lines = [f"still to move: {listed(to_go, detail.rows)}; the same command carries on"]
    elif not is_drained(after, request):
        lines = [f"NOT cordoned: {listed(nodes, detail.rows)}"]
    cordoned = [node.name for node in after.nodes if node.name in nodes and node.unschedulable]
    command = shlex.join(["kubectl", "uncordon", *cordoned]) if cordoned else ""
    lines += ["to lift the cordon:"] if cordoned else []
    return [Note("Drain", lines, warns=not is_drained(after, request), command=command)]


def _reservation(plan: Plan, after: Snapshot, detail: Detail) -> list[Block]:
    request = plan.request
    held = {name: after.holds[name] for name in after.reserved(subject=request.subject, own=True)}
    if not (request.is_for_later and held):
        return []
    until = timestamp(max(each.expires for each in held.values()))
    return note("Reserved", [f"{listed(list(held), detail.rows)}, until {until}"])


def _named(names: Sequence[str], detail: Detail) -> list[str]:
    return [listed(names, detail.rows)] if names else []


def _timing(diff: Diff) -> Iterator[str]:
    for what, timing in (("to schedule", diff.time_to_schedule), ("to Ready", diff.time_to_ready)):
        if timing:
            yield f"{what}: median {timing.median:.1f}s, P95 {timing.p95:.1f}s"


def _churn(diff: Diff, detail: Detail) -> Iterator[str]:
    for noun, verb, names in (
        ("pod", "added", diff.pods_added),
        ("pod", "gone", diff.pods_removed),
        ("node", "added", diff.nodes_added),
        ("node", "gone", diff.nodes_removed),
    ):
        if names:
            yield f"{counted(len(names), noun)} {verb}: {listed(names, detail.rows)}"


def _verdict(diff: Diff) -> str:
    verdict = diff.verdict
    ready = "all Ready" if verdict.all_settled else "all Ready but NOT all settled"
    return "; ".join(
        [
            f"the measure {_MEASURES[verdict.measure]}",
            ready if verdict.all_ready else "NOT all Ready",
            f"error rate {verdict.health}",
            f"{len(diff.newly_pending) or 'nothing'} newly Pending",
        ]
    )
