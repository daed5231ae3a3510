import msgspec

from rebalance.execution.persisted_state import DAY, PersistedState, Spent

HOUR = 3600


def test_each_further_miss_doubles_the_cooldown_up_to_a_week():
    persisted, lengths = PersistedState(), []
    for run in range(10):
        persisted = persisted.with_miss("shop/web", str(run), 0, HOUR)
        lengths.append(persisted.cooling(0)["shop/web"] / HOUR)
    assert lengths == [1, 2, 4, 8, 16, 32, 64, 128, 168, 168]


def test_a_miss_is_forgiven_a_week_after_its_cooldown():
    later = HOUR + 7 * DAY
    persisted = PersistedState().with_miss("shop/web", "1", 0, HOUR)
    assert persisted.cooling(HOUR) == {}
    assert persisted.with_miss("shop/web", "2", later, HOUR).cooling(0)["shop/web"] == later + HOUR


def test_an_update_that_is_repeated_after_a_lost_reply_changes_nothing():
    def update(persisted):
        spent = Spent(run="1", at=5, evictions=3)
        return persisted.with_miss("shop/web", "1", 5, HOUR).with_spent(spent)

    assert update(update(PersistedState())) == update(PersistedState())


def test_the_memory_stays_small_and_never_undercounts_the_day():
    persisted = PersistedState()
    for minute in range(2000):
        now, run = minute * 60, f"20260101-000000-{minute:06}"
        persisted = persisted.with_spent(Spent(run=run, at=now, evictions=1))
        persisted = persisted.with_miss(f"{'n' * 63}/{minute:0253}", run, now, HOUR)
        assert persisted.spent_in_a_day(now) >= min(minute + 1, 24 * 60)
    assert len(msgspec.json.encode(persisted)) < 100_000
    assert persisted.spent_in_a_day(now + DAY) == 0
