"""Each fault gives one clear message and the right exit status, before anything is evicted."""

import json
import socket
from pathlib import Path

import pytest

from tests.cli.invoking import rebalance
from tests.examples import zone_skew

DEMO = Path(__file__).parents[2] / "snapshots/demo.json"


def problem_of(outcome, status):
    assert outcome.expect(status).stdout == ""
    assert outcome.stderr.lower().count("error: ") == 1, outcome.stderr
    return outcome.stderr


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("budgets:\n  perNod: 2\n", ["line 2", "budgets.perNod", "did you mean perNode?"]),
        ("goals:\n  spred: {}\n", ["line 2", "did you mean spread?"]),
        (
            "goals:\n  gpuFragmentation:\n    shapes:\n    - requests: {memory: 12GB}\n",
            ["line 4", "requests.memory", "12GB"],
        ),
    ],
    ids=["unknown key", "unknown goal", "bad quantity"],
)
def test_a_fault_in_the_policy_is_placed(tmp_path, policy, said):
    (file := tmp_path / "policy.yaml").write_text(policy)
    message = problem_of(rebalance("plan", "--snapshot", DEMO, "--policy", file), 2)
    assert all(each in message for each in [str(file), *said]), message


def test_a_bad_quantity_in_a_snapshot_names_its_object(tmp_path):
    cluster = zone_skew()
    cluster.find("Node", "cpu-b1")["status"]["allocatable"]["memory"] = "lots"
    message = problem_of(rebalance("plan", "--snapshot", cluster.write(tmp_path / "c.json")), 2)
    assert all(each in message for each in ("c.json", "cpu-b1", "lots"))


def test_a_cut_off_snapshot_leaves_the_saved_plan_as_it_was(tmp_path):
    (cut := tmp_path / "cut.json").write_bytes(DEMO.read_bytes()[:-900])
    (saved := tmp_path / "plan.json").write_text("the reviewed plan")
    message = problem_of(rebalance("plan", "--snapshot", cut, "--out", saved), 2)
    assert "cut.json" in message
    assert "cut off" in message
    assert saved.read_text() == "the reviewed plan"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--max-evictions", "-1"], "--max-evictions"),
        (["--time-limit", "soon"], "90s"),
        (["--time-limit", "nan"], "above zero"),
        (["-l", "app in ("], "-l: "),
        (["-l", ""], "empty"),
        (["-n", ""], "empty"),
        (["--for", "research/trian"], "research/trian"),
        (["--context", "prod"], "--snapshot cannot go with"),
        (["--pushgateway", "gateway:9091"], "expected a URL"),
        (["--policy", "absent.yaml"], "absent.yaml"),
        (["--out", "absent/plan.json"], "absent"),
    ],
)
def test_a_bad_flag_is_named(flags, said):
    assert said in problem_of(rebalance("plan", "--snapshot", DEMO, *flags), 2)


def test_an_output_never_replaces_an_input(tmp_path):
    (dump := tmp_path / "cluster.json").write_bytes(DEMO.read_bytes())
    assert "--out" in problem_of(rebalance("plan", "--snapshot", dump, "--out", dump), 2)
    assert dump.read_bytes() == DEMO.read_bytes()


def test_an_unknown_context_never_falls_back_to_another(live, tool):
    live.load(zone_skew())
    message = problem_of(tool("run", "--execute", "--context", "tset"), 2)
    assert "tset" in message
    assert live.proxy.requests == []


def test_an_unreachable_server_is_named(tool, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        config = {
            "current-context": "gone",
            "contexts": [{"name": "gone", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
        }
        (kubeconfig := tmp_path / "config").write_text(json.dumps(config))
        assert server in problem_of(tool("plan", "--kubeconfig", kubeconfig), 1)


@pytest.mark.parametrize(
    ("readable", "command", "missing"),
    [(["namespaces", "pods"], ["plan"], "list"), (["*"], ["run", "--execute"], "pods/eviction")],
    ids=["to read", "to evict"],
)
def test_a_missing_permission_is_named(live, tool, readable, command, missing):
    live.load(zone_skew())
    rule = {"apiGroups": ["*"], "resources": readable, "verbs": ["get", "list", "watch"]}
    kubeconfig = live.kubeconfig_with({"token": live.account([rule])})
    assert missing in problem_of(tool(*command, "--kubeconfig", kubeconfig), 1)
    assert live.proxy.seen("create", "pods/eviction") == []
    assert live.taints() == {}
