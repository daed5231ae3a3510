"""The transition function, with no cluster and no clock."""

import dataclasses
from functools import reduce

import pytest
from msgspec.structs import replace

from rebalance.execution.tracking.move_state import (
    MoveState,
    Phase,
    ReplacementSeen,
    ScaledDown,
    Settled,
    VictimSeen,
    advance,
    overdue,
)
from rebalance.explanation.plans import make_plan
from rebalance.policy.schema import Policy
from tests.execution.clusters import skewed
from tests.inputs import from_objects

SNAPSHOT = from_objects(skewed().objects)
MOVE = make_plan(SNAPSHOT, Policy()).moves[0]
VICTIM = next(pod for pod in SNAPSHOT.pods if pod.key == MOVE.pod)  # its grace period is 1 s
NEW = replace(VICTIM, name="web-new", uid="new", node="", ready=False, phase="Pending")
LEAVING, GONE = VictimSeen(replace(VICTIM, terminating=True)), VictimSeen(None)
CREATED, BOUND = ReplacementSeen(NEW), ReplacementSeen(replace(NEW, node=MOVE.target))
READY = ReplacementSeen(replace(NEW, node=MOVE.target, ready=True, phase="Running"))


def after(*events):
    start = MoveState(MOVE, VICTIM, None, ready_timeout=60)
    return reduce(lambda state, event: advance(state, event, 2), events, start)


@pytest.mark.parametrize(
    ("events", "phase", "halt"),
    [
        ([LEAVING], Phase.CREATING, "victim_stuck"),
        ([GONE], Phase.CREATING, "not_replaced"),
        ([LEAVING, CREATED], Phase.SCHEDULING, "stays_pending"),
        ([CREATED, BOUND, GONE], Phase.STARTING, "not_ready"),
        ([LEAVING, READY], Phase.TERMINATING, "victim_stuck"),
        ([GONE, READY, ReplacementSeen(None)], Phase.CREATING, "not_replaced"),
        ([READY, GONE], Phase.SETTLING, None),
        ([READY, GONE, Settled()], Phase.DONE, None),
        ([GONE, ScaledDown()], Phase.DONE, None),
    ],
)
def test_each_phase_has_its_own_halt_and_none_comes_early(events, phase, halt):
    state = after(*events)
    late = overdue(state, 63)
    assert (state.phase, overdue(state, 60), late and late.blocker.code) == (phase, None, halt)


def test_the_first_landing_is_the_one_that_is_judged():
    elsewhere = ReplacementSeen(replace(NEW, uid="third", node="a"))
    state = after(LEAVING, BOUND, ReplacementSeen(None), elsewhere)
    assert (state.record().landed_on, state.unpredicted) == (MOVE.target, False)


def test_a_replacement_that_was_ready_has_its_time_again_but_only_once():
    state = advance(after(GONE, READY), BOUND, 100)
    assert overdue(state, 150) is None
    again = advance(advance(state, READY, 151), BOUND, 152)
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
    state = after(GONE, READY, ReplacementSeen(replace(READY.pod, **change)), READY)
    assert (state.fault and state.fault.code, state.is_due_to_settle(2)) == (code, code is None)


def test_a_replacement_settles_after_the_larger_of_settle_and_min_ready_seconds():
    state = dataclasses.replace(after(GONE, READY), settle_seconds=30)
    assert [state.is_due_to_settle(now) for now in (31, 32)] == [False, True]
    state = dataclasses.replace(state, move=replace(MOVE, min_ready_seconds=100))
    assert [state.is_due_to_settle(now) for now in (101, 103)] == [False, True]
