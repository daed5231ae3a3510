"""How counts, lists and times are put in any message."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def timestamp(seconds: float) -> str:
    """The time as RFC 3339 text, in UTC."""
    return datetime.fromtimestamp(min(seconds, _LAST_TIME), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def counted(number: int, one: str, many: str = "") -> str:
    """A count with its noun, such as "1 pod waits". The plural is `many`, or `one` plus s."""
    return f"{number} {one if number == 1 else many or one + 's'}"


def listed(items: Sequence[str], most: int | None) -> str:
    """The first `most` items, and how many more there are."""
    if most is None or len(items) <= most:
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most} more"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def only_if(doubt: str) -> str:
    return f"This is true only if {doubt}."


def gpu_time(gpu_seconds: float) -> str:
    """Work as text, such as "6 GPU-minutes" or "288 GPU-hours"."""
    hours = gpu_seconds / 3600
    if hours < 2:
        return counted(math.ceil(gpu_seconds / 60), "GPU-minute")
    return f"{hours:,.{int(hours < 10)}f} GPU-hours"
