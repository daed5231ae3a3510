"""Who pins which nodes, and what could be had back."""

import pytest

from tests.cli.invoking import rebalance
from tests.commands.platforms import platform
from tests.harness.jobs import Training
from tests.harness.kueue_objects import MODEL, scattered
from tests.harness.objects import GPU, avoiding

TIME_SLICED = {MODEL: "L4-SHARED", f"{GPU}.replicas": "4"}
ON_DEMAND = ["--allow", "onDemand"]


@pytest.fixture
def status(tmp_path):
    def of(cluster, *flags):
        dump = cluster.write(tmp_path / "cluster.json")
        return rebalance("status", "--snapshot", dump, *flags).expect(0)

    return of


def pinned():
    """Each of a, b, c and d is pinned in another way, and a job of eight GPUs runs on `full`."""
    cluster = Training(a=8, b=8, c=8, d=8, full=8)
    cluster.app("web", ["a", "d"], gpu=1)
    cluster.app("cache", ["b", "d"], gpu=1, volumes=[{"name": "kv", "emptyDir": {}}])
    cluster.train("sweep", ["c"], 2, minutes=180, checkpoint="")
    cluster.app("notebook", ["d"], gpu=1, kind=None, namespace="lab")
    cluster.train("large", ["full"], 8)
    return cluster


def test_each_workload_has_its_share_of_the_stranded_gpus_and_what_would_free_it(status):
    report = status(pinned(), "-o", "json").json()
    fields = ("namespace", "workload", "nodes", "strandedGpus", "code", "flags")
    assert [tuple(pin[each] for each in fields) for pin in report["pins"]] == [
        ("shop", "cache", ["b", "d"], 8.67, "local_storage", ["--allow", "localStorage"]),
        ("shop", "web", ["a", "d"], 8.67, "", []),
        ("ml", "sweep", ["c"], 6, "job_pod", ["--allow", "jobs"]),
        ("lab", "notebook-0", ["d"], 1.67, "no_controller", []),
    ]
    assert report["pools"][0]["stranded"] == 25
    sweep = report["pins"][2]
    assert (sweep["ageSeconds"], sweep["lostGpuSeconds"]) == (3 * 3600, 6 * 3600)


def test_what_is_regainable_is_told_for_the_policy_and_for_each_protection(status):
    fields = ("flags", "nodes", "evictions", "lostGpuSeconds")
    rows = status(pinned(), "-o", "json").json()["regainable"]
    assert [tuple(row[each] for each in fields) for row in rows] == [
        ([], ["a"], 1, 0),
        (["--allow", "jobs"], ["a", "c"], 2, 6 * 3600),
        (["--allow", "localStorage"], ["a", "b"], 2, 0),
        (["--allow", "jobs,localStorage"], ["a", "b", "c"], 3, 6 * 3600),
    ]
    said = " ".join(status(pinned()).stdout.split())
    assert "with --allow jobs: 2 nodes (16 GPUs) for 2 evictions, 6.0 GPU-hours" in said


def test_a_move_to_an_empty_node_regains_nothing(status):
    cluster = Training(a=8, empty=8, full=8, small=1)
    cluster.app("web", ["a", "small"], gpu=1)
    cluster.train("large", ["full"], 8)
    (row,) = status(cluster, "-o", "json").json()["regainable"]
    assert (row["nodes"], row["evictions"]) == ([], 0)


def test_pods_without_gpus_pin_the_gpus_whose_cpu_they_take(status):
    cluster = Training(a=8, b=8)
    cluster.node("cpu", cpu=200)
    cluster.app("serve", ["b"] * 8, cpu=8, gpu=1)
    cluster.app("etl", ["a", "cpu"], cpu=94)
    cluster.app("tiny", ["a", "cpu"], cpu=0.1)
    report = status(cluster, "-o", "json").json()
    assert [(pin["workload"], pin["strandedGpus"]) for pin in report["pins"]] == [("etl", 8)]
    assert [(row["nodes"], row["evictions"]) for row in report["regainable"]] == [(["a"], 1)]


def test_a_gang_is_charged_whole_and_once(status):
    cluster = Training(a=8, b=8, c=8, full=8)
    cluster.train("ring", ["a", "b"], 2, checkpoint="10m")
    cluster.app("notebook", ["c"], gpu=1, kind=None)
    cluster.train("large", ["full"], 8)
    (row,) = status(cluster, "-o", "json").json()["regainable"]
    assert (row["nodes"], row["evictions"], row["lostGpuSeconds"]) == (["a", "b"], 2, 4 * 600)


def with_one_way_out(**labels):
    """Two pods pin the A100s of node a. Only node b has room for them, and it has these labels."""
    cluster = Training()
    cluster.node("a", gpu=8, labels={MODEL: "A100"})
    cluster.node("b", gpu=4, labels={MODEL: "A100"} | labels)
    cluster.app("infer", ["a", "a"], gpu=1)
    cluster.app("notebook", ["b"], gpu=1, kind=None)
    cluster.waits()
    return cluster


