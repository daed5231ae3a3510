"""The parts that the reports of a plan, a status and a diff have in common."""

import pandas as pd

from rebalance.model.snapshot import Snapshot
from rebalance.proof.replicas import Packing
from rebalance.report import tables
from rebalance.report.page import Block, Detail, note, table
from rebalance.report.text import timestamp


def origin_facts(snapshot: Snapshot, *later: Snapshot) -> list[str]:
    times = " to ".join(timestamp(each.taken_at) for each in (snapshot, *later) if each.taken_at)
    return [fact for fact in (snapshot.origin.context, times and f"snapshot {times}") if fact]


def reasons(label: str, frame: pd.DataFrame, detail: Detail) -> list[Block]:
    """Why things are as they are: a table where there is room, else a line for each code."""
    if detail.wide:
        counts = ", ".join(tables.tally(frame["Code"]))
        # Taking each code in turn keeps a rare one from being cut off by a common one.
        turns = frame.groupby("Code").cumcount().sort_values(kind="stable").index
        cut = detail.rows is not None and len(frame) > detail.rows
        return table(label, frame.loc[turns] if cut else frame, detail.rows, counts)
    return note(label, tables.reason_lines(frame, detail.rows), detail.rows)


def packing(price: Packing | None, verb: str) -> list[Block]:
    if price is None:
        return []
    line = (
        f"one node's failure {verb} down up to {price.after} of {price.replicas} pods of"
        f" {price.workload}, on {price.node} (before: {price.before})"
    )
    return note("Packing", [line], warns=price.after > price.before)


def partial(*snapshots: Snapshot) -> list[str]:
    """A warning to lead with, since a dump of some pods makes every node look empty."""
    causes = dict.fromkeys(each.partial.rstrip(".") for each in snapshots if each.partial)
    return [f"The snapshot is partial, so it proves nothing: {cause}." for cause in causes]
