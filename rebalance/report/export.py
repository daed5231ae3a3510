"""The main table of a result as CSV: a plan's moves, a diff's replacements, a status's pools."""

from collections.abc import Sequence

import msgspec
import pandas as pd

from rebalance.plan.plan import Move, Record
from rebalance.report.capacity_rows import CapacityRow, capacity_rows
from rebalance.report.text import printable
from rebalance.results.pairing import Replacement
from rebalance.results.pools import Pool
from rebalance.results.result import Result
from rebalance.results.stamps import Stamped, stamp_of

_FORMULA_STARTS = ("=", "+", "-", "@")
# Scripts read these columns by position, so they keep their places and any other comes after.
_FIRST_COLUMNS: dict[type[Record], str] = {
    Move: """
        pod source target goal fix uid strategy expectedSeconds landingSet fences sampled workload
        requests readyReplicas replicas outage pdb disruptionsAllowed clusterQueue sourceModel
        otherModels""",
    Replacement: """
        victim workload source ours pod node ready predicted missed secondsToSchedule
        secondsToReady""",
    Pool: """
        resource model nodes total used free unavailable stranded fragmentationRate largestJob slots
        strandedHourlyCost""",
}


def as_csv(result: Result) -> str:
    last = result.after or result.before
    origin = _fields(Stamped(**stamp_of(last))) | {"partial": result.before.partial or last.partial}
    if last.what_if:  # so that its rows do not pass for the real cluster's
        origin["whatIf"] = str(last.what_if)
    kind, records = _table(result)
    rows = [_fields(record) | origin for record in records]
    if origin["partial"] and not rows:
        rows = [origin]  # a heading alone would say that there is nothing to do
    first = [*_FIRST_COLUMNS.get(kind, "").split(), *origin]
    columns = first + [name for name in kind.__struct_encode_fields__ if name not in first]
    cells = [[_cell(row.get(column)) for column in columns] for row in rows]
    return pd.DataFrame(cells, columns=columns).to_csv(index=False, lineterminator="\n")


def _table(result: Result) -> tuple[type[Record], Sequence[Record]]:
    if result.diff:
        return Replacement, result.diff.replacements
    if result.capacity:
        return CapacityRow, list(capacity_rows(result.capacity))
    return (Move, result.plan.moves) if result.plan else (Pool, result.pools)


def _fields(record: Record) -> dict[str, object]:
    """The record's values, under the names that they have in JSON."""
    return dict(zip(record.__struct_encode_fields__, msgspec.structs.astuple(record), strict=True))


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple) and all(isinstance(each, str) for each in value):
        value = " ".join(value)
    if not isinstance(value, str):
        return printable(msgspec.json.encode(value).decode())
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
