"""What differs between rebalance/v1 and rebalance/v2, and the ways to choose one."""

import json

import pytest

from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster

GOALS = "goals: {pending: {}, spread: {}, gpuFragmentation: {}, restarts: {}}\n"
DEFAULTS = {
    "protect.onlyReplica": (None, True),
    "protect.localStorage": (True, "data"),
    "protect.persistentVolumeClaims": (True, "exclusive"),
    "protect.onDemand": (False, True),
    "goals.pending.minPriority": (None, 0),
    "goals.pending.minWait": ("0s", "2m"),
    "goals.spread.preferences": (False, True),
    "goals.restarts.sameNode": (True, False),
    "goals.gpuFragmentation.keepFree": (None, 1),
    "guards.readyTimeout": ("5m", "auto"),
    "apiVersion": ("rebalance/v1", "rebalance/v2"),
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


def test_the_versions_differ_in_these_defaults_and_in_nothing_else(tmp_path):
    v1 = shown("--policy", written(tmp_path, GOALS))
    v2 = shown("--policy", written(tmp_path, f"apiVersion: rebalance/v2\n{GOALS}"))
    assert {key: (v1[key], v2[key]) for key in v1 | v2 if v1[key] != v2[key]} == DEFAULTS


def test_a_key_that_is_given_wins_in_either_version(tmp_path):
    text = "protect: {localStorage: yes}\ngoals: {pending: {minPriority: null}}"
    v2 = shown("--policy", written(tmp_path, f"apiVersion: rebalance/v2\n{text}"))
    assert (v2["protect.localStorage"], v2["goals.pending.minPriority"]) == (True, None)
    assert v2["protect.onlyReplica"] is True
    v1 = shown("--policy", written(tmp_path, "protect: {localStorage: data}"))
    assert (v1["protect.localStorage"], v1["protect.onDemand"]) == ("data", False)


@pytest.mark.parametrize("value", ["date", "1", "[data]", "exclusive"])
def test_a_wrong_storage_setting_is_refused_with_its_line(tmp_path, value):
    path = written(tmp_path, f"protect:\n  localStorage: {value}")
    error = rebalance("policy", "show", "--policy", path).expect(2).stderr
    assert "line 2: protect.localStorage" in error
    assert "data" in error.partition("not allowed")[2]


def test_recommended_is_an_empty_v2_policy_unless_a_file_has_that_name(tmp_path):
    empty = shown("--policy", written(tmp_path, "apiVersion: rebalance/v2"))
    assert shown("--policy", "recommended") == empty
    written(tmp_path, "budgets: {total: 3}", "recommended")
    assert shown("--policy", "recommended")["budgets.total"] == 3


def test_the_variable_is_the_default_of_the_flag(tmp_path):
    env = {"REBALANCE_POLICY": "recommended"}
    assert shown(env=env)["apiVersion"] == "rebalance/v2"
    assert shown("--policy", written(tmp_path, "{}"), env=env)["apiVersion"] == "rebalance/v1"
    assert shown(env={"REBALANCE_POLICY": ""})["apiVersion"] == "rebalance/v1"


def test_allow_lifts_one_key_also_where_a_goal_sets_it(tmp_path):
    text = "apiVersion: rebalance/v2\ngoals: {pending: {protect: {onlyReplica: true}}}"
    before = shown("--policy", written(tmp_path, text))
    after = shown("--policy", "policy.yaml", "--allow", "onlyReplica")
    changed = {key: after[key] for key in before if before[key] != after[key]}
    assert changed == {"protect.onlyReplica": False, "goals.pending.protect.onlyReplica": False}
    error = rebalance("policy", "show", "--allow", "only_replica").expect(2).stderr
    assert "did you mean onlyReplica?" in error


def test_a_plan_keeps_its_v2_policy(tmp_path):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a", cpu=4)] * 2, volumes=[{"name": "tmp", "emptyDir": {}}])
    cluster.node("b", cpu=3)
    cluster.app("big", [None], cpu=4)
    source = ("--snapshot", cluster.write(tmp_path / "cluster.json"))
    rebalance("plan", *source, "--policy", "recommended", "--out", "plan.json").expect(0)
    assert len(json.loads((tmp_path / "plan.json").read_text())["moves"]) == 2
    rebalance("check", "plan.json", *source).expect(0)
