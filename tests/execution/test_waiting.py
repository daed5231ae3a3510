"""What ends a run's wait, and after how long."""

import pytest

from tests.execution.clusters import served, skewed
from tests.execution.offline import World, code_of, halt_of


@pytest.fixture
def world():
    return World(skewed())


def forever(world):
    return halt_of(lambda: world.waiting.wait(lambda: False))


def test_a_wait_ends_when_its_condition_comes_true_or_its_time_is_up(world):
    assert not world.waiting.wait(lambda: False, 600)
    assert world.clock.elapsed == pytest.approx(600, abs=0.01)
    assert world.waiting.wait(lambda: world.clock.elapsed > 610, 600)
    assert world.clock.elapsed == pytest.approx(610, abs=0.2)


ORDERS = {
    "interrupted": lambda world: world.interrupted.set(),
    "lease_lost": lambda world: setattr(world.lease, "lost", "ada has taken it"),
    "stopped": lambda world: world.data.update(stop=""),
}


@pytest.mark.parametrize("code", ORDERS)
def test_an_order_ends_a_wait_within_a_second_unless_it_may_not_halt(world, code):
    world.clock.at(5, lambda: ORDERS[code](world))
    assert (code_of(forever(world)), 5 <= world.clock.elapsed < 6.3) == (code, True)
    assert not world.waiting.wait(lambda: False, 3, may_halt=False)


PODS = {
    "not_ready": lambda world, state: world.land(state, ready=False),
    "stays_pending": lambda world, state: world.land(state, node="", ready=False),
    "not_replaced": lambda world, state: world.delete_pod(state.victim.name),
    "victim_stuck": lambda world, state: world.set_pod(state.victim.name, terminating=True),
}


@pytest.mark.parametrize("code", PODS)
def test_a_move_that_gets_no_further_halts_the_run_after_its_time_out(world, code):
    PODS[code](world, world.begin())
    halt = forever(world)
    assert (code_of(halt), halt.harmful, 30 < world.clock.elapsed < 31.3) == (code, True, True)


def test_nothing_is_overdue_while_a_watch_is_down(world):
    world.land(world.begin(), ready=False)
    world.informer.connected = False
    assert not world.waiting.may_act()
    world.clock.at(100, lambda: setattr(world.informer, "connected", True))
    assert (code_of(forever(world)), round(world.clock.elapsed)) == ("not_ready", 100)


@pytest.mark.parametrize(("renewed_after", "code"), [(29, None), (31, "lease_lost")])
def test_a_lease_that_is_overdue_has_half_a_minute_to_be_renewed(world, renewed_after, code):
    world.lease.held = False
    world.clock.at(renewed_after, lambda: setattr(world.lease, "held", True))
    assert not world.waiting.may_act()
    assert code_of(halt_of(world.waiting.until_fit_to_act)) == code


def test_a_rejection_of_the_pod_that_got_the_room_halts_the_run_at_once():
    world = World(served(protected=False), goals={"pending": {}})
    world.cache.bindings.begin(world.plan.fixes[0], {})
    world.set_pod("train-0", node="big")
    world.set_pod("train-0", phase="Failed", rejection="UnexpectedAdmissionError")
    halt = forever(world)
    assert (code_of(halt), halt.nodes, world.clock.elapsed) == ("rejected", ("big",), 0)
