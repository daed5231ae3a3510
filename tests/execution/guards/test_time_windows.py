import math
from datetime import datetime

import pytest

from rebalance.execution.guards.time_windows import closing_time
from rebalance.policy.schema import Window

NIGHTS = Window(start="22:00", end="06:00", days=("Fri", "Sat"), time_zone="Europe/Berlin")


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("now", "closes"),
    [
        ("2026-01-09T21:59+01:00", None),
        ("2026-01-09T22:00+01:00", "2026-01-10T06:00+01:00"),
        ("2026-01-10T06:00+01:00", None),
        ("2026-01-11T05:00+01:00", "2026-01-11T06:00+01:00"),  # Saturday's, on Sunday morning
        ("2026-01-11T23:00+01:00", None),
        ("2026-03-28T23:00+01:00", "2026-03-29T06:00+02:00"),  # the clocks go forward
        ("2026-10-24T23:00+02:00", "2026-10-25T06:00+01:00"),  # and back
    ],
)
def test_a_window_follows_the_local_clock_from_the_day_that_it_opens(now, closes):
    assert closing_time([NIGHTS], at(now)) == (closes and at(closes))


def test_windows_that_touch_count_as_one():
    weekend = Window(start="00:00", end="00:00", days=("Sat", "Sun"))
    friday = Window(start="20:00", end="24:00", days=("Fri",))
    assert closing_time([weekend, friday], at("2026-01-09T21:00Z")) == at("2026-01-12T00:00Z")


def test_without_windows_it_is_always_open():
    assert closing_time([], 0) == math.inf
