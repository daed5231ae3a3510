"""`--add-nodes` and `--remove-nodes` edit the snapshot as the cluster's controllers would."""

import pytest

from tests.cli.invoking import rebalance
from tests.harness.devices import DeviceCluster, claim_for, wanting
from tests.harness.jobs import Training
from tests.harness.objects import ZONE, Cluster, taint


@pytest.fixture
def run(tmp_path):
    def run(cluster, *words):
        return rebalance(*words, "--snapshot", cluster.write(tmp_path / "cluster.json"))

    return run


def verdicts(done):
    return {
        (row["subject"], row["verdict"]): row["pods"] for row in done.expect(0).json()["waiting"]
    }


def small_cluster():
    cluster = Cluster()
    nodes = [cluster.node(name, name[0], cpu=4) for name in ("a1", "a2", "b1")]
    cluster.app("agent", nodes, kind="DaemonSet")
    cluster.app("web", nodes, cpu=2, kind="Deployment")
    return cluster


@pytest.mark.parametrize(
    "named", [["a1,a2"], ["node/a1", "a2"], ["a1, a2"], [f"{ZONE}=a"], [f"{ZONE} in (a)", "a1"]]
)
def test_the_pods_of_removed_nodes_wait_but_for_those_of_a_daemon_set(run, named):
    flags = [word for each in named for word in ("--remove-nodes", each)]
    done = run(small_cluster(), "status", *flags, "-o", "json")
    assert verdicts(done) == {("shop/web", "short_of_capacity"): 2}
    assert done.json()["whatIf"]["removedNodes"] == ["a1", "a2"]


def test_a_new_node_has_its_daemon_set_pods_and_not_the_troubles_of_its_like(run):
    cluster = small_cluster()
    cordon = taint("node.kubernetes.io/unschedulable")
    cluster.find("Node", "b1")["spec"] = {"unschedulable": True, "taints": [cordon]}
    cluster.app("fits", [None], cpu=3)
    cluster.app("whole", [None], cpu=4)
    waiting = verdicts(run(cluster, "status", "--add-nodes", "2:b1", "-o", "json"))
    assert [subject for subject, verdict in waiting if verdict == "fits"] == ["shop/fits"]
    assert len(waiting) == 2


def test_a_new_node_has_devices_of_its_own(run):
    cluster = DeviceCluster()
    cluster.gpu_node("gpu", 2)
    cluster.claiming("old", claim_for(wanting(2)), ("gpu", (0, 1)))
    cluster.claiming("new", claim_for(wanting(2)))
    assert ("shop/new", "fits") not in verdicts(run(cluster, "status", "-o", "json"))
    added = run(cluster, "status", "--add-nodes", "1:gpu", "-o", "json")
    assert verdicts(added) == {("shop/new", "fits"): 1}
    flags = ("--add-nodes", "2:gpu", "--remove-nodes", "gpu")
    replaced = verdicts(run(cluster, "status", *flags, "-o", "json"))
    assert replaced == {("shop/new", "fits"): 1, ("shop/old", "fits"): 1}


def test_a_bare_pod_is_lost_and_so_is_every_pod_of_a_job_with_no_retry_left(run):
    cluster = Training(a=8, b=8)
    cluster.app("notebook", ["a"], kind=None)
    cluster.train("brittle", ["a", "b"], 1, terms={"backoffLimit": 0})
    cluster.train("sturdy", ["a"], 1)
    done = run(cluster, "status", "--remove-nodes", "a", "-o", "json")
    lost = {each["pod"] for each in done.expect(0).json()["whatIf"]["lostPods"]}
    assert lost == {"shop/notebook-0", "ml/brittle-0", "ml/brittle-1"}
    assert verdicts(done) == {("ml/sturdy", "fits"): 1}
    assert "shop/notebook-0" in run(cluster, "status", "--remove-nodes", "a").stdout


@pytest.mark.parametrize("command", ["apply", "check"])
def test_a_plan_for_other_nodes_cannot_be_carried_out(run, tmp_path, command):
    saved = tmp_path / "plan.json"
    run(small_cluster(), "plan", "--add-nodes", "1:a1", "--out", saved).expect(0)
    (tmp_path / "kubeconfig").write_text("")
    refused = rebalance(command, saved, "--kubeconfig", tmp_path / "kubeconfig").expect(2)
    assert "with 1 more node" in refused.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--add-nodes", "2:a11"), "there is no node a11; did you mean a1?"),
        (("--add-nodes", "a1"), "is not a count above zero and a node"),
        (("--add-nodes", "0:a1"), "is not a count above zero and a node"),
        (("--add-nodes", "999999999:a1"), "at most 5,000 nodes"),
        (("--remove-nodes", "a1,c1"), "there is no node 'c1'"),
        (("--remove-nodes", "pool=none"), "no node has the name or the labels pool=none"),
        (("--remove-nodes", ""), "--remove-nodes"),
        (("--remove-nodes", "a1", "--metrics-file", "never"), "would pass for the real cluster's"),
    ],
)
def test_bad_input_names_its_cause(run, flags, cause):
    assert cause in " ".join(run(small_cluster(), "status", *flags).expect(2).stderr.split())


@pytest.mark.parametrize(
    "command", [("status",), ("plan",), ("capacity",), ("explain", "shop/web")]
)
def test_every_command_answers_with_no_node_left(run, command):
    done = run(small_cluster(), *command, "--remove-nodes", "a1,a2,b1").expect(0)
    assert "without a1, a2, b1" in " ".join(done.stdout.split())
