"""The main table of a result as CSV: a plan's moves, a diff's replacements, a status's pools."""

import msgspec

from rebalance.plan.plan import Move
from rebalance.report import tables
from rebalance.report.text import printable
from rebalance.results.pairing import Replacement
from rebalance.results.pools import Pool
from rebalance.results.result import Result

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(result: Result) -> str:
    if result.diff:
        frame = tables.records(Replacement, result.diff.replacements)
    elif result.plan:
        frame = tables.records(Move, result.plan.moves)
    else:
        frame = tables.records(Pool, result.pools)
    return frame.map(_cell).to_csv(index=False, lineterminator="\n")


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
