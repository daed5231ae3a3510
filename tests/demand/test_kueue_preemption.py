"""Jobs whose ClusterQueue names a PreemptionConfig, by which Kueue may make their room itself."""

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.commands.explain.named import explain_named
from rebalance.commands.planning import Pipeline, Searching
from rebalance.commands.status import status_of
from rebalance.redaction.snapshot import redact
from rebalance.snapshot.reading import capture_files
from tests.demand.test_topology import Racks
from tests.harness.jobs import PENDING
from tests.harness.kueue_objects import THEIRS, scattered, with_preemption_config
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of, routes

CAUSE = (
    "Kueue may preempt other jobs for it, as its ClusterQueue main names the PreemptionConfig tidy"
)
CLEARS_N0 = [("serve-n0-0", "n0", "n1")]


def fragmented():
    cluster = with_preemption_config(Racks(1, 3))
    cluster.waiting("train")
    return cluster


def test_plan_status_and_explain_leave_the_job_to_kueue_with_one_verdict_and_remedy():
    cluster = fragmented()
    plan = plan_of(cluster)
    (blocked,) = (each for each in plan.blockers if each.subject == "ml/train")
    assert (routes(plan), blocked.code, blocked.message) == ([], "kueue_may_preempt", CAUSE)
    pipeline = Pipeline(from_objects(cluster.objects), policy_of(), Searching(60))
    explanation = explain_named(pipeline, "ml/train")
    assert not explanation.moves
    (answer,), (row,) = explanation.answers, status_of(pipeline).waiting
    for told in (answer, row):
        assert (told.verdict, told.remedy) == (blocked.code, blocked.remedy)
        assert told.message.endswith(f"n0 comes nearest, with room for 0 of its 1 pod; {CAUSE}")


@pytest.mark.parametrize(
    "asked", [{"only": "ml/train", **PENDING}, {"goals": {"pending": {"leaveToKueue": False}}}]
)
def test_room_is_made_with_a_warning_if_that_is_asked_for(asked):
    cluster = fragmented()
    plan = plan_of(cluster, **asked)
    assert routes(plan) == CLEARS_N0
    assert plan.warnings == (f"room is made for ml/train, although {CAUSE}",)
    assert not check_plan(from_objects(cluster.objects), plan)


def test_a_saved_plan_fails_its_check_once_the_queue_has_the_annotation():
    cluster = Racks(1, 3)
    cluster.waiting("train")
    plan = plan_of(cluster, **PENDING)
    assert (routes(plan), plan.warnings) == (CLEARS_N0, ())
    snapshot = from_objects(with_preemption_config(cluster).objects)
    assert [each.code for each in check_plan(snapshot, plan)] == ["kueue_may_preempt"]
    assert not check_plan(snapshot, replace(plan, only="ml/train"))


def test_the_annotation_survives_redaction_under_a_pseudonym(tmp_path):
    capture = capture_files([fragmented().write(tmp_path / "dump.json")], keep=True)
    (redacted,), _ = redact([capture])
    (queue,) = redacted.snapshot().kueue.cluster_queues.values()
    assert queue.preemption_config not in ("", "tidy")


def test_the_annotation_of_another_queue_changes_nothing():
    cluster = Racks(1, 3)
    cluster.queue("other", 8)
    cluster.waiting("train")
    assert routes(plan_of(with_preemption_config(cluster, "other"), **PENDING)) == CLEARS_N0


def test_a_job_that_fits_is_not_blocked():
    cluster = with_preemption_config(Racks(0, 3))
    cluster.waiting("train")
    assert codes(plan_of(cluster, **PENDING)) == {}
    pipeline = Pipeline(from_objects(cluster.objects), policy_of(), Searching(60))
    assert [row.verdict for row in status_of(pipeline).waiting] == ["fits"]


@pytest.mark.parametrize("state", ["reserved", "admitted"])
def test_a_job_that_kueue_has_done_with_gets_room_and_no_warning(state):
    cluster = with_preemption_config(scattered())
    cluster.job("train", state=state, nodes=[None] if state == "admitted" else ())
    plan = plan_of(cluster, **PENDING)
    assert [(pod, source) for pod, source, _ in sorted(routes(plan))] == [
        ("serve-a-0", "a"),
        ("serve-a-1", "a"),
    ]
    assert not plan.warnings


def test_a_job_whose_place_kueue_put_off_is_left_to_it_once_its_checks_are_ready():
    cluster = with_preemption_config(Racks(1, 3))
    (check,) = cluster.job("train")["status"]["admissionChecks"]
    assert routes(plan_of(cluster, **PENDING)) == CLEARS_N0
    check |= {"name": THEIRS, "state": "Ready"}
    plan = plan_of(cluster, **PENDING)
    assert (routes(plan), codes(plan)) == ([], {"ml/train": "kueue_may_preempt"})
