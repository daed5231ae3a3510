"""When a run may work: its maintenance windows and its deadline."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.values.durations import format_duration
from rebalance.plan.plan import Move
from rebalance.plan.timing import settle_seconds, total_seconds
from rebalance.policy.schema import Guards, Window
from rebalance.simulation.simulation import Simulation

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def closing_time(windows: Sequence[Window], now: float) -> float | None:
    """When the open window ends, None if none is open. Windows that touch count as one."""
    if not windows:
        return math.inf
    end = now
    for opens, closes in sorted(span for window in windows for span in _spans(window, now)):
        if opens <= end < closes:
            end = closes
    return end if end > now else None


def expected_seconds(
    simulation: Simulation, planned: Iterable[Move], parallelism: int, longest: float
) -> float:
    """How long the moves may take now. None counts as quicker than the run's `longest` so far."""
    guards, moves = simulation.policy.guards, []
    for move in planned:
        if victim := simulation.pod(move.pod):
            settling = settle_seconds(guards, move.min_ready_seconds)
            seconds = simulation.move_seconds(victim, move.strategy)
            moves.append(replace(move, expected_seconds=max(seconds, round(longest) + settling)))
    return total_seconds(guards, moves, parallelism)


def lateness(
    guards: Guards, started: float, now: float, subject: str, needed: float
) -> Blocker | None:
    """Why a fix that is expected to take `needed` seconds may not begin now."""
    closes = closing_time(guards.windows, now)
    if closes is None:
        return blocker(Code.OUTSIDE_WINDOW, subject, "no maintenance window is open")
    deadline = math.inf if guards.deadline is None else started + guards.deadline
    left = min(closes, deadline) - now
    if needed <= left:
        return None
    limit = "the deadline" if deadline < closes else "the window's end"
    takes, remains = format_duration(math.ceil(needed)), format_duration(max(0, math.floor(left)))
    return blocker(Code.OUT_OF_TIME, subject, f"it may take {takes}, with {remains} to {limit}")


def _spans(window: Window, now: float) -> Iterator[tuple[float, float]]:
    """Each opening and closing by the zone's clock, from yesterday's to a week ahead."""
    zone = ZoneInfo(window.time_zone)
    today = datetime.fromtimestamp(now, zone).date()
    start, end = _since_midnight(window.start), _since_midnight(window.end)
    end += timedelta(days=end <= start)
    for day in (today + timedelta(days=ahead) for ahead in range(-1, 8)):
        if not window.days or _DAYS[day.weekday()] in window.days:
            midnight = datetime.combine(day, time(), zone)
            yield (midnight + start).timestamp(), (midnight + end).timestamp()


def _since_midnight(text: str) -> timedelta:
    hours, minutes = map(int, text.split(":"))
    return timedelta(hours=hours, minutes=minutes)
