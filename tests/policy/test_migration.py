"""The one set of defaults, and what a policy of an earlier release keeps."""

import pytest

from rebalance.plan.file import read_plan
from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster
from tests.inputs import read_policy

GOALS = "goals: {pending: {}, spread: {}, gpuFragmentation: {}, restarts: {}}\n"
KEPT_BY_V1 = {
    "protect.localStorage": (True, "data"),
    "protect.persistentVolumeClaims": (True, "exclusive"),
    "goals.spread.preferences": (False, True),
    "goals.gpuFragmentation.keepFree": (None, 1),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flat(data, prefix=""):
    if not isinstance(data, dict):
        return {prefix[:-1]: data}
    return {k: v for key, each in data.items() for k, v in flat(each, f"{prefix}{key}.").items()}


def shown(*arguments, env=None):
    return flat(rebalance("policy", "show", "-o", "json", *arguments, env=env).expect(0).json())


def written(tmp_path, text, name="policy.yaml"):
    (tmp_path / name).write_text(text)
    return name


@pytest.mark.parametrize("head", ["", "apiVersion: rebalance/v1\n"])
def test_a_v1_policy_keeps_these_defaults_and_gets_todays_for_the_rest(tmp_path, head):
    v1 = shown("--policy", written(tmp_path, head + GOALS))
    v2 = shown("--policy", written(tmp_path, f"apiVersion: rebalance/v2\n{GOALS}"))
    assert {key: (v1[key], v2[key]) for key in v1 | v2 if v1[key] != v2[key]} == KEPT_BY_V1


def test_a_v1_policy_that_names_no_goal_keeps_one_slot_free(tmp_path):
    v1 = shown("--policy", written(tmp_path, "apiVersion: rebalance/v1"))
    assert (v1["goals.gpuFragmentation.keepFree"], v1["goals.spread.preferences"]) == (1, False)


def test_the_nulls_that_v1_wrote_out_get_todays_defaults(tmp_path):
    text = """
        protect: {onlyReplica: null, onDemand: false}
        guards: {maxFences: 200, deadline: null}
        goals:
          pending: {minPriority: null, protect: {onlyReplica: null}}
          gpuFragmentation: {keepFree: null}
    """
    v1 = shown("--policy", written(tmp_path, text))
    assert v1["protect.onlyReplica"] is v1["goals.pending.protect.onlyReplica"] is True
    assert (v1["goals.pending.minPriority"], v1["goals.gpuFragmentation.keepFree"]) == (0, None)
    assert (v1["protect.onDemand"], v1["guards.maxFences"]) == (False, 200)


def test_a_migrated_policy_reads_back_as_itself(tmp_path):
    v1 = written(tmp_path, GOALS)
    again = written(tmp_path, rebalance("policy", "show", "--policy", v1).stdout, "again.yaml")
    assert shown("--policy", again) == shown("--policy", v1)


def test_a_null_in_v2_lifts_a_limit_but_no_protection(tmp_path):
    text = "protect: {onlyReplica: null}\ngoals: {pending: {minPriority: null}}"
    v2 = shown("--policy", written(tmp_path, f"apiVersion: rebalance/v2\n{text}"))
    assert (v2["protect.onlyReplica"], v2["goals.pending.minPriority"]) == (True, None)


def test_a_written_value_stands(tmp_path):
    text = "protect: {localStorage: data, onlyReplica: no}\ngoals: {spread: {preferences: yes}}"
    v1 = shown("--policy", written(tmp_path, text))
    assert (v1["protect.localStorage"], v1["protect.onlyReplica"]) == ("data", False)
    assert v1["goals.spread.preferences"] is True


@pytest.mark.parametrize("value", ["date", "1", "[data]", "exclusive"])
def test_a_wrong_storage_setting_is_refused_with_its_line(tmp_path, value):
    path = written(tmp_path, f"protect:\n  localStorage: {value}")
    error = rebalance("policy", "show", "--policy", path).expect(2).stderr
    assert "line 2: protect.localStorage" in error
    assert "data" in error.partition("not allowed")[2]


def test_recommended_is_an_empty_v2_policy_unless_a_file_has_that_name(tmp_path):
    empty = shown("--policy", written(tmp_path, "apiVersion: rebalance/v2"))
    assert shown("--policy", "recommended") == shown() == empty
    written(tmp_path, "budgets: {total: 3}", "recommended")
    assert shown("--policy", "recommended")["budgets.total"] == 3
    assert shown() == empty


def test_the_variable_is_the_default_of_the_flag(tmp_path):
    env = {"REBALANCE_POLICY": written(tmp_path, "budgets: {total: 3}")}
    assert shown(env=env)["budgets.total"] == 3
    assert shown("--policy", "recommended", env=env)["budgets.total"] == 20
    assert shown(env={"REBALANCE_POLICY": ""})["budgets.total"] == 20


def test_allow_lifts_one_key_also_where_a_goal_sets_it(tmp_path):
    text = "apiVersion: rebalance/v2\ngoals: {pending: {protect: {onlyReplica: true}}}"
    before = shown("--policy", written(tmp_path, text))
    after = shown("--policy", "policy.yaml", "--allow", "onlyReplica")
    changed = {key: after[key] for key in before if before[key] != after[key]}
    assert changed == {"protect.onlyReplica": False, "goals.pending.protect.onlyReplica": False}
    error = rebalance("policy", "show", "--allow", "only_replica").expect(2).stderr
    assert "did you mean onlyReplica?" in error


def test_a_plan_keeps_the_meaning_of_its_policy(tmp_path):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a", cpu=4)] * 2)
    cluster.node("b", cpu=3)
    cluster.app("big", [None], cpu=4)
    source = ("--snapshot", cluster.write(tmp_path / "cluster.json"))
    rebalance("plan", *source, "--policy", written(tmp_path, GOALS), "--out", "plan.json").expect(0)
    plan = read_plan(tmp_path / "plan.json")
    assert (len(plan.moves), plan.policy) == (2, read_policy(tmp_path / "policy.yaml"))
    rebalance("check", "plan.json", *source).expect(0)
