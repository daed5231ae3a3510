"""What a Job's status means for the move of one of its pods."""

import pytest
from msgspec.structs import replace

from rebalance.execution.tracking.owner_changes import with_owner
from tests.execution.offline import World, code_of
from tests.harness.jobs import INDEX, PENDING, Training


@pytest.fixture
def state():
    """The move of one pod of a parallel Job, whose replacement has yet to come."""
    cluster = Training(a=8, b=4)
    cluster.train("sweep", ["a", "b"], 2, ring=False)
    cluster.waits()
    world = World(cluster, **PENDING)
    return world.state_of(world.plan.moves[0])


@pytest.mark.parametrize(
    ("completions", "ended", "fault", "is_needed"),
    [
        (2, "", None, True),
        (None, "", None, False),
        (2, "completed", "job_ended", True),
        (2, "failed", "job_ended", True),
    ],
    ids=["another pod succeeds", "a work queue is done", "the Job completes", "the Job fails"],
)
def test_only_a_job_that_needs_no_more_pods_ends_the_wait(
    state, completions, ended, fault, is_needed
):
    old = replace(state.controller, job=replace(state.controller.job, completions=completions))
    after = with_owner(state, old, replace(old, job=replace(old.job, succeeded=1), ended=ended))
    assert (code_of(after.fault), not after.unreplaced) == (fault, is_needed)


def test_a_pod_of_the_next_index_is_not_the_replacement(state):
    new = replace(state.victim, name="new", uid="new", node="")
    other = replace(new, labels={**new.labels, INDEX: "2"})
    assert (state.is_replaced_by(new), state.is_replaced_by(other)) == (True, False)
