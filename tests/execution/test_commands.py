"""The commands, as a person or a CronJob runs them."""

import json
import signal
import time
from itertools import repeat

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes.fences import fence
from rebalance.files.reading import MEBIBYTE, read_text
from rebalance.model.errors import InputError
from rebalance.model.nodes import Fence
from rebalance.model.snapshot import Origin, Snapshot
from rebalance.plan.file import seal, stamped, write_plan
from rebalance.plan.plan import Plan
from rebalance.plan.validity import require_cluster, require_fresh
from tests.cli.invoking import rebalance
from tests.execution.clusters import pulled_back, skewed
from tests.execution.running import EVICTION, LEASE, check_requests, fenced, shorten_lease
from tests.harness.objects import taint
from tests.harness.waiting import wait_until
from tests.harness.web_server import ONE, web_server

JSON = "-o", "json"


def reader(live):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]
    return live.kubeconfig_with({"token": live.account(rules)})


def test_run_is_dry_with_the_right_to_list_and_executes_with_the_flag(live, tool):
    live.load(skewed())
    dry = tool("run", *JSON, "--kubeconfig", reader(live)).expect(0)
    assert (len(dry.json()["moves"]), live.proxy.writes()) == (2, [])

    done = tool("run", "--execute", *JSON, "--save-to", "runs", "--journal", "all.jsonl").expect(0)
    assert live.nodes_of("web") == ["a", "b", "c"]
    assert done.json()["diff"]["verdict"]["helped"]
    assert done.stderr.index(f"context test at {live.proxy.url}") < done.stderr.index("evicting")

    folder = tool.folder / "runs" / done.json()["run"]["id"]
    assert (folder / "journal.jsonl").read_text() == (tool.folder / "all.jsonl").read_text()
    assert json.loads((folder / "plan.json").read_text())["hash"] == done.json()["plan"]["hash"]
    assert json.loads((folder / "run.json").read_text())["evictions"][0]["landedOn"] in "bc"
    diff = tool("diff", folder / "before.json.gz", folder / "after.json.gz", *JSON).expect(0)
    assert diff.json()["changes"] == done.json()["diff"]["changes"]


def test_apply_asks_first_and_exits_4_for_a_stale_fix(live, tool):
    live.load(skewed("web", "cart"))
    moves = tool("plan", "--out", "plan.json", *JSON).expect(0).json()["moves"]
    unanswered = tool("apply", "plan.json").expect(2)
    assert "--yes" in unanswered.stderr
    assert "shop: 4" in unanswered.stderr
    tool("apply", "plan.json", stdin="no\n").expect(1)
    assert live.proxy.writes() == []

    live.call("DELETE", "/api/v1/nodes/c")
    done = tool("apply", "plan.json", *JSON, stdin="y\n").expect(4).json()
    assert len(done["run"]["skipped"]) == 2
    assert live.nodes_of("web") == live.nodes_of("cart") == ["a", "a", "b"]
    assert {f"shop/{name}" for name in live.evicted()} < {move["pod"] for move in moves}


def test_apply_refuses_an_edited_plan_and_another_clusters(live, tool):
    there = Snapshot(taken_at=time.time(), origin=Origin("another-uid", "prod", "https://prod"))
    write_plan(tool.folder / "plan.json", seal(stamped(Plan(), there)))
    assert "another cluster" in tool("apply", "plan.json", "--yes").expect(2).stderr
    edited = (tool.folder / "plan.json").read_text().replace("another-uid", "")
    (tool.folder / "plan.json").write_text(edited)
    assert "edited" in tool("apply", "plan.json", "--yes").expect(2).stderr
    assert live.proxy.writes() == []


def test_a_plan_expires_after_its_lifetime_and_one_from_a_dump_fits_any_cluster():
    plan = seal(stamped(Plan(), Snapshot(taken_at=1000)))
    require_fresh("plan.json", plan, 1000 + 3599)
    require_cluster("plan.json", plan, Origin("any"))
    with pytest.raises(InputError, match=r"plan\.json: the plan expired at 1970-01-01T01:16:40Z"):
        require_fresh("plan.json", plan, 1000 + 3600)