@pytest.mark.parametrize(
    ("labels", "code", "flags", "moves_with", "regainable"),
    [
        ({}, "", [], "the policy", [([], ["a"])]),
        ({MODEL: "L4"}, "model_change", [], "nothing yet (model_change)", [([], [])]),
        ({"karpenter.sh/capacity-type": "spot"}, "on_demand", ON_DEMAND, "--allow onDemand",
         [([], []), (ON_DEMAND, ["a"])]),
    ],
    ids=["a like node", "another GPU model", "a spot node"],
)  # fmt: skip
def test_a_pin_moves_only_to_a_node_that_a_plan_could_use(
    status, labels, code, flags, moves_with, regainable
):
    cluster = with_one_way_out(**labels)
    report = status(cluster, "-o", "json").json()
    (pin,) = report["pins"]
    assert (pin["workload"], pin["code"], pin["flags"]) == ("infer", code, flags)
    assert [(row["flags"], row["nodes"]) for row in report["regainable"]] == regainable
    assert f"shop/infer 1d a 6 {moves_with}" in " ".join(status(cluster).stdout.split())


def test_a_pin_that_its_anti_affinity_keeps_from_the_free_gpus_does_not_move(status):
    cluster = Training(a=8, b=8)
    cluster.app("infer", ["a", "b"], gpu=2, affinity=avoiding("infer"))
    cluster.waits()
    report = status(cluster, "-o", "json").json()
    (pin,) = report["pins"]
    assert (pin["strandedGpus"], pin["code"], pin["flags"]) == (12, "no_spot", [])
    assert pin["message"].endswith("1 node(s) didn't match pod anti-affinity rules")
    assert [(row["flags"], row["nodes"]) for row in report["regainable"]] == [([], [])]


@pytest.mark.parametrize(
    ("state", "pins", "regained"),
    [("reserved", {"serve-a": 2, "serve-b": 1, "serve-c": 1}, [["a"]]), ("queued", {}, [])],
    ids=["it lacks only room", "it waits for its turn"],
)
def test_a_job_in_kueue_that_has_no_pods_yet_gives_a_shape(status, state, pins, regained):
    cluster = scattered()
    cluster.job("train", state=state)
    report = status(cluster, "-o", "json").json()
    (pool,) = report["pools"]
    stranded = sum(pins.values())
    assert (pool["free"], pool["scattered"], pool["lost"]) == (4, stranded, stranded)
    assert {pin["workload"]: pin["strandedGpus"] for pin in report["pins"]} == pins
    assert [row["nodes"] for row in report["regainable"]] == regained


def test_the_slices_of_a_cordoned_node_are_neither_taken_nor_to_be_had(status):
    cluster = Training()
    cluster.node("a", gpu=8, labels=TIME_SLICED)
    cluster.node("b", gpu=8, labels=TIME_SLICED, unschedulable=True)
    cluster.app("embed", ["a"], gpu=1)
    said = " ".join(status(cluster).stdout.split())
    assert "16 slices of 4 GPUs (time-sliced), of which 7 can still be had" in said


@pytest.mark.parametrize(("labels", "idle"), [({}, 8), (TIME_SLICED, 0)], ids=["GPUs", "slices"])
def test_only_the_whole_gpus_of_a_half_started_gang_are_called_idle(status, labels, idle):
    cluster = Training()
    cluster.node("a", memory=768, gpu=8, labels=labels)
    cluster.train("ring", ["a"] * 8 + [None], 1, cpu=1, checkpoint="")
    report = status(cluster, "-o", "json").json()
    (row,), (pool,) = report["waiting"], report["pools"]
    assert (row["idleGpus"], pool["idle"]) == (idle, idle)
    assert row["message"].endswith("hold 8 GPUs idle" if idle else "there is none free")


def test_every_row_of_json_names_its_time(status):
    report = status(pinned(), "-o", "json").json()
    rows = [report, *report["pools"], *report["pins"], *report["regainable"]]
    assert {row["snapshotTime"] for row in rows} == {"2026-01-02T00:00:00Z"}


def reached_by_a_plan(seed, folder):
    """For each row, how many nodes it promises, and the outcome of a plan for large jobs."""
    cluster = platform(seed)
    waiting = [each for each in cluster.objects if each["metadata"]["name"].startswith("waits")]
    cluster.objects[:] = [each for each in cluster.objects if each not in waiting]
    cluster.waits("whole")
    dump = cluster.write(folder / "before.json")
    report = rebalance("status", "--snapshot", dump, "-o", "json").json()
    for number in range(5):
        cluster.waits(f"more-{number}")
    dump = cluster.write(folder / "after.json")
    budgets = ("--max-evictions", 50, "--max-per-node", 50, "--max-per-namespace", 50)
    for row in (each for each in report["regainable"] if each["nodes"]):
        plan = rebalance("plan", "--snapshot", dump, *budgets, *row["flags"], "-o", "json").json()
        yield len(row["nodes"]), plan["outcomes"][0]


def test_what_is_called_regainable_is_within_the_solvers_bound_and_mostly_planned(tmp_path):
    pairs = [pair for seed in range(8) for pair in reached_by_a_plan(seed, tmp_path)]
    assert [(nodes, found) for nodes, found in pairs if nodes > found["bound"]] == []
    assert sum(found["gain"] >= nodes for nodes, found in pairs) > 0.8 * len(pairs) > 5
