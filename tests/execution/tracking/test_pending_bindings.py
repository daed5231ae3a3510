"""The room that a fix has freed, until the pod that it is for runs."""

import pytest
from msgspec.structs import replace

from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Simulated
from tests.execution.clusters import served
from tests.execution.offline import World


@pytest.fixture
def world():
    """Its one fix has been made, and has freed `big` for train-0."""
    world = World(served(protected=False), goals={"pending": {}})
    world.cache.bindings.begin(world.plan.fixes[0], {})
    world.cache.bindings.end(completed=True)
    return world


def test_room_is_kept_clear_until_the_pod_is_bound_and_followed_until_it_runs(world):
    bindings = world.cache.bindings
    assert (bindings.keep_clear(), len(bindings.awaited())) == ({"big"}, 1)
    world.set_pod("train-0", node="big")
    assert (bindings.keep_clear(), len(bindings.starting)) == (set(), 1)
    world.set_pod("train-0", phase="Running")
    assert bindings.starting == {}


def test_the_room_of_a_dropped_fix_is_not_awaited(world):
    bindings, (fix,) = world.cache.bindings, world.plan.fixes
    bindings.cancel(fix)
    bindings.begin(fix, {})
    bindings.end(completed=False)
    assert (bindings.keep_clear(), bindings.awaited()) == (set(), [])


def test_the_schedulers_time_counts_from_when_the_victims_have_gone(world):
    def given_up(after, occupied=()):
        world.clock.sleep(after)
        return world.cache.bindings.give_up(occupied, patience=15)

    assert given_up(0, {"big"}) == given_up(100, {"big"}) == given_up(1) == given_up(14) == []
    assert (given_up(2), given_up(1)) == (list(world.plan.fixes), [])


def test_room_whose_pod_was_deleted_is_no_failure(world):
    world.delete_pod("train-0")
    world.cache.bindings.give_up((), patience=15)
    world.clock.sleep(16)
    assert world.cache.bindings.give_up((), patience=15) == []
    assert world.cache.bindings.keep_clear() == set()


@pytest.mark.parametrize(
    ("seconds", "change", "ending"),
    [
        (29, {}, None),
        (31, {}, "is not Running after 30s"),
        (1, {"phase": "Failed"}, "failed"),
        (31, {"phase": "Failed", "rejection": "OutOfcpu"}, None),  # which halts the run instead
    ],
)
def test_a_bound_pod_that_does_not_start_is_given_up(world, seconds, change, ending):
    world.set_pod("train-0", node="big")
    world.set_pod("train-0", **change)
    world.clock.sleep(seconds)
    found = [
        why.message for _, why in world.cache.bindings.give_up_starting(world.plan.policy.guards)
    ]
    assert found == ([f"it was bound to big, and {ending}"] if ending else [])
    assert len(world.cache.bindings.starting) == (0 if ending else 1)


def test_no_second_room_is_made_unless_a_second_pod_waits(world):
    (fix,) = world.plan.fixes
    assert world.cache.bindings.oversold(fix)
    world.add_pod("train-1", world.pod("train-0"))
    assert not world.cache.bindings.oversold(fix)


@pytest.mark.parametrize(("origin", "awaited"), [("pod set", 1), ("manifest", 0)])
def test_a_pod_that_kueue_has_yet_to_make_is_awaited_until_it_has_quota(world, origin, awaited):
    bindings, queued = world.cache.bindings, KueueWorkload("shop", "job")
    bindings.cancel(world.plan.fixes[0])
    pod = replace(world.pod("train-0"), name="any", simulated=Simulated(origin, queued.key))
    bindings.see_workload(None, queued)
    bindings.begin(replace(world.plan.fixes[0], serves=(pod.key,)), {pod.key: pod})
    bindings.end(completed=True)
    assert len(bindings.awaited()) == awaited
    bindings.see_workload(queued, replace(queued, cluster_queue="all", reserved_at=1))
    assert (bindings.awaited(), bindings.keep_clear()) == ([], {"big"})