def test_stop_ends_the_run_lists_what_is_in_flight_and_pauses_runs_until_resume(live, tool, runner):
    live.load(pulled_back())
    live.kubelet.start_seconds = 600
    running = tool.start("run", "--execute", *JSON)
    wait_until(lambda: live.kubelet.landed)
    stopped = tool("stop", "--reason", "an incident", "--wait", "1m").expect(0)
    (victim,) = live.evicted()
    assert f"Still in flight:\n  shop/{victim}\n" in stopped.stdout
    assert running.wait().expect(3).json()["run"]["halt"]["code"] == "stopped"
    assert fenced(live) == []

    live.kubelet.start_seconds = 0.05
    live.kubelet.make_ready(live.pod(live.kubelet.landed[0].name))
    assert (runner().halt.code, live.evicted()) == ("stopped", [victim])
    assert "an incident" in tool("resume").expect(0).stdout
    runner()
    assert live.nodes_of("web") == ["fast", "slow-0", "slow-1"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_ends_the_evictions_lifts_the_fences_and_still_reports(live, tool, number):
    live.load(pulled_back())
    live.kubelet.start_seconds = 600
    # A shell starts a background job with SIGINT ignored, and children inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    running = tool.start("run", "--execute", *JSON)
    signal.signal(signal.SIGINT, inherited)
    wait_until(lambda: live.kubelet.landed)
    assert "fast" in fenced(live)
    running.signal(number)
    run = running.wait().expect(3).json()["run"]
    assert (run["halt"]["code"], run["inFlight"]) == ("interrupted", [f"shop/{live.evicted()[0]}"])
    assert (fenced(live), len(live.evicted())) == ([], 1)
    assert "holderIdentity" not in live.call("GET", LEASE)["spec"]


def test_a_signal_while_planning_ends_the_run_before_any_eviction(live, tool):
    live.load(pulled_back())
    # The state is read just before planning.
    live.proxy.on("get", "configmaps").after(lambda _: running.signal(signal.SIGTERM))
    running = tool.start("run", "--execute", *JSON)
    run = running.wait().expect(3).json()["run"]
    assert (run["halt"]["code"], live.evicted()) == ("interrupted", [])


def test_the_secrets_of_prometheus_are_in_no_output_or_saved_file(live, tool):
    live.load(pulled_back())
    policy = tool.policy(prometheus={"url": "http://s3cret:s3cret@127.0.0.1:9?t=s3cret#s3cret"})
    commands = [
        ("run", "--execute", "--save-to", "runs"),
        ("plan", "--out", "p.json"),
        ("policy", "show"),
    ]
    texts = [str(tool(*each, "--policy", policy, "-o", "json").expect(0)) for each in commands[:2]]
    texts += [str(tool(*commands[2], "--policy", policy).expect(0))]
    texts += [
        path.read_text()
        for path in tool.folder.rglob("*.json*")
        if path.suffix != ".gz" and path != policy
    ]
    assert all("s3cret" not in text for text in texts)
    assert sum("//REDACTED@127.0.0.1:9?REDACTED" in text for text in texts) >= 4


def test_apply_needs_the_policy_for_a_token_that_the_plan_has_not_kept(live, tool):
    live.load(pulled_back())
    with web_server() as server:
        health = [{"name": "errors", "query": "1", "max": 2}]
        url = f"{server.url}?token=s3cret"
        policy = tool.policy(prometheus={"url": url}, guards={"health": health})
        plan, given = tool.folder / "p.json", ("--kubeconfig", live.kubeconfig, "--policy", policy)
        rebalance("plan", "--out", plan, *given).expect(0)
        assert "--policy" in rebalance("apply", plan, "--yes", *given[:2]).expect(2).stderr
        server.answer = ONE | {"warnings": ["no store answered ?token=s3cret"]}
        halted = tool("apply", plan, "--yes", "--policy", policy, "--save-to", "runs", *JSON)
    assert halted.expect(3).json()["run"]["halt"]["code"] == "health_unknown"
    assert server.requests[0][0].endswith("&token=s3cret")
    files = [path for path in tool.folder.rglob("*.json*") if path != policy]
    texts = [str(halted), *map(read_text, files, repeat(MEBIBYTE))]
    texts += [str(live.call("GET", f"/api/v1/{kind}")) for kind in ("events", "configmaps")]
    assert all("s3cret" not in text for text in texts)


STEPS = {
    "taking the Lease": ("patch", "leases", lambda request: "acquireTime" in str(request.body)),
    "fencing": ("patch", "nodes", None),
    "counting the eviction": ("patch", "configmaps", lambda r: '"spent":[{' in str(r.body)),
    "evicting": (*EVICTION, None),
    "lifting": ("patch", "nodes", lambda request: not request.body["spec"]["taints"]),
}


@pytest.mark.parametrize("step", STEPS)
def test_after_a_kill_the_next_run_finishes_within_the_days_budget(live, tool, runner, step):
    live.load(pulled_back())
    verb, resource, where = STEPS[step]
    budgets = {"perDay": 2}
    live.proxy.on(verb, resource, where=where).after(lambda _: running.signal(signal.SIGKILL))
    running = tool.start("run", "--execute", "--policy", tool.policy(budgets=budgets))
    assert running.wait().status == -signal.SIGKILL
    wait_until(lambda: len(live.kubelet.landed) == len(live.evicted()))
    live.wait_ready("web", 3)
    wait_until(lambda: all(each.status for each in live.proxy.seen("patch", "nodes")))
    left = fenced(live)

    shorten_lease(live)
    run = runner(budgets=budgets)
    assert (run.halt, run.expired_fences, fenced(live)) == (None, len(left), [])
    # An eviction that was counted and never sent is lost to the day, which is the safe side.
    assert len(live.evicted()) == (1 if step == "counting the eviction" else 2)
    assert all(move.target != "fast" for move in live.kubelet.moves)
    check_requests(live)


def test_doctor_finds_leftover_fences_and_release_lifts_only_those(live, tool):
    cluster, theirs = skewed(), taint("theirs")
    cluster.find("Node", "a")["spec"]["taints"] = [theirs]
    live.load(cluster)
    fence(connect(live.direct_kubeconfig), dict.fromkeys(["a", "b"], Fence(time.time() - 1)), 0)
    checks = {c["name"]: c for c in tool("doctor", "--execute", *JSON).expect(0).json()["checks"]}
    assert [name for name in checks if checks[name]["status"] != "ok"] == ["fences"]
    assert "a, b (2 expired)" in checks["fences"]["message"]
    assert live.proxy.writes() == []

    assert "Lifted 2 fences" in tool("release").expect(0).stdout
    assert live.taints() == {"a": [theirs]}


def test_doctor_fails_for_what_would_stop_the_kind_of_run_asked_about(live, tool):
    only_lists = "--kubeconfig", reader(live)
    assert "create pods/eviction" in tool("doctor", *only_lists).expect(0).stdout
    wrong = tool.policy(budgest={})
    report = tool("doctor", "--execute", "--policy", wrong, *only_lists, *JSON).expect(1).json()
    failed = {check["name"] for check in report["checks"] if check["status"] == "failed"}
    assert failed == {"policy", "evict", "fence", "lease", "memory"}
