"""A run whose pod is ended under it."""

import pytest

from tests.e2e.cluster import SECONDS, SHOP, name_of
from tests.e2e.installation import POLICY
from tests.e2e.scenes import (
    SURGING,
    assert_surge_undone,
    assert_train_runs,
    await_newcomer,
    only_replica_in_the_way,
)
from tests.e2e.traffic import FAILED, Traffic
from tests.harness.waiting import wait_until

# A container's first process cannot be killed from inside, so the pod shares its process ids.
_KILL = """
import os, pathlib
names = pathlib.Path("/proc").glob("[0-9]*/comm")
(run,) = (each.parent for each in names if each.read_text().strip() == "rebalance")
os.kill(int(run.name), 9)
"""


@pytest.mark.parametrize("cause", ["deletion", "deadline"])
def test_after_sigterm_the_surge_is_undone_and_status_has_the_halt(cluster, installation, cause):
    victim = only_replica_in_the_way(cluster)
    traffic = Traffic(cluster, "model")
    installation.install(*SURGING)
    run = installation.start()
    await_newcomer(cluster)
    host = name_of(run.pod_in("Running"))

    if cause == "deletion":
        run.delete_pod()
    else:
        cluster.call("PATCH", run.job, {"spec": {"activeDeadlineSeconds": 1}})
    run.wait_until_gone()
    assert_surge_undone(cluster, victim)
    last = installation.status()["lastRun"]
    assert (last["host"], last["outcome"], last["evictions"]) == (host, "halted", 0)
    assert last["halt"]["code"] == "interrupted"
    assert traffic.answers()[FAILED] == 0


def test_after_sigkill_status_says_so_and_the_next_run_finishes(cluster, installation):
    victim = only_replica_in_the_way(cluster)
    traffic = Traffic(cluster, "model")
    installation.install(*SURGING)
    run = installation.start(shareProcessNamespace=True)
    await_newcomer(cluster)
    assert installation.status()["lastRun"]["outcome"] == "running"

    installation.execute_in(run.pod_in("Running"), "python", "-c", _KILL, may_fail=True)
    run.wait().expect(137)
    wait_until(lambda: installation.status()["lastRun"]["outcome"] == "killed", SECONDS)
    assert installation.status()["detachedPods"] == [f"{SHOP}/{victim}"]
    installation.start().wait().expect(0)
    assert_train_runs(cluster, cluster.nodes[0])
    (newcomer,) = cluster.placed("model")
    assert (set(traffic.answers()), cluster.fenced()) == ({victim, newcomer}, [])


def test_a_run_that_misses_its_sigterm_evicts_nothing(cluster, installation):
    """As a container's first process, a shell loses the signal just as Python does at its start."""
    before = cluster.deploy("infer", cluster.nodes, cluster.server(gpus=1))
    cluster.job("train", gpus=cluster.gpus)
    installation.install()
    late = {"command": ["sh", "-c", 'sleep 15; exec rebalance "$@"', "sh"]}
    run = installation.start(container=late)

    run.delete_pod()
    run.wait_until_gone()
    assert cluster.placed("infer") == before
    assert installation.status()["lastRun"]["halt"]["code"] == "interrupted"


def test_a_command_that_is_not_yet_in_a_run_ends_on_sigterm(cluster, installation):
    installation.install()
    run = installation.start("plan", "--snapshot", "-", *POLICY, container={"stdin": True})
    reads = "import pathlib; print(pathlib.Path('/proc/1/status').read_text())"

    def catches_sigterm():
        status = installation.execute_in(run.pod_in("Running"), "python", "-c", reads)
        return int(status.partition("SigCgt:")[2].split()[0], 16) >> 14 & 1

    wait_until(catches_sigterm, 30)
    installation.execute_in(run.pod_in("Running"), "sh", "-c", "kill -TERM 1", may_fail=True)
    run.wait().expect(143)
