import copy

import pytest

from tests.cli.invoking import rebalance
from tests.examples import stranded_gpus
from tests.goals.judging import in_state
from tests.harness.objects import NOW, running
from tests.report.results import replaced, skewed


@pytest.fixture
def diff(tmp_path):
    def of(before, after, *flags):
        files = before.write(tmp_path / "before.json"), after.write(tmp_path / "after.json")
        return rebalance("diff", *files, *flags).expect(0)

    return of


def pairs(report):
    return [(each["victim"], each["pod"], each["node"]) for each in report["replacements"]]


def test_victims_are_paired_with_replacements_and_timed(diff):
    after = replaced(skewed(), ("web-0", "web-x", "b-0", 4), ("web-1", "web-y", "b-0", 10))
    report = diff(skewed(), after, "-o", "json").json()
    assert pairs(report) == [
        ("shop/web-0", "shop/web-x", "b-0"),
        ("shop/web-1", "shop/web-y", "b-0"),
    ]
    assert report["timeToSchedule"] == {"count": 2, "median": 1, "p95": 1}
    assert report["timeToReady"] == {"count": 2, "median": 7, "p95": 10}
    assert report["verdict"] == {
        "helped": True,
        "measure": "better",
        "allReady": True,
        "allSettled": True,
        "allStarted": True,
        "health": "not checked",
        "nothingNewlyPending": True,
    }
    last = " ".join(diff(skewed(), after).stdout.split("VERDICT")[1].split())
    assert last == "the measure improved; all Ready; error rate not checked; nothing newly Pending"


def test_a_waiting_pod_that_is_bound_and_rejected_is_named_as_not_started(diff):
    before = skewed()
    before.app("train", [None], kind=None)
    after = copy.deepcopy(before)
    pod = after.find("Pod", "train-0")
    pod["spec"]["nodeName"] = "b-0"
    pod["status"] = {"phase": "Failed", "reason": "OutOfcpu"}
    assert "\nNOT STARTED shop/train-0 on b-0: OutOfcpu\n" in diff(before, after).stdout
    assert diff(before, after, "-o", "json").json()["verdict"]["helped"] is False


def test_a_stateful_pod_is_paired_with_its_namesake(diff):
    before = skewed("StatefulSet")
    after = replaced(before, ("web-3", "web-3", "b-0", 2), ("web-1", "web-1", "a-0", 2))
    assert pairs(diff(before, after, "-o", "json").json()) == [
        ("shop/web-1", "shop/web-1", "a-0"),
        ("shop/web-3", "shop/web-3", "b-0"),
    ]


@pytest.mark.parametrize(
    ("node", "seconds", "failing"),
    [
        ("a-0", 3, {"measure": "same"}),
        ("b-0", None, {"allReady": False}),
        (None, None, {"nothingNewlyPending": False}),
    ],
    ids=["came back", "never Ready", "Pending"],
)
def test_a_move_did_not_help_if_any_test_fails(diff, node, seconds, failing):
    after = replaced(skewed(), ("web-0", "web-x", node, seconds))
    verdict = diff(skewed(), after, "-o", "json").json()["verdict"]
    assert not verdict["helped"]
    assert verdict | failing == verdict


def test_the_reverse_of_a_good_change_is_worse(diff):
    after = replaced(skewed(), ("web-0", "web-x", "b-0", 4))
    assert diff(after, skewed(), "-o", "json").json()["verdict"]["measure"] == "worse"


def test_a_snapshot_does_not_differ_from_itself(diff):
    report = diff(stranded_gpus(), stranded_gpus(), "-o", "json").json()
    assert report["verdict"]["measure"] == "same"
    lists = ("replacements", "started", "newlyPending", "podsAdded", "podsRemoved")
    assert not any(report[each] for each in lists)


def test_a_plan_tells_our_moves_from_other_churn(diff, tmp_path):
    plan = tmp_path / "plan.json"
    dump = skewed().write(tmp_path / "cluster.json")
    moves = rebalance("plan", "--snapshot", dump, "--out", plan, "-o", "json").json()["moves"]
    first, second = (move["pod"].removeprefix("shop/") for move in moves)
    after = replaced(
        skewed(),
        (first, "web-x", "b-0", 2),
        (second, "web-y", "a-0", 2),
        ("cache-0", "cache-z", "a-0", None),
    )
    after.app("new", [after.node("a-1", "a")])
    report = diff(skewed(), after, "--plan", plan, "-o", "json").json()
    assert [(r["pod"], r["ours"], r["predicted"], r["missed"]) for r in report["replacements"]] == [
        ("shop/web-x", True, "b-0", False),
        ("shop/web-y", True, "b-0", True),
        ("data/cache-z", False, "", False),
    ]
    assert (report["podsAdded"], report["nodesAdded"]) == (["shop/new-0"], ["a-1"])
    assert report["verdict"]["allReady"]


def test_a_waiting_job_that_is_deleted_frees_no_stranded_gpus(diff, tool):
    after = stranded_gpus()
    after.objects.remove(after.find("Pod", "train-0"))
    policy = tool.policy(gpus={"hourlyPrices": {"A100": 2}})
    report = diff(stranded_gpus(), after, "--policy", policy, "-o", "json").json()
    assert report["podsRemoved"] == ["research/train-0"]
    pools = [report[side][0] for side in ("poolsBefore", "poolsAfter")]
    assert [(each["stranded"], each["strandedHourlyCost"]) for each in pools] == [(11, 16), (11, 0)]


def test_partial_dumps_never_show_that_a_change_helped(diff):
    before, after = skewed(), replaced(skewed(), ("web-0", "web-x", "b-0", 4))
    for each in (before, after):
        each.objects = [o for o in each.objects if o["metadata"].get("namespace") != "data"]
        each.objects = [o for o in each.objects if o["kind"] in ("Node", "Pod", "Namespace")]
    report = diff(before, after, "-o", "json").json()
    assert report["partial"]
    assert (report["verdict"]["measure"], report["verdict"]["helped"]) == ("better", False)


def test_it_has_not_helped_while_a_replacement_is_new_or_has_restarted(diff):
    fresh, restarted = (replaced(skewed(), ("web-0", "web-x", "b-0", 4)) for _ in range(2))
    fresh.find("Pod", "web-x")["status"] = running(since=NOW)
    in_state(restarted.find("Pod", "web-x"), {"running": {}}, restarts=1)
    for after in (fresh, restarted):
        verdict = diff(skewed(), after, "-o", "json").json()["verdict"]
        assert (verdict["measure"], verdict["allReady"], verdict["helped"]) == (
            "better",
            True,
            False,
        )
        assert "1 not seen to stay Ready" in " ".join(diff(skewed(), after).stdout.split())
