"""Semantic versions in a selector."""

import re
from typing import NamedTuple

from rebalance.placement.devices.cel.functions import (
    BOOL,
    INT,
    STRING,
    TAGGED,
    Function,
    Malformed,
    Tag,
    accepts,
)

VERSION = Tag("version")
_NUMBER = "(0|[1-9][0-9]{0,19})"
_WORDS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_WRITTEN = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_LEADING_ZEROS = re.compile(r"\A0+(?=[0-9])")


class _Version(NamedTuple):
    """These sort as versions do."""

    major: int
    minor: int
    patch: int
    is_release: bool
    words: tuple[tuple[bool, int, str], ...]  # of a pre-release, in which numbers come first


def attribute(text: str) -> bytes:
    return VERSION.wrap(text.partition("+")[0])


def compare(first: bytes, second: bytes) -> int:
    one, two = _version(first), _version(second)
    return (one > two) - (one < two)


def _version(version: bytes) -> _Version:
    return _parse(VERSION.text(version))


def _parse(text: str) -> _Version:
    if found := _WRITTEN.fullmatch(text):
        words = found[4].split(".") if found[4] else []
        numbers = [*found.groups()[:3], *filter(str.isdigit, words)]
        if all(re.fullmatch(_NUMBER, each) and int(each) < 2**64 for each in numbers):
            order = tuple((False, int(w), "") if w.isdigit() else (True, 0, w) for w in words)
            return _Version(int(found[1]), int(found[2]), int(found[3]), not words, order)
    raise Malformed(f"{text!r:.40} is not a version")


def _normalized(text: str) -> str:
    """The text without a v or leading zeros, and with a zero for each part that is missing."""
    parts = [_LEADING_ZEROS.sub("", each) for each in text.removeprefix("v").split(".", 2)]
    if len(parts) < 3 and not parts[-1].isdigit():
        raise Malformed(f"{text!r:.40} is not a version")
    # Go also supplies a zero before a part that starts with no digit, as in 1.2.-rc.
    parts = [f"0{each}" if each[1:] and not each[0].isdigit() else each for each in parts]
    return ".".join([*parts, "0", "0"][:3])


def _semver(text: str, normalize: bool = False) -> bytes:
    text = _normalized(text) if normalize else text
    _parse(text)
    return attribute(text)


FUNCTIONS = (
    Function("semver", (STRING,), TAGGED, _semver),
    Function("semver", (STRING, BOOL), TAGGED, _semver),
    Function("isSemver", (STRING,), BOOL, accepts(_semver)),
    Function("isSemver", (STRING, BOOL), BOOL, accepts(_semver)),
    Function(".major", (TAGGED,), INT, lambda each: _version(each).major),
    Function(".minor", (TAGGED,), INT, lambda each: _version(each).minor),
    Function(".patch", (TAGGED,), INT, lambda each: _version(each).patch),
)
