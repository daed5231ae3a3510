"""Durations as Go writes them, such as 90s and 1h30m, and also days."""

import re
from fractions import Fraction

_NANOSECONDS = {
    "d": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_PART = re.compile(r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(ns|us|ms|[smhd])")
_DURATION = re.compile(rf"\+?(?:0|(?:{_PART.pattern}){{1,16}})")
_LONGEST = 2**63 - 1  # nanoseconds, as in Go: 292 years


def parse_duration(text: str) -> float:
    """The duration in seconds. Raises ValueError, also if negative, which no setting allows."""
    plain = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]", "u", text.strip())
    if not _DURATION.fullmatch(plain):
        raise ValueError(f"{text!r:.60} is not a duration, such as 90s, 5m, 1h30m or 7d")
    total = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in _PART.findall(plain))
    if total > _LONGEST:
        raise ValueError(f"{text!r:.60} is longer than 292 years")
    return int(total) / 10**9


def format_duration(seconds: float) -> str:
    """Text such as 1h30m. It is exact to the nanosecond, so round first for a person."""
    left = round(Fraction(abs(seconds)) * 10**9)
    text = ""
    for unit, size in _NANOSECONDS.items():
        count, left = divmod(left, size)
        if count:
            text += f"{count}{unit}"
    return f"-{text}" if text and seconds < 0 else text or "0s"
