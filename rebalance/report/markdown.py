"""A page as GitHub-flavoured Markdown, for a pull request."""

import re
from collections.abc import Iterable, Iterator

from rebalance.cli.flags import Flag
from rebalance.report.page import Note, Page, Table
from rebalance.report.text import printable

# Markup anywhere, the start of a list item, and what a forge would turn into a link.
_ACTIVE = re.compile(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=.)|(?<=\d)[.)](?= )")
_LINK = re.compile(r"@|#(?=\d)|:(?=//)|www(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "&#8203;"


def render(page: Page) -> str:
    parts = [f"## rebalance: {page.badge.lower()}", *(f"**{_text(a)}**" for a in page.answer)]
    parts.append(" · ".join(map(_text, page.facts)))
    for block in page.blocks:
        parts += _note(block) if isinstance(block, Note) else _table(block)
        if isinstance(block, Note) and block.command:
            parts += ["Command:", f"    {printable(block.command)}"]
        if block.left_out:
            parts.append(f"And {block.left_out} more; `{Flag.ALL}` lists them.")
    if page.next_command:
        parts += ["Next:", f"    {printable(page.next_command)}"]
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(text: str) -> str:
    escaped = _ACTIVE.sub(r"\\\g<0>", printable(text).strip())
    return _LINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", escaped)


def _note(note: Note) -> Iterator[str]:
    if len(note.lines) == 1:
        yield f"**{note.label}:** {_text(note.lines[0])}"
    else:
        yield f"**{note.label}:**"
        yield "\n".join(f"- {_text(line)}" for line in note.lines)


def _table(table: Table) -> Iterator[str]:
    if table.label:
        yield f"### {table.label}{table.title and ': '}{_text(table.title)}"
    rule = ("--:" if numeric else "---" for numeric in table.numeric)
    yield "\n".join([_row(table.headings), _row(rule), *(_row(map(_text, r)) for r in table.rows)])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
