"""The tables that more than one report has, and those that are exported."""

from collections.abc import Iterable, Sequence

import pandas as pd

from rebalance.goals.pending import Pending
from rebalance.model.blockers import Blocker
from rebalance.model.values.wording import listed
from rebalance.plan.plan import Measure, Move
from rebalance.results.diff import Change
from rebalance.results.pools import Pool


def label(goal: str, text: str, value: int, waiting: int) -> str:
    """A figure's label. Of the `waiting` pods, `pending` counts only those that lack room alone."""
    return "Waiting for room alone" if goal == Pending.name and value < waiting else text


def measures(figures: Iterable[Measure | Change], first: str) -> pd.DataFrame:
    rows = [(each.label, each.before, each.after) for each in figures if each.before or each.after]
    return pd.DataFrame(rows, columns=["", first, "after"])


def routes(moves: Iterable[Move]) -> pd.DataFrame:
    return pd.DataFrame({"Pod": each.pod, "From": each.source, "To": each.target} for each in moves)


def pool_name(resource: str, model: str) -> str:
    return f"{resource} {model}".rstrip()


def pool_changes(before: Sequence[Pool], after: Sequence[Pool]) -> pd.DataFrame:
    """The pools of whole GPUs in both, where something changed or has a price."""

    def figures(pool: Pool) -> dict[str, object]:
        counts = {"Free": pool.free, "Stranded": pool.stranded, "Lost": pool.lost}
        return counts | {"Largest job": pool.largest_job, "Cost/h": cost(pool)}

    later = {(pool.resource, pool.model): figures(pool) for pool in after}
    rows = []
    for pool in (each for each in before if not each.sharing):
        old, new = figures(pool), later.get((pool.resource, pool.model))
        if new and (old != new or pool.stranded_hourly_cost):
            changes = {
                k: "-" if old[k] == new[k] in (0, "-") else f"{old[k]} -> {new[k]}" for k in old
            }
            rows.append({"Pool": pool_name(pool.resource, pool.model)} | changes)
    return without_empty_columns(pd.DataFrame(rows))


def cost(pool: Pool) -> str:
    return "-" if pool.stranded_hourly_cost is None else f"{pool.stranded_hourly_cost:.2f}"


def without_empty_columns(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.drop(columns=frame.columns[(frame.to_numpy(object) == "-").all(axis=0)])


def value_counts(names: Iterable[str]) -> list[str]:
    """How often each name occurs, such as "team-5: 4", the commonest first."""
    counts = pd.Series([name for name in names if name], dtype=object).value_counts()
    ordered = counts.sort_index().sort_values(ascending=False, kind="stable")
    return [f"{name}: {count}" for name, count in ordered.items()]


def namespaces(keys: Iterable[str]) -> list[str]:
    return value_counts(key.partition("/")[0] for key in keys)


def blockers(found: Iterable[Blocker], most: int | None = None) -> pd.DataFrame:
    """Blockers with one cause share a row, which leaves out the problem of each."""
    alike: dict[tuple[str, str, str], list[Blocker]] = {}
    for each in found:
        alike.setdefault((each.code, each.reason, each.remedy), []).append(each)
    return reasons(
        (code, each[0].subject, each[0].message, remedy)
        if len(each) == 1
        else (code, listed([one.subject for one in each], most), cause, remedy)
        for (code, cause, remedy), each in alike.items()
    )


def reasons(rows: Iterable[tuple[str, str, str, str]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=["Code", "Subject", "Why", "Remedy"], dtype=object)


def reason_lines(frame: pd.DataFrame, most: int | None) -> list[str]:
    """A line for each row if they are few; else a count for each code, with one example."""
    frame = frame.assign(count=1)
    if most is not None and len(frame) > most:
        frame["count"] = frame.groupby("Code")["count"].transform("sum")
        frame = frame.drop_duplicates("Code").sort_values("count", ascending=False, kind="stable")
    return [
        f"{subject} ({code}{f', like {count - 1} more' if count > 1 else ''}): {why.rstrip('.')}"
        + (f"; {remedy}" if remedy else "")
        for code, subject, why, remedy, count in frame.to_numpy(object)
    ]
