"""The columns of CSV, by which the reports of many weeks and clusters are joined."""

import csv
import io

import pytest

from tests.cli.invoking import rebalance
from tests.harness.objects import NOW
from tests.report.results import replaced, skewed
from tests.report.wasteful import wasteful, without_nodes

ORIGIN = "clusterId,context,snapshotTime,partial"
RELEASED = {
    "status": "resource,model,nodes,total,used,free,unavailable,stranded,fragmentationRate,"
    "largestJob,slots,strandedHourlyCost",
    "plan": "pod,source,target,goal,fix,uid,strategy,expectedSeconds,landingSet,fences,sampled,"
    "workload,requests,readyReplicas,replicas,outage,pdb,disruptionsAllowed,clusterQueue,"
    "sourceModel,otherModels",
    "diff": "victim,workload,source,ours,pod,node,ready,predicted,missed,secondsToSchedule,"
    "secondsToReady",
}


def printed(folder, command, form, *clusters):
    files = [each.write(folder / f"{index}.json") for index, each in enumerate(clusters)]
    arguments = files if command == "diff" else ["--snapshot", *files]
    return rebalance(command, *arguments, "-o", form).expect(0)


def rows(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


@pytest.mark.parametrize("command", RELEASED)
def test_new_columns_follow_the_released_ones_and_name_the_cluster_and_time(command, tmp_path):
    clusters = [wasteful() if command == "status" else skewed()]
    uid = clusters[0].namespace("kube-system")["metadata"]["uid"]
    if command == "diff":
        clusters.append(replaced(clusters[0], ("web-0", "web-x", "b-0", 2)))
    done = printed(tmp_path, command, "csv", *clusters)
    assert done.stdout.startswith(f"{RELEASED[command]},{ORIGIN},")
    origins = {(row["clusterId"], row["snapshotTime"], row["partial"]) for row in rows(done)}
    assert origins == {(uid, NOW, "")}
    document = printed(tmp_path, command, "json", *clusters).json()
    table = document[{"status": "pools", "plan": "moves", "diff": "replacements"}[command]]
    assert [row.keys() - ORIGIN.split(",") for row in rows(done)] == [
        each.keys() - ORIGIN.split(",") for each in table
    ]


def test_slices_have_columns_of_their_own(tmp_path):
    found = rows(printed(tmp_path, "status", "csv", wasteful()))
    columns = ("total", "free", "lost", "slices", "freeSlices")
    assert [[int(row[name]) for name in columns] for row in found] == [
        [56, 19, 38, 0, 0],
        [2, 0, 0, 8, 7],
    ]


@pytest.mark.parametrize("command", RELEASED)
def test_a_partial_dump_is_flagged_in_a_table_that_has_no_rows(command, tmp_path):
    clusters = [without_nodes(skewed()), *([skewed()] if command == "diff" else [])]
    (row,) = rows(printed(tmp_path, command, "csv", *clusters))
    assert "node" in row["partial"]
    assert {name for name, cell in row.items() if cell} <= {*ORIGIN.split(",")}


def test_each_row_of_a_partial_dump_is_flagged(tmp_path):
    cluster = wasteful()
    cluster.objects.remove(cluster.find("Node", "h100-0"))
    found = rows(printed(tmp_path, "status", "csv", cluster))
    assert [(row["model"], bool(row["partial"])) for row in found] == [
        ("H100", True),
        ("L4-SHARED", True),
    ]
