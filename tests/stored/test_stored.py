"""Files as a release wrote them. They are never regenerated: every later release must open them."""

import json
from importlib.metadata import version
from pathlib import Path

import msgspec
import pytest

from rebalance.checker.checker import check_plan
from rebalance.execution.state.persisted_state import PersistedState
from rebalance.goals.registry import check_goals
from rebalance.model.nodes import RESERVATION, name_number
from rebalance.model.surge_records import SurgeRecord
from rebalance.plan.file import is_edited, read_plan
from tests.examples import zone_skew
from tests.inputs import read_files, read_policy

V1 = Path(__file__).parent / "v1"


def test_a_v1_plan_is_unedited_and_holds_on_its_v1_snapshot():
    plan, snapshot = read_plan(V1 / "plan.json"), read_files([V1 / "snapshot.json"])
    assert [(move.pod, move.target) for move in plan.moves] == [
        ("shop/checkout-4", "cpu-c1"),
        ("shop/checkout-2", "cpu-c2"),
    ]
    assert not is_edited(plan)
    assert check_plan(snapshot, plan) == []


def test_a_v1_policy_keeps_its_meaning():
    policy = read_policy(V1 / "policy.yaml")
    check_goals(policy)
    assert list(policy.goals) == ["pending", "spread", "gpuFragmentation"]
    assert (policy.budgets.total, policy.budgets.per_node, policy.steering) == (20, 8, "fence")


def test_a_plan_of_0_2_0_holds_on_its_snapshot_under_its_v2_policy():
    folder = V1.with_name("0.2.0")
    plan, policy = read_plan(folder / "plan.json"), read_policy(folder / "policy.yaml")
    assert [(move.pod, move.strategy) for move in plan.moves[:2]] == [
        ("ml/rerank-0", "surge"),
        ("ml/speech-1", "evict"),
    ]
    assert not is_edited(plan)
    assert check_plan(read_files([folder / "snapshot.json"]), plan) == []
    check_goals(policy)
    assert (policy.api_version, policy.protect) == ("rebalance/v2", plan.policy.protect)


def test_a_plan_of_0_3_0_holds_with_every_strategy_and_keeps_its_price():
    folder = V1.with_name("0.3.0")
    plan, policy = read_plan(folder / "plan.json"), read_policy(folder / "policy.yaml")
    moves = {move.pod: (move.strategy, move.lost_gpu_seconds) for move in plan.moves}
    assert [moves[f"ml/{name}"] for name in ("rerank-0", "embed-5", "ring-0", "ring-1")] == [
        ("surge", 0),
        ("evict", 0),
        *[("suspend", 2400)] * 2,
    ]
    assert not is_edited(plan)
    assert check_plan(read_files([folder / "snapshot.json"]), plan) == []
    check_goals(policy)
    assert (policy.jobs, policy.protect) == (plan.policy.jobs, plan.policy.protect)


def test_what_a_run_of_0_3_0_wrote_on_a_pod_a_job_and_a_node_is_understood():
    folder = V1.with_name("0.3.0")
    snapshot, plan = read_files([folder / "marked.json"]), read_plan(folder / "plan.json")
    ((pod,), (node,)) = snapshot.pods, snapshot.nodes
    assert SurgeRecord.of(pod).allows(plan.moves[0].target)
    assert snapshot.workloads["Job", "ml", "ring"].suspension.installation == 0
    assert (node.fence.kind, node.fence.owner) == (RESERVATION, name_number("shop/tonight"))


def test_this_version_has_its_folder():
    assert V1.with_name(version("kube-rebalance")).is_dir(), "run python -m tests.stored.freezing"


@pytest.mark.parametrize(("release", "evictions"), [("0.1.0", 2), ("0.2.0", 5), ("0.3.0", 7)])
def test_a_stored_config_map_opens_whole(release, evictions):
    stored = json.loads((V1.with_name(release) / "configmap.json").read_text())["data"]["memory"]
    state = msgspec.json.decode(stored, type=PersistedState)
    assert sum(each.evictions for each in state.spent) == evictions
    assert is_within(json.loads(stored), json.loads(msgspec.json.encode(state)))


def is_within(old, new):
    if isinstance(old, dict):
        return all(is_within(each, new[key]) for key, each in old.items())
    if isinstance(old, list):
        return all(is_within(*pair) for pair in zip(old, new, strict=True))
    return old == new


def test_the_stop_of_0_1_0_pauses_runs_and_todays_journal_has_every_stored_field(live, tool):
    live.load(zone_skew())
    stored = json.loads((V1.with_name("0.1.0") / "configmap.json").read_text())
    live.call("POST", "/api/v1/namespaces/kube-system/configmaps", stored)
    assert "maintenance" in tool("run", "--execute", "--journal", "journal").expect(3).stdout
    tool("resume").expect(0)
    tool("run", "--execute", "--journal", "journal").expect(0)

    def fields(path):
        return {e["action"]: set(e) for e in map(json.loads, path.read_text().splitlines())}

    today = fields(tool.folder / "journal")
    assert today.keys() >= fields(V1.with_name("0.1.0") / "journal.jsonl").keys()
    for journal in V1.parent.glob("*/journal.jsonl"):
        assert all(today.get(action, old) >= old for action, old in fields(journal).items())
