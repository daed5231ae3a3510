"""A page as lines for a terminal. Names are kept whole where they can be, so they can be copied."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from click import style
from rich.cells import cell_len

from rebalance.cli.flags import Flag
from rebalance.report.page import Note, Page, Table
from rebalance.report.text import printable, wrapped

_COLOURS = {"good": "green", "neutral": "cyan", "bad": "red"}
_LABEL_WIDTH = 11
_GAP = "  "
_PIECE = re.compile(r"(?:'[^']*'|\"[^\"]*\"|[^ ,/])*[ ,/]?")


def render(page: Page, width: int) -> str:
    lines = _heading(page.badge.upper(), _GAP.join(page.facts), width, _COLOURS[page.tone])
    lines += [style(line, bold=True) for each in page.answer for line in wrapped(each, width)]
    after_note = False
    for block in page.blocks:
        is_note = isinstance(block, Note)
        lines += [] if is_note and after_note else [""]
        lines += _note(block, width) if isinstance(block, Note) else _table(block, width)
        after_note = is_note
    if page.next_command:
        lines += _highlighted(_pasteable(f"Next: {page.next_command}", width), "Next:")
    return "\n".join(lines) + "\n"


def _pasteable(command: str, width: int) -> list[str]:
    """A shell joins lines that end in a backslash, even within a word, but not within '...'."""
    if len(command) <= width:
        return [printable(command)]
    lines = [""]
    for piece in _PIECE.findall(printable(command)):
        if lines[-1] and len(lines[-1] + piece) >= width:
            lines[-1] += "\\"
            lines.append("")
        lines[-1] += piece
    return lines


def _heading(label: str, text: str, width: int, colour: str | None = None) -> list[str]:
    return _highlighted(wrapped(text, width, label + _GAP, " " * len(label + _GAP)), label, colour)


def _highlighted(lines: list[str], label: str, colour: str | None = None) -> list[str]:
    return [style(label, fg=colour, bold=True) + lines[0].removeprefix(label), *lines[1:]]


def _left_out(count: int) -> list[str]:
    return [f"and {count} more; {Flag.ALL} lists them"] if count else []


def _note(note: Note, width: int) -> list[str]:
    label = note.label.upper()
    lines: list[str] = []
    for text in [*note.lines, *_left_out(note.left_out)]:
        first = ("" if lines else f"{label} ").ljust(_LABEL_WIDTH)
        # With several entries, a deeper indent shows where each begins.
        lines += wrapped(text, width, first, " " * (_LABEL_WIDTH + 2 * (len(note.lines) > 1)))
    lines += _pasteable(note.command, width) if note.command else []
    return _highlighted(lines, label, "yellow" if note.warns else None)


def _table(table: Table, width: int) -> list[str]:
    if not table.label:
        return list(_grid(table, table.headings, "", width))
    headings = [heading.upper() for heading in table.headings]
    if table.label == f"{table.headings[0]}s":  # then the first heading says what the rows are
        return [*_grid(table, headings, "", width), *_left_out(table.left_out)]
    title = _heading(table.label.upper(), table.title, width)
    grid = _grid(table, headings, _GAP, width)
    return [*title, *grid, *(_GAP + line for line in _left_out(table.left_out))]


def _grid(table: Table, headings: Sequence[str], indent: str, width: int) -> Iterator[str]:
    """The columns that do not fit go on a line of their own under each row."""
    rows = [[printable(cell) for cell in row] for row in table.rows]
    widths = [max(map(cell_len, column)) for column in zip(headings, *rows, strict=True)]
    ends = accumulate(each + len(_GAP) for each in widths)
    fitting = sum(len(indent) + end - len(_GAP) <= width for end in ends)
    numeric = table.numeric

    def aligned(cells: Sequence[str]) -> str:
        pads = (" " * (widths[n] - cell_len(cells[n])) for n in range(fitting))
        padded = (pad + cells[n] if numeric[n] else cells[n] + pad for n, pad in enumerate(pads))
        return (indent + _GAP.join(padded)).rstrip()

    if fitting:
        yield style(aligned(headings), dim=True)
    for row in rows:
        yield from [aligned(row)] if fitting else wrapped(row[0], width, indent, indent)
        rest = list(zip(headings, row, strict=True))[max(fitting, 1) :]
        if text := "; ".join(f"{heading.lower()}: {cell}" for heading, cell in rest if cell != "-"):
            yield from wrapped(text, width, indent + _GAP, indent + _GAP)
