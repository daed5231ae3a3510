"""YAML as plain values, with line numbers, no duplicate keys, and limits on depth and aliases.

Only true, false, null and plain decimal numbers are anything but text. So the namespace `no`, the
time 22:00 and the hash 5e78964 stay what they were typed as.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import yaml

Place: TypeAlias = tuple[str | int, ...]

MOST_DEPTH = 100
MOST_ALIASED = 128 * 1024**2  # bytes repeated through aliases, in one file
_BYTES_A_VALUE = 64  # what a value counts towards that, besides its text
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(?:[0-9]{1,19}\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_WORDS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGS = {None, "!"} | {
    _STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq")
}


class Document(NamedTuple):
    value: Any
    line: int
    lines: dict[Place, int]  # the line of each key and item, if asked for

    def below(self, place: Place) -> dict[Place, int]:
        """The `lines` of the value at this place, as if it were a document of its own."""
        return {at[len(place) :]: n for at, n in self.lines.items() if at[: len(place)] == place}


def parse_yaml(
    text: str, *, with_lines: bool = False, later_keys_win: bool = False
) -> Iterator[Document]:
    """The documents that are not empty. Raises ValueError, whose message starts with the line."""
    try:
        yield from _Parser(text, with_lines, later_keys_win).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = f"{error.problem}{_hint(text, line)}"
        raise ValueError(f"line {line + 1}: not valid YAML: {cause}") from error
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise ValueError(f"line {line + 1}: not text: {error.reason}") from error


def _hint(text: str, line: int) -> str:
    written = "".join(text.split("\n", line + 1)[line : line + 1])
    if "\t" in written[: len(written) - len(written.lstrip())]:
        return "; indent with spaces, not tabs"
    if written.startswith("```"):
        return "; remove the Markdown fence"
    if (at := text.find("\N{NO-BREAK SPACE}")) >= 0:
        return f"; line {len(text[: at + 1].splitlines())} has a no-break space"
    if "{{" in written:
        return "; is this a template that was never rendered?"
    return "" if written.strip() else "; is the file cut off?"


def _fault(event: Any, cause: str) -> ValueError:
    return ValueError(f"line {event.start_mark.line + 1}: {cause}")


class _Parser:
    """Builds values from events, since libyaml's own composer has no limit on depth."""

    def __init__(self, text: str, with_lines: bool, later_keys_win: bool) -> None:
        self._later_keys_win = later_keys_win
        self._next = _LOADER(text).get_event
        self._with_lines = with_lines
        self._lines: dict[Place, int] = {}
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size and depth
        self._count = self._aliased = self._deepest = 0

    def documents(self) -> Iterator[Document]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                self._lines, self._anchors = {}, {}
                value = self._value(event, ())
                if value is not None:
                    yield Document(value, event.start_mark.line + 1, self._lines)  # type: ignore[union-attr]

    def _value(self, event: Any, place: Place) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, place)
        if event.tag not in _TAGS:
            raise _fault(
                event, f"the tag {event.tag} is not allowed; quote text that starts with !"
            )
        before = self._count
        self._count += _BYTES_A_VALUE
        if kind is yaml.ScalarEvent:
            self._count += len(event.value)
            value = _scalar(event)
        else:
            self._reach(event, len(place) + 1)
            value = self._mapping(place) if kind is yaml.MappingStartEvent else self._list(place)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before, self._deepest - len(place)
        return value

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MOST_DEPTH:
            raise _fault(event, f"it nests deeper than the limit of {MOST_DEPTH} levels")

    def _alias(self, event: Any, place: Place) -> Any:
        if event.anchor not in self._anchors:
            raise _fault(event, f"the alias *{event.anchor} has no finished anchor before it")
        value, size, depth = self._anchors[event.anchor]
        self._reach(event, len(place) + depth)
        self._count += size
        self._aliased += size
        if self._aliased > MOST_ALIASED:
            limit = f"{MOST_ALIASED // 1024**2} MiB"
            raise _fault(event, f"its aliases repeat more than the limit of {limit}")
        return value

    def _list(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, self._enter(place, len(items), event)))
        return items

    def _mapping(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _fault(
                    event, "a key must be text; is this a template that was never rendered?"
                )
            key = event.value
            self._count += len(key)
            if key in own and not self._later_keys_win:
                raise _fault(event, f"the key {key!r} is given twice")
            value = self._value(self._next(), self._enter(place, key, event))
            if key != "<<" or event.style:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _fault(event, "<< merges only mappings")
                merged = source | merged
        return merged | own if merged else own

    def _enter(self, place: Place, step: str | int, event: Any) -> Place:
        place = (*place, step)
        if self._with_lines:
            self._lines[place] = event.start_mark.line + 1
        return place


def _scalar(event: Any) -> Any:
    text = event.value
    if event.tag == _STANDARD_TAG + "str" or (event.style and event.tag in (None, "!")):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789":
        if _INTEGER.fullmatch(text):
            return int(text)
        if _FLOAT.fullmatch(text):
            return float(text)
    return text
