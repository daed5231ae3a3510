"""A report before it is laid out. Every string in it is plain text, which each view escapes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import pandas as pd

Tone = Literal["good", "neutral", "bad"]
_REMEDIES = ("Why", "Remedy")  # the columns that may name a command


class Detail(NamedTuple):
    """How much a view shows."""

    rows: int | None  # of any one table or list; None is all
    wide: bool

    @property
    def is_full(self) -> bool:
        """Whether there is space for the figures that the first lines sum up."""
        return self.wide or self.rows is None

    @property
    def long_rows(self) -> int | None:
        """The limit for a table that is the point of its page."""
        return self.rows and 2 * self.rows


@dataclass(frozen=True, eq=False)
class Table:
    label: str  # such as "Fix 1"
    frame: pd.DataFrame
    title: str = ""
    left_out: int = 0
    is_fix: bool = False

    @property
    def headings(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def rows(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in self.frame.to_numpy(object)]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether to align it to the right."""
        return [
            all(str(cell).strip("-%").replace(".", "").isdigit() or cell == "-" for cell in column)
            for column in self.frame.to_numpy(object).T
        ]


class Note(NamedTuple):
    label: str  # a word or two, such as "Blocked"
    lines: Sequence[str]
    left_out: int = 0
    warns: bool = False
    command: str = ""  # to print below the lines so that it can be pasted


Block = Table | Note


@dataclass(frozen=True)
class Page:
    badge: str  # such as "Dry run"
    facts: Sequence[str]
    answer: Sequence[str]  # what happens or is the case, and then what it costs
    tone: Tone
    blocks: Sequence[Block]
    next_command: str = ""
    is_past: bool = False  # it tells what has happened, and not what is or would be

    def with_commands(self, completed: Callable[[str], str]) -> "Page":
        """`completed` adds the cluster's flags to each command that a text names in backticks."""

        def complete(block: Block) -> Block:
            if isinstance(block, Note):
                command = block.command and completed(f"`{block.command}`")[1:-1]
                return block._replace(lines=list(map(completed, block.lines)), command=command)
            remedies = {
                name: block.frame[name].map(completed) for name in _REMEDIES if name in block.frame
            }
            return replace(block, frame=block.frame.assign(**remedies))

        answer, blocks = list(map(completed, self.answer)), list(map(complete, self.blocks))
        return replace(self, answer=answer, blocks=blocks)


def table(
    label: str, frame: pd.DataFrame, most: int | None, title: str = "", *, is_fix: bool = False
) -> list[Block]:
    """The table as a block, or no block if it has no rows."""
    shown = frame.iloc[:most]
    return [Table(label, shown, title, len(frame) - len(shown), is_fix)] if len(frame) else []


def note(
    label: str, lines: Iterable[str], most: int | None = None, *, warns: bool = False
) -> list[Block]:
    """The note as a block, or no block if it has no lines."""
    every = list(lines)
    return [Note(label, every[:most], len(every[most:]) if most else 0, warns)] if every else []
