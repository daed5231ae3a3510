"""Small pieces of wording that every view shares."""

import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime


def printable(text: str) -> str:
    """Spells out what a terminal would obey: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    ) or [first.rstrip()]


def only_if(doubt: str) -> str:
    return f"This holds only if {doubt}."


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def counted(number: int, one: str, many: str = "") -> str:
    """Such as "1 pod waits" and "2 pods wait". The plural is `one` plus s unless given."""
    return f"{number} {one if number == 1 else many or one + 's'}"


def listed(items: Sequence[str], most: int | None) -> str:
    """The first `most` items, and how many more there are."""
    if most is None or len(items) <= most:
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most} more"
