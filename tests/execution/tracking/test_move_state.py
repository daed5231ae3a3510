"""How its pods change a move, and its time-outs, with no cluster and no clock."""

import dataclasses
from functools import reduce

import pytest
from msgspec.structs import replace

from rebalance.execution.tracking.move_state import (
    MoveState,
    Phase,
    fault_halt,
    overdue,
    with_replacement,
    with_victim,
)
from rebalance.explanation.plans import make_plan
from rebalance.plan.strategy import Strategy
from rebalance.policy.schema import Policy
from tests.execution.clusters import skewed
from tests.inputs import from_objects

SNAPSHOT = from_objects(skewed().objects)
MOVE = make_plan(SNAPSHOT, Policy()).moves[0]
VICTIM = next(pod for pod in SNAPSHOT.pods if pod.key == MOVE.pod)  # its grace period is 1 s
NEW = replace(VICTIM, name="web-new", uid="new", node="", ready=False, phase="Pending")
RUNNING = replace(NEW, node=MOVE.target, ready=True, phase="Running")
SURGE = {"move": replace(MOVE, strategy=Strategy.SURGE), "answer": "detached"}


def victim(pod):
    return lambda state, now: with_victim(state, pod)


def replacement(pod):
    return lambda state, now: with_replacement(state, pod, now)


def noted(**changes):
    return lambda state, now: dataclasses.replace(state, **changes)


LEAVING, GONE = victim(replace(VICTIM, terminating=True)), victim(None)
CREATED, BOUND = replacement(NEW), replacement(replace(NEW, node=MOVE.target))
READY, SURGED = replacement(RUNNING), noted(**SURGE)


def after(*events):
    start = MoveState(MOVE, VICTIM, None, ready_timeout=60)
    return reduce(lambda state, event: event(state, 2), events, start)


@pytest.mark.parametrize(
    ("events", "phase", "halt"),
    [
        ([LEAVING], Phase.CREATING, "victim_stuck"),
        ([GONE], Phase.CREATING, "not_replaced"),
        ([LEAVING, CREATED], Phase.SCHEDULING, "stays_pending"),
        ([CREATED, BOUND, GONE], Phase.STARTING, "not_ready"),
        ([LEAVING, READY], Phase.TERMINATING, "victim_stuck"),
        ([GONE, READY, replacement(None)], Phase.CREATING, "not_replaced"),
        ([READY, GONE], Phase.SETTLING, None),
        ([READY, GONE, noted(settled=True)], Phase.DONE, None),
        ([GONE, noted(scaled_down=True)], Phase.DONE, None),
        ([GONE, READY, noted(claims={"shop/gpu"})], Phase.TERMINATING, "victim_stuck"),
        ([GONE, BOUND, noted(awaits_readiness=False)], Phase.DONE, None),
        ([noted(answer="unknown")], Phase.EVICTING, None),
        ([SURGED], Phase.CREATING, "not_replaced"),
        ([SURGED, CREATED], Phase.SCHEDULING, "stays_pending"),
        ([SURGED, BOUND], Phase.STARTING, "not_ready"),
        ([SURGED, READY], Phase.OVERLAPPING, None),
    ],
)
def test_each_phase_has_its_own_halt_and_none_comes_early(events, phase, halt):
    state = after(*events)
    late = overdue(state, 63)
    assert (state.phase, overdue(state, 60), late and late.blocker.code) == (phase, None, halt)


def test_the_first_landing_is_the_one_that_is_judged():
    elsewhere = replacement(replace(NEW, uid="third", node="a"))
    state = after(LEAVING, BOUND, replacement(None), elsewhere)
    assert (state.record().landed_on, state.unpredicted) == (MOVE.target, False)


def test_a_replacement_that_was_ready_has_its_time_again_but_only_once():
    state = BOUND(after(GONE, READY), 100)
    assert overdue(state, 150) is None
    again = BOUND(READY(state, 151), 152)
    assert overdue(again, 161).blocker.code == "not_ready"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"restarts": 1}, "restarted"),
        ({"init_restarts": 1, "restarted_at": 5}, "restarted"),  # a sidecar
        ({"init_restarts": 1}, None),  # an init container that succeeded at last
        ({"ready": False}, "turned_unready"),
        ({"ready": False, "phase": "Failed", "rejection": "OutOfcpu"}, "rejected"),
        ({"ready": False, "terminating": True}, None),
        ({"labels": NEW.annotations}, None),
    ],
)
def test_a_fault_of_the_replacement_is_kept_although_it_recovers(change, code):
    state = after(GONE, READY, replacement(replace(RUNNING, **change)), READY)
    assert (state.fault and state.fault.code, state.is_due_to_settle(2)) == (code, code is None)


def test_a_replacement_settles_after_the_larger_of_settle_and_min_ready_seconds():
    state = dataclasses.replace(after(GONE, READY), settle_seconds=30)
    assert [state.is_due_to_settle(now) for now in (31, 32)] == [False, True]
    state = dataclasses.replace(state, move=replace(MOVE, min_ready_seconds=100))
    assert [state.is_due_to_settle(now) for now in (101, 103)] == [False, True]


def test_settling_does_not_count_against_the_time_out():
    state = dataclasses.replace(after(GONE, READY), settle_seconds=600)
    assert (state.phase, overdue(state, 500)) == (Phase.SETTLING, None)


@pytest.mark.parametrize(("start", "harmful"), [(GONE, True), (SURGED, False)])
def test_a_halt_is_harmless_while_the_move_can_be_undone(start, harmful):
    late = overdue(after(start, BOUND), 63)
    crashed = fault_halt(after(start, READY, replacement(replace(RUNNING, restarts=1))))
    assert (late.harmful, crashed.harmful) == (harmful, harmful)
    assert late.workload == crashed.workload == MOVE.workload_id


def test_a_surge_in_a_rollout_has_twice_the_time():
    state = after(SURGED, noted(scaled_down=True))
    assert (overdue(state, 120), overdue(state, 121).blocker.code) == (None, "not_replaced")


def test_the_grace_period_of_a_surges_victim_counts_from_its_eviction():
    state = after(SURGED, READY, noted(answer="evicted", evicted_after=100), LEAVING)
    assert (overdue(state, 161), overdue(state, 162).blocker.code) == (None, "victim_stuck")


@pytest.mark.parametrize(
    ("events", "result"),
    [
        ([noted(answer="unknown")], "unknown"),
        ([noted(answer="unknown"), LEAVING], "evicted"),
        ([SURGED], "detached"),
        ([SURGED, GONE], "pod_gone"),
        ([SURGED, noted(unanswered=True), GONE], "evicted"),
    ],
)
def test_a_victim_counts_as_evicted_only_if_a_request_of_ours_may_have_done_it(events, result):
    assert after(*events).result == result
