"""Text from the cluster, made safe to print and wrapped."""

import re
import textwrap

_COMMAND = re.compile(r"`(?:rebalance|kubectl) [^`]*`")
_GLUE = "\0"  # no printable text has it


def printable(text: str) -> str:
    """Spells out what a terminal would obey: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    """A command stays on one line, since half of one would lack the flags that name its cluster."""
    lines = textwrap.wrap(
        _COMMAND.sub(lambda found: found[0].replace(" ", _GLUE), printable(text)),
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )
    return [line.replace(_GLUE, " ") for line in lines] or [first.rstrip()]
