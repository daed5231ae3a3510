"""One scene of each kind in which nodes really go or come, and proof that a scene can fail."""

import pytest

from rebalance.scenarios import class_bounds
from tests.conformance.what_if import KINDS, play


@pytest.fixture(scope="module")
def with_daemon_sets(session_cluster):
    with session_cluster.running_controllers("daemonset"):
        yield


@pytest.mark.usefixtures("with_daemon_sets")
@pytest.mark.parametrize("seed", range(len(KINDS)), ids=KINDS)
def test_what_stays_pending_is_within_what_was_predicted(live, seed):
    predicted, missing, faults = play(live, seed)
    assert faults == []
    assert predicted["least"] <= missing <= predicted["most"]


@pytest.mark.usefixtures("with_daemon_sets")
def test_a_daemon_set_pod_that_is_preempted_counts_as_having_no_place(live):
    _, missing, faults = play(live, 127)
    assert (missing > 0, faults) == (True, [])


@pytest.mark.usefixtures("with_daemon_sets")
def test_a_prediction_that_overlooks_the_spread_rule_is_caught(live, monkeypatch):
    monkeypatch.setattr(class_bounds, "_allowed", lambda _, rising: rising + 99)
    *_, faults = play(live, 78)  # a zone dies, and a hard spread rule strands two pods
    assert faults
