import json
from pathlib import Path

import pytest
import yaml

from tests.cli.invoking import rebalance
from tests.examples import EXAMPLES, demo

SNAPSHOTS = Path(__file__).parents[2] / "snapshots"
DEMO = SNAPSHOTS / "demo.json"
SURGE = ("--surge", "needed")  # each GPU node of the demo holds an only replica


def moves(*flags, **keywords):
    plan = rebalance("plan", *SURGE, "-o", "json", *flags, **keywords).expect(0).json()
    return [(move["pod"], move["source"], move["target"]) for move in plan["moves"]]


def namespaces(*flags):
    return {pod.partition("/")[0] for pod, _, _ in moves("--snapshot", DEMO, *flags)}


@pytest.fixture
def saved(tmp_path):
    rebalance("plan", "--snapshot", DEMO, *SURGE, "--out", tmp_path / "plan.json").expect(0)
    return tmp_path / "plan.json"


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_bundled_snapshot_gives_the_plan_of_the_cluster_that_it_was_taken_from(name, tmp_path):
    bundled = moves("--snapshot", SNAPSHOTS / f"{name}.json")
    assert bundled
    assert bundled == moves("--snapshot", EXAMPLES[name]().write(tmp_path / "dump.json"))


def test_a_saved_snapshot_gives_the_plan_of_the_live_cluster(live, tmp_path):
    live.load(demo())
    cluster = ("--kubeconfig", live.kubeconfig)
    done = rebalance("snapshot", *cluster, "--out", tmp_path / "saved.json.gz").expect(0)
    assert "saved 10 nodes and 22 pods" in done.stderr
    assert moves("--snapshot", tmp_path / "saved.json.gz") == moves(*cluster) != []
    assert live.proxy.writes() == []


def test_flags_limit_who_is_evicted(tool):
    assert namespaces() == {"ml", "shop"}
    assert namespaces("-n", "shop") == namespaces("-l", "app=checkout") == {"shop"}
    assert namespaces("--for", "research/train") == {"ml"}
    assert namespaces("--max-evictions", 3) == {"ml"}
    for budget in ("--max-per-node", "--max-per-namespace"):
        assert namespaces("--for", "research/train", budget, 2) == set()


def test_a_flag_cannot_widen_the_selection_of_the_policy(tool):
    assert namespaces("--policy", tool.policy(select={"namespaces": ["ml"]}), "-n", "shop") == set()


def test_a_saved_plan_is_what_json_prints_and_it_holds(saved):
    printed = rebalance("plan", "--snapshot", DEMO, *SURGE, "-o", "json").json()
    assert json.loads(saved.read_text()) == printed
    assert (
        "The plan is valid: 5 moves"
        in rebalance("check", saved, "--snapshot", DEMO).expect(0).stdout
    )


def test_check_names_the_proof_that_an_edit_broke(saved):
    plan = json.loads(saved.read_text())
    last = plan["moves"][-1]
    last |= {"target": last["source"], "landingSet": [last["source"]]}
    saved.write_text(json.dumps(plan))
    report = rebalance("check", saved, "--snapshot", DEMO, "-o", "json").expect(1).json()
    assert not report["holds"]
    broken, edited = report["blockers"]
    assert broken["message"].startswith(f"fix {last['fix']}: ")
    assert "edited" in edited["message"]


def test_check_fails_where_a_victim_is_gone(saved, tmp_path):
    victim = json.loads(saved.read_text())["moves"][0]["pod"]
    snapshot = json.loads(DEMO.read_text())
    snapshot["items"] = [o for o in snapshot["items"] if f"ml/{o['metadata']['name']}" != victim]
    done = rebalance("check", saved, "--snapshot", "-", stdin=json.dumps(snapshot)).expect(1)
    assert f"{victim} (stale)" in done.stdout


def test_the_policy_that_is_shown_has_the_flags_in_it_and_reads_back_the_same(tmp_path):
    flags = ("--max-per-node", 3, "-n", "a,b", "--ready-timeout", "90s")
    shown = rebalance("policy", "show", *flags).expect(0).stdout
    policy = yaml.safe_load(shown)
    assert (policy["budgets"]["perNode"], policy["guards"]["readyTimeout"]) == (3, "1m30s")
    assert policy["goals"]["pending"]["overdueAfter"] == "1h"
    (file := tmp_path / "policy.yaml").write_text(shown)
    assert rebalance("policy", "show", "--policy", file).expect(0).stdout == shown


NAMES = (
    "shop",
    "checkout",
    "orders-db",
    "research",
    "train-",
    "embed",
    "cpu-a1",
    "gpu-4",
    "zone-a",
)


@pytest.mark.parametrize("form", ["table", "json", "markdown", "html", "csv"])
def test_no_name_survives_in_a_redacted_report(tool, form):
    health = [{"name": "checkout", "query": 'errors{app="checkout"}', "max": 1}]
    policy = tool.policy(guards={"health": health}, prometheus={"url": "https://prom.shop.test"})
    for command in (
        ["plan", "-n", "shop,ml", "--snapshot"],
        ["status", "--snapshot"],
        ["diff", DEMO],
    ):
        done = rebalance(*command, DEMO, "--redact", "--policy", policy, "-o", form).expect(0)
        assert [name for name in NAMES if name in done.stdout + done.stderr] == []


def test_a_redacted_snapshot_gives_the_plan_of_a_redacted_report_with_the_same_key(tmp_path):
    key, hidden = {"REBALANCE_REDACT_KEY": "a secret"}, tmp_path / "hidden.json"
    rebalance("snapshot", "--snapshot", DEMO, "--redact", "--out", hidden, env=key).expect(0)
    planned = moves("--snapshot", hidden)
    assert len(planned) == 5
    assert moves("--snapshot", DEMO, "--redact", env=key) == planned
    assert moves("--snapshot", DEMO, "--redact", "--for", "research/train", env=key) == planned[:3]
    assert moves("--snapshot", DEMO, "--redact") != planned
