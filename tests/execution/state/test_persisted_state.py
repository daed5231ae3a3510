import msgspec
import pytest

from rebalance.execution.state.persisted_state import DAY, LearnedScheduler, PersistedState, Spent
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import WorkloadId
from rebalance.plan.request import DrainRequest
from rebalance.policy.schema import Budgets, Guards, Policy

WEB = WorkloadId("shop/web", "Deployment", "1")
HOUR = 3600


def test_each_further_miss_doubles_the_cooldown_up_to_a_week():
    persisted, lengths = PersistedState(), []
    for run in range(10):
        persisted = persisted.with_miss(WEB, str(run), 0, HOUR)
        lengths.append(persisted.cooling(Guards(), 0)[WEB] / HOUR)
    assert lengths == [1, 2, 4, 8, 16, 32, 64, 128, 168, 168]


def test_a_miss_is_forgiven_a_week_after_its_cooldown():
    later = HOUR + 7 * DAY
    persisted = PersistedState().with_miss(WEB, "1", 0, HOUR)
    assert persisted.cooling(Guards(), HOUR) == {}
    assert persisted.with_miss(WEB, "2", later, HOUR).cooling(Guards(), 0)[WEB] == later + HOUR


def test_an_update_that_is_repeated_after_a_lost_reply_changes_nothing():
    def update(persisted):
        spent = Spent(run="1", at=5, evictions=3)
        return persisted.with_miss(WEB, "1", 5, HOUR).with_spent(spent)

    assert update(update(PersistedState())) == update(PersistedState())


def test_the_memory_stays_small_and_never_undercounts_the_day():
    persisted = PersistedState()
    for minute in range(2000):
        now, run = minute * 60, f"20260101-000000-{minute:06}"
        persisted = persisted.with_spent(Spent(run=run, at=now, evictions=1))
        persisted = persisted.with_miss(
            WorkloadId(f"{'n' * 63}/{minute:0253}", "StatefulSet", f"{minute:036}"), run, now, HOUR
        )
        assert persisted.spent_in_a_day(now) >= min(minute + 1, 24 * 60)
    assert len(msgspec.json.encode(persisted)) < 150_000
    assert persisted.spent_in_a_day(now + DAY) == 0


def test_a_lower_cooldown_in_the_policy_ends_a_stored_one_sooner():
    persisted = PersistedState().with_miss(WEB, "1", 0, HOUR)
    assert persisted.cooling(Guards(cooldown=60), 0) == {WEB: 60}
    assert persisted.cooling(Guards(cooldown=0), 0) == {}


def test_a_drain_heeds_no_cooldown():
    persisted = PersistedState().with_miss(WEB, "1", 0, HOUR)
    assert persisted.cooling(Guards(), 0, DrainRequest(("a",))) == {}


def test_namesakes_cool_down_apart_and_a_stored_name_covers_both():
    stored = '{"cooldowns": {"shop/api": {"until": 50, "misses": 1, "run": "0"}}}'
    namesake = WorkloadId("shop/web", "StatefulSet", "2")
    persisted = msgspec.json.decode(stored, type=PersistedState).with_miss(WEB, "1", 0, HOUR)
    assert persisted.with_miss(namesake, "2", 0, HOUR).cooling(Guards(), 0) == {
        WorkloadId("shop/api"): 50,
        WEB: HOUR,
        namesake: HOUR,
    }


@pytest.mark.parametrize(
    ("spent_ago", "per_day", "total"),
    [(HOUR, None, 20), (HOUR, 30, 20), (HOUR, 10, 2), (HOUR, 5, 0), (DAY + 1, 10, 10)],
)
def test_a_plan_gets_no_more_than_is_left_of_the_day(spent_ago, per_day, total):
    persisted = PersistedState().with_spent(Spent(run="1", at=2 * DAY - spent_ago, evictions=8))
    policy = Policy(budgets=Budgets(total=20, per_day=per_day))
    assert persisted.policy_for(Snapshot(taken_at=2 * DAY), policy).budgets.total == total


@pytest.mark.parametrize(
    ("days", "named", "candidates"),
    [(6, (), ("most-allocated",)), (8, (), ()), (6, ("default",), ("default",))],
)
def test_a_learned_scheduler_lasts_a_week_and_yields_to_the_policy(days, named, candidates):
    learned = LearnedScheduler(candidates=("most-allocated", "of-a-later-release"), at=0)
    policy = PersistedState(scheduler=learned).with_what_is_learned(
        Policy(scheduler_candidates=named), Snapshot(taken_at=days * DAY)
    )
    assert policy.scheduler_candidates == candidates
