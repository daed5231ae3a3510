import msgspec

from rebalance.execution.remembered import DAY, Remembered, Spent

HOUR = 3600


def test_each_further_miss_doubles_the_cooldown_up_to_a_week():
    remembered, lengths = Remembered(), []
    for run in range(10):
        remembered = remembered.with_miss("shop/web", str(run), 0, HOUR)
        lengths.append(remembered.cooling(0)["shop/web"] / HOUR)
    assert lengths == [1, 2, 4, 8, 16, 32, 64, 128, 168, 168]


def test_a_miss_is_forgiven_a_week_after_its_cooldown():
    later = HOUR + 7 * DAY
    remembered = Remembered().with_miss("shop/web", "1", 0, HOUR)
    assert remembered.cooling(HOUR) == {}
    assert remembered.with_miss("shop/web", "2", later, HOUR).cooling(0)["shop/web"] == later + HOUR


def test_an_update_that_is_repeated_after_a_lost_reply_changes_nothing():
    def update(remembered):
        spent = Spent(run="1", at=5, evictions=3)
        return remembered.with_miss("shop/web", "1", 5, HOUR).with_spent(spent)

    assert update(update(Remembered())) == update(Remembered())


def test_the_memory_stays_small_and_never_undercounts_the_day():
    remembered = Remembered()
    for minute in range(2000):
        now, run = minute * 60, f"20260101-000000-{minute:06}"
        remembered = remembered.with_spent(Spent(run=run, at=now, evictions=1))
        remembered = remembered.with_miss(f"{'n' * 63}/{minute:0253}", run, now, HOUR)
        assert remembered.spent_in_a_day(now) >= min(minute + 1, 24 * 60)
    assert len(msgspec.json.encode(remembered)) < 100_000
    assert remembered.spent_in_a_day(now + DAY) == 0
