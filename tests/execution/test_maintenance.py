"""Maintenance on the real control plane: pods that stay, nodes by label, and a pool's roll."""

import re
import subprocess
import sys
import time
from pathlib import Path

from tests.cli.test_drain_leave import MANAGERS, add_managers
from tests.cli.test_on_call import RUNBOOK
from tests.execution.clusters import QUICK
from tests.execution.running import EVICTION
from tests.execution.test_drain import on_old
from tests.harness.objects import Cluster
from tests.harness.programs import program
from tests.harness.tool import SECONDS
from tests.solver.test_rolling import hold


def test_a_new_plan_in_mid_drain_leaves_the_same_pods_and_takes_no_new_node(live, tool):
    cluster, late = Cluster(), Cluster()
    cluster.node("old", labels={"pool": "old"})
    cluster.app("web", ["old", cluster.node("new")], **QUICK)
    add_managers(cluster, "old", "new")
    live.load(cluster)
    late.node("joined", cpu=0.5, labels={"pool": "old"})
    late.app("late", ["old"], **QUICK)
    live.proxy.on(*EVICTION).before(lambda _: live.load(late))
    done = tool("drain", "--nodes", "pool=old", "--leave", MANAGERS, "--execute").expect(0)
    assert "planned the rest again" in done.stderr
    moves = [(move.victim, move.target) for move in live.kubelet.moves]
    assert (moves, on_old(live)) == ([("web-0", "new"), ("late-0", "new")], ["manager-old-0"])
    assert "unschedulable" not in live.node("joined")["spec"]
    assert "a reboot would end it: storage/manager-old-0" in done.stdout.partition("\n\n")[0]
    assert "empty: old, but for 1 pod that --leave keeps" in done.stdout


def test_the_runbook_rolls_a_pool_and_moves_no_pod_twice(live, tool):
    """The nodes still to do are far emptier than the spare, which also has a hold of ours."""
    cluster, pool = Cluster(), {"pool": "general"}
    cluster.node("spare", cpu=2, labels=pool | {"spare": ""}, taints=[hold(time.time())])
    for name in "abc":
        cluster.app(f"from-{name}", [cluster.node(name, labels=pool)], cpu=2, **QUICK)
    live.load(cluster)
    live.kubelet.stop_seconds = 0.05
    section = RUNBOOK.read_text().partition("## A pool has to be rolled")[2].partition("\n## ")[0]
    maintain = 'maintain() { echo "$1" $(kubectl get pods -A -o name --field-selector'
    maintain += ' "spec.nodeName=$1") >> maintained; }\n'
    folders = (Path(program("kubectl")).parent, Path(sys.executable).parent, tool.env["PATH"])
    done = subprocess.run(
        ["sh", "-ec", maintain + "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))],
        cwd=tool.folder,
        env=tool.env
        | {"PATH": ":".join(map(str, folders)), "REBALANCE_POLICY": str(tool.policy())}
        | {"KUBECONFIG": str(live.direct_kubeconfig)},
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert (tool.folder / "maintained").read_text() == "a\nb\nc\n", done.stderr
    moves = [(move.app, move.source, move.target) for move in live.kubelet.moves]
    assert moves[:2] == [("from-a", "a", "spare"), ("from-b", "b", "a")]
    assert moves[2:] in ([("from-c", "c", "a")], [("from-c", "c", "b")])
    for node in map(live.node, "abc"):
        assert (node["spec"], "maintenance" in node["metadata"]["labels"]) == ({}, False)
