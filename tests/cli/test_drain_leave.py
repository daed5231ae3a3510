"""`drain --leave`, for pods that belong to their node."""

import json

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.plan.file import read_plan
from tests.cli.invoking import rebalance
from tests.harness.objects import HOST, LONG_AGO, on_nodes
from tests.inputs import from_objects
from tests.solver.test_drain import dead, sized

MANAGERS = "longhorn.io/component=instance-manager"


def add_managers(cluster, *nodes):
    """A pod on each node like Longhorn's: its owner is unknown, and its PDB lets it never go."""
    for node in nodes:
        name, labels = f"manager-{node}", dict([MANAGERS.split("=")])
        (pod,) = cluster.app(name, [node], namespace="storage", kind=None, labels=labels)
        owner = {"apiVersion": "longhorn.io/v1beta2", "kind": "InstanceManager", "name": name}
        pod["metadata"]["ownerReferences"] = [owner | {"uid": name, "controller": True}]
        pdb = cluster.pdb(name, 1, 0, namespace="storage")
        pdb["spec"] = {"selector": pdb["spec"]["selector"], "minAvailable": 1}


def with_storage():
    cluster = sized(old=8, a=8, b=8)
    cluster.app("web", ["old", "a"])
    add_managers(cluster, "old", "a", "b")
    return cluster


@pytest.fixture
def drain(tmp_path):
    def run(cluster, *words):
        path = cluster.write(tmp_path / "cluster.json")
        return rebalance("drain", "old", "--snapshot", path, *words, env={"COLUMNS": "200"})

    return run


def test_the_first_lines_name_the_pod_that_stays_and_the_command_keeps_the_flag(drain):
    said = drain(with_storage(), "--leave", MANAGERS, "--leave", "app in (x,y)").expect(0).stdout
    first_lines = said.partition("\n\n")[0]
    assert (
        "1 pod stays for --leave, and a reboot would end it: storage/manager-old-0" in first_lines
    )
    assert f"drain old --leave {MANAGERS} --leave 'app in (x,y)' --execute" in said
    assert (said.count("matches no pod"), "(x,y) matches no pod on old" in said) == (1, True)


def test_a_saved_plan_holds_only_with_its_selectors(drain, tmp_path):
    cluster, path = with_storage(), tmp_path / "plan.json"
    path.write_text(drain(cluster, "--leave", MANAGERS, "-o", "json").expect(0).stdout)
    rebalance("check", path, "--snapshot", tmp_path / "cluster.json").expect(0)
    plan, snapshot = read_plan(path), from_objects(cluster.objects)
    assert [(move.pod, move.target) for move in plan.moves] == [("shop/web-0", "b")]
    assert plan.left_pods == ("storage/manager-old-0",)
    for leave, code in [((), "not_better"), ((MANAGERS, "app=web"), "node_bound")]:
        assert [b.code for b in check_plan(snapshot, replace(plan, leave=leave))] == [code]


@pytest.mark.parametrize(("text", "error"), [("", "is empty"), ("a b", "not a label selector")])
def test_a_bad_selector_is_an_error_in_a_flag_and_in_a_plan(drain, tmp_path, text, error):
    assert error in drain(with_storage(), "--leave", text).expect(2).stderr
    path = tmp_path / "plan.json"
    path.write_text(json.dumps({"apiVersion": "rebalance/v1", "kind": "Plan", "leave": [text]}))
    refused = rebalance("check", path, "--snapshot", tmp_path / "cluster.json")
    assert error in refused.expect(2).stderr


def test_an_option_leaves_the_same_pods(drain):
    cluster = with_storage()
    cluster.app("solo", ["old"])
    option = drain(cluster, "--leave", MANAGERS, "-o", "json").expect(1).json()["options"][0]
    assert {each["move"]["pod"] for each in option["pods"]} == {"shop/solo-0", "shop/web-0"}
    assert option["command"].startswith(f"rebalance drain old --leave {MANAGERS} --execute")


def test_a_pod_on_another_node_is_not_moved_aside(drain):
    cluster, flags = sized(old=8, a=6, b=3), ("--allow", "onlyReplica", "-o", "json")
    cluster.app("large", ["old"], cpu=5)
    cluster.app("small", ["a"], cpu=3)
    assert drain(cluster, *flags).expect(0).json()["moves"][0]["pod"] == "shop/small-0"
    plan = drain(cluster, "--leave", "app=small", *flags).expect(1).json()
    assert (plan["moves"], plan["options"]) == ([], [])


def test_a_gang_is_not_restarted_if_one_of_its_members_must_stay(drain):
    cluster, flags = sized(old=8, a=8, b=8), ("--allow", "jobs", "-o", "json")
    indexed = {"completionMode": "Indexed"}
    pods = cluster.app("train", ["old", "a"], kind="Job", owner=indexed, subdomain="train")
    pods[1]["metadata"]["labels"]["role"] = "store"
    assert len(drain(cluster, *flags).expect(0).json()["moves"]) == 2
    (found,) = drain(cluster, "--leave", "role=store", *flags).expect(1).json()["blockers"]
    assert "shop/train-1 would have to stop with it, and --leave keeps it" in found["message"]


def test_a_pod_that_stays_is_not_stuck_while_it_terminates_or_on_a_dead_node(drain):
    cluster = sized(old=8, a=8)
    add_managers(cluster, "old")
    cluster.find("Pod", "manager-old-0")["metadata"]["deletionTimestamp"] = LONG_AGO
    dead(cluster, "old")
    assert "victim_stuck" in drain(cluster).expect(1).stdout
    plan = drain(cluster, "--leave", MANAGERS, "-o", "json").expect(0).json()
    assert (plan["blockers"], plan["warnings"]) == ([], [])


@pytest.mark.parametrize(
    "pin",
    [{"nodeName": "old"}, {"nodeSelector": {HOST: "old"}}, {"affinity": on_nodes(HOST, "old")}],
)
def test_the_remedy_for_a_pod_that_belongs_to_its_node_works(drain, pin):
    cluster = with_storage()
    cluster.app("osd", ["old"], kind="Deployment", **pin)
    blockers = drain(cluster, "-o", "json").expect(1).json()["blockers"]
    flags = [each["remedy"].partition("drain with ")[2].partition(";")[0] for each in blockers]
    assert sorted(flags) == ["--leave app=osd", f"--leave {MANAGERS}"]
    plan = drain(cluster, *" ".join(flags).split(), "-o", "json").expect(0).json()
    assert plan["leftPods"] == ["shop/osd-0", "storage/manager-old-0"]


def test_no_remedy_would_leave_a_pod_that_is_not_bound_to_its_node(drain):
    cluster = sized(old=8, a=8)
    cluster.app("solo", ["old"])
    cluster.app("osd", ["old"], nodeSelector={HOST: "old"})[0]["metadata"]["labels"]["app"] = "solo"
    blockers = drain(cluster, "-o", "json").expect(1).json()["blockers"]
    remedies = {each["subject"]: each["remedy"] for each in blockers}
    assert "--leave" not in remedies["shop/solo-0"]
    assert "--leave SELECTOR" in remedies["shop/osd-0"]
