"""What a person who is paged runs, on a real control plane."""

import json
import re
import shlex
import time
from pathlib import Path

import msgspec

from rebalance.execution.state.persisted_state import PersistedState, Spent
from rebalance.model.workloads import WorkloadId
from tests.explanation.test_options import paged
from tests.harness.objects import NEVER_READY, Cluster
from tests.solver.planning import four_by_one
from tests.solver.test_drain import sized

RUNBOOK = Path(__file__).parents[2] / "docs/runbook.md"


def is_cordoned(live, name):
    return live.node(name)["spec"].get("unschedulable", False)


def test_the_runbook_leads_from_the_page_to_a_running_job(live, tool):
    live.load(paged())
    section = RUNBOOK.read_text().partition("\n## A job waits")[2].partition("\n## ")[0]
    section = section.replace("research/", "shop/").replace("--context demo", "--context test")
    lines = re.findall(r"^(?:\$ )?rebalance (.*)", section, re.MULTILINE)
    status, explain, run, within_policy = map(shlex.split, lines)
    no_policy = {"REBALANCE_POLICY": ""}
    assert "shop/train (fragmented)" in tool(*status).expect(0).stdout
    explained = tool(*explain, env=no_policy).expect(0).stdout
    assert shlex.join(["rebalance", *run]) in explained.splitlines()
    assert "Nothing was evicted" in tool(*within_policy, env=no_policy).expect(0).stdout
    (tool.folder / "quick.yaml").write_text("guards: {settle: 1s}")  # and otherwise the defaults
    tool(*run, env={"REBALANCE_POLICY": "quick.yaml"}).expect(0)
    live.wait_ready("train", 1)
    assert (live.nodes_of("train"), live.evicted(), live.kubelet.outages) == (
        ["a"],
        ["model-0"],
        [],
    )


def store(live, state):
    memory = {"memory": msgspec.json.encode(state).decode()}
    live.load([Cluster().add("v1", "ConfigMap", "rebalance", "kube-system", data=memory)])


ASKING = {
    "explain": ("explain", "shop/train"),
    "plan": ("plan", "--for", "shop/train"),
    "run": ("run", "--for", "shop/train"),
}


def answer(tool, command, *flags):
    return tool(*ASKING[command], *flags, "-o", "json").expect(0).json()


def test_no_option_moves_a_workload_that_a_run_would_leave_to_cool_down(live, tool):
    live.load(paged())
    store(live, PersistedState().with_miss(WorkloadId("shop/model"), "earlier", time.time(), 3600))
    for command in ASKING:
        options = answer(tool, command, "--policy", "recommended")["options"]
        assert [each["flags"] for each in options] == [["--allow", "jobs,kubeSystem"]], command
    assert "cooling_down" in tool("explain", "shop/model-0").expect(0).stdout


def test_no_option_goes_beyond_what_is_left_of_the_days_budget(live, tool):
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4, kind="Job")
    live.load(cluster)
    store(live, PersistedState().with_spent(Spent(run="earlier", at=time.time(), evictions=8)))
    (tool.folder / "p.yaml").write_text("budgets: {total: 1, perDay: 10}")
    for command in ASKING:
        found = answer(tool, command, "--policy", "p.yaml")
        assert (found["options"], found["advice"][0]) == (
            [],
            "no flag would help: budgets.perDay has 2 evictions left",
        )

    (tool.folder / "p.yaml").write_text("budgets: {total: 1, perDay: 11}\nguards: {settle: 0s}")
    (option,) = answer(tool, "run", "--policy", "p.yaml", "--deadline", "30m")["options"]
    assert option["command"] == (
        "rebalance run --for shop/train --execute --context test --policy p.yaml --deadline 30m"
        " --max-evictions 3"
    )
    tool(*shlex.split(option["command"])[1:]).expect(0)
    live.wait_ready("train", 1)


def test_a_drain_is_a_dry_run_and_then_cordons_and_empties(live, tool):
    cluster = sized(old=8, a=6, b=3)
    cluster.app("large", ["old"], cpu=5)
    cluster.app("small", ["a"], cpu=3)
    live.load(cluster)
    assert "would empty old" in tool("drain", "old").expect(0).stdout
    assert "can_be_emptied" in tool("explain", "node/old").expect(0).stdout
    assert "did you mean old?" in tool("drain", "olde").expect(2).stderr
    assert not live.proxy.writes()

    said = tool("drain", "old", "--execute").expect(0).stdout
    assert "It helped" in said
    assert "kubectl --context test uncordon old" in said
    assert (live.nodes_of("small"), live.nodes_of("large")) == (["b"], ["a"])
    assert (is_cordoned(live, "old"), live.taints()) == (True, {})


