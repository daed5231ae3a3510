"""What the real kubectl writes of a real cluster is read as the cluster itself is."""

import subprocess

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads.reading import Reading
from rebalance.snapshot.completeness import FULL_DUMP
from tests.harness.objects import Cluster, spread
from tests.harness.programs import program
from tests.inputs import read_files


def test_kubectl_dumps_agree_with_the_live_cluster_or_are_found_partial(live, tmp_path):
    def dumped(command):
        arguments = [program("kubectl"), f"--kubeconfig={live.direct_kubeconfig}", *command.split()]
        done = subprocess.run(
            arguments, env={"HOME": str(tmp_path)}, capture_output=True, check=True
        )
        (tmp_path / "dump").write_bytes(done.stdout)
        return read_files([tmp_path / "info" if "directory" in command else tmp_path / "dump"])

    cluster = Cluster()
    cluster.node("a")
    cluster.app("web", ["a", "a"], kind="Deployment", topologySpreadConstraints=[spread("web")])
    cluster.app("db", ["a"], namespace="data", kind="StatefulSet")
    live.load(cluster)
    expected = Reading(connect(str(live.kubeconfig), None)).snapshot()
    assert [pod.key for pod in expected.pods] == ["data/db-0", "shop/web-0", "shop/web-1"]

    full = FULL_DUMP.removeprefix("kubectl ")
    for command in (
        full,
        full.replace("-o json", "-o yaml --show-managed-fields"),
        "cluster-info dump -A",
        "cluster-info dump -A -o yaml",
        f"cluster-info dump -A --output-directory={tmp_path}/info",
    ):
        snapshot = dumped(command)
        assert (snapshot.pods, snapshot.nodes) == (expected.pods, expected.nodes), command
        assert not snapshot.partial, command
    assert "objects only from shop" in dumped(full.replace("-A", "-n shop")).partial
    assert "without --all-namespaces" in dumped("cluster-info dump --namespaces shop").partial
