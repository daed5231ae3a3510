"""The quota that a ClusterQueue gets from the cohorts above it."""

import pytest

from rebalance.demand.quota_tree import QuotaTree
from rebalance.redaction.snapshot import redact
from rebalance.snapshot.reading import capture_files
from rebalance.snapshot.saving import save
from tests.demand.test_kueue_gates import verdicts
from tests.harness.kueue_objects import scattered
from tests.harness.objects import GPU
from tests.inputs import from_objects, read_files


def nested(org=None, team=None, rest=None, own=None, other=None, **settings):
    """The queue `own` is in `team` and `other` in `rest`, which are both in `org`."""
    cluster = scattered(**settings)
    cluster.cohort("org", **org or {})
    cluster.cohort("team", parent="org", **team or {})
    cluster.cohort("rest", parent="org", **rest or {})
    cluster.queue("own", cohort="team", **{"quota": 0} | (own or {}))
    cluster.queue("other", cohort="rest", **{"quota": 0} | (other or {}))
    return cluster


def available(snapshot, **taken):
    return QuotaTree(snapshot.kueue, "a100", GPU).available("own", taken)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"org": {"quota": 8}, "team": {"quota": 2}, "own": {"quota": 1}}, 11),
        ({"org": {"quota": 8}, "other": {"reserved": 5}}, 3),
        ({"org": {"quota": 8}, "team": {"quota": 1, "borrowingLimit": 2}}, 3),
        ({"org": {"quota": 8}, "own": {"quota": 2, "reserved": 3, "borrowingLimit": 4}}, 3),
        ({"other": {"quota": 8, "lendingLimit": 3, "reserved": 5}}, 3),
        ({"other": {"quota": 8, "lendingLimit": 3, "reserved": 7}}, 1),
        ({"other": {"quota": 8, "lendingLimit": 0}}, 0),
        ({"other": {"quota": 8}, "rest": {"quota": 1, "lendingLimit": 2}}, 2),
        ({"own": {"quota": 8, "lendingLimit": 3}, "other": {"reserved": 3}}, 5),
        ({"org": {"quota": 9}, "own": {"quota": 4, "lendingLimit": 1, "borrowingLimit": 2}}, 6),
    ],
)
def test_quota_is_lent_and_borrowed_within_the_limits_at_each_level(members, expected):
    assert available(from_objects(nested(**members).objects)) == expected


def test_a_job_that_goes_first_uses_up_what_its_queue_keeps_before_what_it_lends():
    snapshot = from_objects(nested(other={"quota": 8, "lendingLimit": 3}).objects)
    assert [available(snapshot, other=taken) for taken in (5, 6, 8)] == [3, 2, 0]


def test_a_parent_needs_no_object():
    cluster = nested(other={"quota": 8})
    cluster.objects.remove(cluster.find("Cohort", "org"))
    assert available(from_objects(cluster.objects)) == 8


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize(
    ("members", "code", "words"),
    [
        ({"org": {"quota": 4}}, "kueue_queue", "its turn"),
        ({"org": {"quota": 3}}, "kueue_quota", "cohort team has 3"),
        ({"org": {"quota": 4}, "team": {"borrowingLimit": 1}}, "kueue_borrowing_limit", "it 1"),
        ({"org": {"quota": 4, "parent": "team"}}, "kueue_queue", "form a cycle"),
    ],
)
def test_a_queued_job_is_told_what_its_cohorts_allow(members, code, words, version):
    cluster = nested(**members, version=version)
    cluster.job("train", state="queued", queue="own")
    found = verdicts(cluster)["ml/train"]
    assert found.code == code
    assert words in found.message


def test_a_redacted_and_saved_snapshot_has_the_same_quota_under_other_names(tmp_path):
    cluster = nested(org={"quota": "4"}, rest={"quota": "8", "lendingLimit": "3"})
    capture = capture_files([str(cluster.write(tmp_path / "dump.json"))], keep=True)
    (redacted,), renaming = redact([capture])
    save(redacted, tmp_path / "saved.json")
    known = read_files([str(tmp_path / "saved.json")]).kueue
    assert known.cohorts.keys() == set(map(renaming.name, ("org", "team", "rest")))
    assert QuotaTree(known, renaming.name("a100"), GPU).available(renaming.name("own"), {}) == 7
