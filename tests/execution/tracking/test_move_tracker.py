"""Which move a watched change belongs to."""

import pytest
from msgspec.structs import replace

from rebalance.execution.tracking.move_state import Phase
from tests.execution.clusters import skewed
from tests.execution.offline import MIDNIGHT, World


@pytest.fixture
def world():
    return World(skewed("web", "cart"))


def test_a_moves_times_are_read_from_the_clock(world):
    world.clock.sleep(10)
    state = world.begin()
    world.clock.sleep(2)
    world.land(state, ready=False)
    world.clock.sleep(5)
    world.set_pod("new", ready=True)
    (record,) = world.cache.tracker.records()
    assert (record.at, record.seconds_to_schedule, record.seconds_to_ready) == (MIDNIGHT + 10, 2, 7)


def test_only_a_pod_that_its_controller_makes_after_the_eviction_replaces_the_victim(world):
    victim = world.state_of(world.plan.moves[0]).victim
    stranger = next(pod for pod in world.cache.at_start.pods if pod.owner != victim.owner)
    world.add_pod("earlier", victim)
    world.begin()
    world.set_pod("earlier", node="b")
    world.add_pod("stranger", stranger)
    assert world.cache.tracker.replacements == {}
    world.add_pod("later", victim)
    assert world.cache.tracker.replacements == {"later": victim.uid}


def test_a_bound_pod_stands_in_for_a_replacement_that_waits(world):
    victim = world.begin().victim
    for name, node in {"waiting": "", "also-waiting": "", "bound": "b", "also-bound": "c"}.items():
        world.add_pod(name, victim, node=node)
    assert world.cache.tracker[victim.uid].replacement.name == "bound"


def test_a_replacement_settles_once_and_is_watched_even_after_its_move_is_retired(world):
    tracker, state = world.cache.tracker, world.begin(settle_seconds=30)
    world.land(state)
    began = world.clock.monotonic()
    assert [tracker.settle(began + age) for age in (29, 30, 31)] == [False, True, False]
    tracker.retire(state.victim.uid)
    world.set_pod("new", restarts=1)
    assert tracker[state.victim.uid].fault.code == "restarted"


@pytest.mark.parametrize(
    ("change", "wants_fewer"),
    [
        ({"replicas": 2}, True),
        ({"replicas": 4}, False),
        ({"terminating": True}, True),
        ({"uid": "a namesake"}, True),
        (None, True),
    ],
)
def test_no_replacement_is_awaited_of_a_controller_that_wants_fewer(world, change, wants_fewer):
    tracker, state = world.cache.tracker, world.begin()
    tracker.see_controller(state.controller, change and replace(state.controller, **change))
    assert tracker[state.victim.uid].unreplaced == wants_fewer


def test_a_move_is_in_flight_until_its_victims_devices_are_free(world):
    tracker, state = world.cache.tracker, world.begin(claims=frozenset({"shop/gpu"}))
    world.land(state)
    tracker.see_deallocation("shop/another")
    before = tracker.transitions
    assert [each.phase for each in tracker.in_flight] == [Phase.TERMINATING]
    tracker.see_deallocation("shop/gpu")
    assert (tracker.in_flight, tracker.transitions) == ([], before + 1)


def test_a_victim_on_a_dead_node_is_given_up_only_once_it_is_terminating(world):
    tracker, victim = world.cache.tracker, world.begin().victim
    tracker.give_up_victims_on("a")
    assert not tracker[victim.uid].victim_gone
    world.set_pod(victim.name, terminating=True)
    tracker.give_up_victims_on("b")
    assert not tracker[victim.uid].victim_gone
    tracker.give_up_victims_on("a")
    assert tracker[victim.uid].victim_gone


def test_a_refused_attempt_is_reported_and_does_not_count_as_having_acted(world):
    tracker, state = world.cache.tracker, world.begin(answer="throttled")
    tracker.discard(state.victim.uid)
    assert ([each.result for each in tracker.records()], tracker.has_acted) == (
        ["throttled"],
        False,
    )