def test_a_drain_without_a_proof_touches_nothing(live, tool):
    cluster = sized(old=8, a=4)
    cluster.app("web", ["old", "old"], cpu=3)
    live.load(cluster)
    assert "shop/web-1 (not_found)" in tool("drain", "old", "--execute").expect(1).stdout
    assert not live.proxy.writes()


def test_a_halted_drain_says_what_is_left_and_a_second_call_carries_on(live, tool):
    cluster = sized(old=8, a=8)
    cluster.app("slow", ["old"], cpu=3, labels={NEVER_READY: ""})
    cluster.app("web", ["old"])
    live.load(cluster)
    said = tool("drain", "old", "--execute", "--ready-timeout", "4s").expect(3).stdout
    assert "still to move: shop/web-0" in said
    assert "kubectl --context test uncordon old" in said

    live.kubelet.make_ready(live.pods("slow")[0])
    tool("drain", "old", "--execute").expect(0)
    assert live.nodes_of("web") == live.nodes_of("slow") == ["a"]


def test_a_drain_that_may_not_cordon_says_so_before_it_evicts(live, tool):
    cluster = sized(old=8, a=8)
    cluster.app("web", ["old"])
    live.load(cluster)
    reader = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "create"]}
    kubeconfig = live.kubeconfig_with({"token": live.account([reader])})
    said = tool("drain", "old", "--execute", "--kubeconfig", str(kubeconfig)).expect(1).stderr
    assert "the cordon of old is refused" in said
    assert (live.evicted(), is_cordoned(live, "old")) == ([], False)


def manifest(tool, pods, gpu=4):
    job = Cluster().controller("Job", "tonight", pods, gpu=gpu)
    job["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "secret"}]
    (tool.folder / "job.json").write_text(json.dumps(job))
    return job


def test_room_is_made_and_held_for_a_job_that_does_not_exist_yet(live, tool):
    live.load(four_by_one())
    manifest(tool, 2)
    assert tool("plan", "-f", "job.json", "-o", "json").expect(0).json()["moves"] == []

    job = manifest(tool, 1)
    tool("plan", "-f", "job.json", "--hold-for", "8h", "--out", "plan.json").expect(0)
    assert "secret" not in (tool.folder / "plan.json").read_text()
    tool("check", "plan.json").expect(0)
    assert "It helped" in tool("apply", "plan.json", "--yes").expect(0).stdout
    ((node, (fence,)),) = live.taints().items()
    assert fence["value"].startswith("reserved-")

    again = tool("run", "-f", "job.json", "--execute", "-o", "json").expect(0).json()
    assert (again["plan"]["moves"], list(live.taints())) == ([], [node])
    live.load([job])
    live.wait_ready("tonight", 1)
    assert live.nodes_of("tonight") == [node]


def test_no_room_is_made_for_later_that_a_waiting_pod_would_take(tool):
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    cluster.write(tool.folder / "cluster.json")
    manifest(tool, 1)
    plan = tool("plan", "-f", "job.json", "--snapshot", "cluster.json", "-o", "json").json()
    assert (plan["moves"], [each["code"] for each in plan["blockers"]]) == ([], ["gap_taken"])


def test_status_shows_a_workload_with_no_rule_and_a_setting_mends_it(tool):
    cluster = Cluster()
    for zone in "abc":
        cluster.node(zone, zone)
    cluster.app("web", ["a", "a", "b"], kind="Deployment")
    cluster.app("api", ["a", "a", "b"], kind="Deployment")
    cluster.write(tool.folder / "cluster.json")
    status = tool("status", "--snapshot", "cluster.json", "-o", "json").expect(0).json()
    assert [each["workload"] for each in status["uneven"]] == ["shop/api", "shop/web"]

    (tool.folder / "p.yaml").write_text("goals: {spread: {undeclared: [{labels: app=web}]}}")
    plan = tool("plan", "--snapshot", "cluster.json", "--policy", "p.yaml", "-o", "json").json()
    assert [(m["workload"], m["source"], m["target"]) for m in plan["moves"]] == [
        ("shop/web", "a", "c")
    ]
