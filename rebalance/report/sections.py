"""The parts that the reports of a plan, a status and a diff have in common."""

from collections.abc import Iterable, Iterator

import pandas as pd

from rebalance.cli.flags import Flag
from rebalance.model.blockers import Blocker
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted, listed, only_if, timestamp
from rebalance.model.what_if import WhatIf
from rebalance.plan.plan import Move
from rebalance.policy.schema import Policy
from rebalance.report import tables
from rebalance.report.page import Block, Detail, Note, note, table
from rebalance.results.replicas import Packing
from rebalance.simulation.assumptions import standing_assumptions
from rebalance.snapshot.completeness import FULL_DUMP, FULL_DUMP_ADVICE

_NAMED = 3


def origin_facts(snapshot: Snapshot, *later: Snapshot) -> list[str]:
    times = " to ".join(timestamp(each.taken_at) for each in (snapshot, *later) if each.taken_at)
    return [fact for fact in (snapshot.origin.context, times and f"snapshot {times}") if fact]


def reasons(label: str, frame: pd.DataFrame, detail: Detail) -> list[Block]:
    """Why things are as they are: a table in a wide view, else a line for each code."""
    if detail.wide:
        counts = ", ".join(tables.value_counts(frame["Code"]))
        # Taking each code in turn keeps a rare one from being cut off by a common one.
        turns = frame.groupby("Code").cumcount().sort_values(kind="stable").index
        cut = detail.rows is not None and len(frame) > detail.rows
        return table(label, frame.loc[turns] if cut else frame, detail.rows, counts)
    return note(label, tables.reason_lines(frame, detail.rows), detail.rows)


def blocked(blockers: Iterable[Blocker], detail: Detail) -> list[Block]:
    return reasons("Blocked", tables.blockers(blockers, detail.rows), detail)


def packing(price: Packing | None, verb: str) -> list[Block]:
    if price is None or price.after <= price.before:
        return []
    line = (
        f"one node's failure {verb} down up to {price.after} of {price.replicas} pods of"
        f" {price.workload}, on {price.node} (before: {price.before})"
    )
    return note("Packing", [line], warns=True)


def qualified(answer: Iterable[str], *snapshots: Snapshot) -> list[str]:
    """The answer with its warnings, since a dump of some pods makes every node look empty."""
    causes = dict.fromkeys(each.partial.rstrip(".") for each in snapshots if each.partial)
    partial = [f"The snapshot is partial, so it proves nothing: {cause}." for cause in causes]
    doubts = dict.fromkeys(only_if(each.doubt) for each in snapshots if each.doubt)
    return [*partial, *_what_if(snapshots[0].what_if), *answer, *doubts]


def _what_if(what_if: WhatIf | None) -> Iterator[str]:
    if what_if is None:
        return
    text = f"This is the cluster {what_if}, and not the real one."
    if what_if.made_again:
        text += f" Controllers would make {counted(what_if.made_again, 'pod')} again."
    if lost := [each.pod for each in what_if.lost_pods]:
        text += f" Nothing is known to make {listed(lost, _NAMED)} again."
    yield text


def assumed(
    assumptions: Iterable[str], policy: Policy, detail: Detail, *snapshots: Snapshot
) -> list[Block]:
    """The note of assumptions, without the snapshots' doubts, which the page leads with.

    A shortened report leaves out those of the scheduler, which are the same in every report.
    """
    led_with = {each.doubt for each in snapshots}
    lines = [line for line in dict.fromkeys(assumptions) if line not in led_with]
    if detail.rows is not None and not any(each.partial for each in snapshots):
        standing = {x for each in snapshots for x in standing_assumptions(each, policy)} & {*lines}
        lines = [line for line in lines if line not in standing]
        if any(set(each.assumptions) - {each.doubt, FULL_DUMP_ADVICE} for each in snapshots):
            lines.insert(0, f"the dump lacks some objects; {Flag.ALL} says what is assumed of them")
    if FULL_DUMP_ADVICE not in lines:
        return note("Assumed", lines)
    lines.remove(FULL_DUMP_ADVICE)
    lines.append(f"for a full dump, run `rebalance snapshot {Flag.OUT} full.json` or")
    return [Note("Assumed", lines, command=FULL_DUMP)]


def outages(moves: Iterable[Move], most: int | None) -> str:
    """The workloads that have no Ready pod while they move; empty if there are none."""
    return listed(list(dict.fromkeys(move.workload for move in moves if move.outage)), most)
