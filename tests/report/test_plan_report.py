import csv
import io
from pathlib import Path

import pytest
import yaml

from rebalance.snapshot.completeness import FULL_DUMP
from tests.cli.invoking import rebalance
from tests.examples import MODEL, demo, zone_skew
from tests.harness.objects import Cluster, spread, taint


@pytest.fixture
def plan(tmp_path):
    def of(cluster, *flags):
        dump = cluster.write(tmp_path / "cluster.json")
        return rebalance("plan", "--snapshot", dump, *flags).expect(0)

    return of


def prose(outcome):
    return " ".join(outcome.stdout.split())


def one_gpu_in_the_way(models=("A100", "A100")):
    cluster = Cluster()
    nodes = [cluster.node(f"n-{n}", gpu=4, labels={MODEL: m}) for n, m in enumerate(models)]
    cluster.app("serve", [nodes[0], nodes[1], nodes[1]], gpu=1)
    cluster.app("train", [None], gpu=4, namespace="ml", kind="Job")
    return cluster


def test_the_report_leads_with_the_answer_and_ends_with_the_next_command(plan, tmp_path):
    saved = tmp_path / "my plan.json"
    cluster = one_gpu_in_the_way()
    cluster.node("reserved", gpu=8, taints=[taint("team")])
    report = plan(cluster, "--out", saved)
    lines = report.stdout.splitlines()
    assert lines[0].startswith("DRY RUN")
    assert lines[1:4] == [
        "1 eviction would start ml/train-0.",
        "No service goes down. It should take up to 1m.",
        "1 pod waits for 4 GPUs: 5 of the 8 it may use are free, at most 3 on a node.",
    ]
    assert "on n-0 to start ml/train-0 VICTIM GPU READY LANDS ON shop/serve-0 1 3/3 n-1" in prose(
        report
    )
    last = report.stdout.replace("\\\n", "").splitlines()[-1]
    assert last == f"Next: rebalance apply '{saved}' --context CONTEXT"


def test_what_the_first_lines_sum_up_is_kept_for_all(plan):
    short, whole = (prose(plan(one_gpu_in_the_way(), *flags)) for flags in ((), ["--all"]))
    details = (
        "Waiting pods 1 0",
        "evicts in shop: 1 starts in ml: 1",
        "pending: gain 1, which is optimal within the budgets",
        "the scheduler of Kubernetes 1.34",
    )
    assert [(each in short, each in whole) for each in details] == [(False, True)] * 4
    assert "Spread excess" not in whole  # it is 0 before and after


@pytest.mark.parametrize("command", [["plan", "--surge", "needed"], ["status"]])
def test_the_demo_fits_a_screen_of_80_by_24(command, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    lines = rebalance(*command, "--snapshot", "snapshots/demo.json").expect(0).stdout.splitlines()
    assert len(lines) <= 23  # the prompt takes one
    assert max(map(len, lines)) <= 80


def test_the_command_for_a_full_dump_fits_the_terminal_and_can_be_pasted(plan):
    assert "--all says what is assumed of them" in plan(one_gpu_in_the_way()).stdout
    report = plan(one_gpu_in_the_way(), "--all").stdout
    assert max(map(len, report.splitlines())) <= 80
    dump = FULL_DUMP.replace("kubectl", "kubectl --context CONTEXT")
    assert dump in report.replace("\\\n", "").splitlines()


def test_the_doubt_that_a_dump_is_whole_is_said_once_and_at_the_top(plan):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a")])
    top, _, rest = plan(cluster).stdout.partition("\n\n")
    assert "This is true only if no pod runs outside shop" in top
    assert "outside shop" not in rest


def test_a_mistyped_namespace_is_pointed_out(plan):
    assert plan(one_gpu_in_the_way(), "-n", "shop,shpo").stderr.count("no namespace") == 1


def test_the_price_of_packing_is_named(plan):
    report = prose(plan(one_gpu_in_the_way()))
    assert "3 of 3 pods of shop/serve, on n-1" in report
    assert "before: 2" in report
    cluster = one_gpu_in_the_way()
    cluster.app("other", [cluster.node("n-2", gpu=4, labels={MODEL: "A100"})] * 2, gpu=1)
    cluster.app("filler", ["n-1"], gpu=2, kind=None)
    assert "shop/serve-0 1 3/3 n-2" in prose(plan(cluster))
    assert "PACKING" not in prose(plan(cluster))


def test_a_move_to_another_gpu_model_is_flagged(plan):
    assert "MODEL" not in plan(one_gpu_in_the_way()).stdout
    assert "serve-0 may move from A100 to T4" in prose(plan(one_gpu_in_the_way(("A100", "T4"))))


def test_an_empty_plan_says_why_and_is_not_to_be_applied(plan):
    report = prose(plan(one_gpu_in_the_way(), "--max-evictions", 0))
    assert "No eviction is planned" in report
    assert "(budget_total)" in report
    assert "With --max-evictions 1, 1 eviction would start ml/train." in report
    assert "Next:" not in report


def test_a_long_report_is_short_and_narrow_until_all_is_asked_for(plan):
    cluster = Cluster()
    crowded, _ = (cluster.node(f"ip-10-0-12-34.eu-west-1{z}.compute.internal", z) for z in "ab")
    names = [f"payments-reconciliation-worker-{n:02}" for n in range(10)]
    for name in names:
        cluster.app(name, [crowded] * 2, topologySpreadConstraints=[spread(name)])
    short = plan(cluster, "--max-per-node", 10).stdout
    assert "5 more fixes with 5 evictions; --all lists them" in short
    whole = plan(cluster, "--max-per-node", 10, "--all").stdout
    assert all(len(line) <= 80 or len(line.split()) == 1 for line in (short + whole).splitlines())
    moves = plan(cluster, "--max-per-node", 10, "-o", "json").json()["moves"]
    assert len(moves) == 10
    assert all({move["pod"], move["target"]} <= set(whole.split()) for move in moves)


def test_every_format_has_the_same_moves(plan):
    def report(output):
        return plan(demo(), "--allow", "onlyReplica", "-o", output)

    document = report("json").json()
    moves = [(move["pod"], move["source"], move["target"]) for move in document["moves"]]
    assert {move["goal"] for move in document["moves"]} >= {"pending", "spread"}
    assert yaml.safe_load(report("yaml").stdout) == document
    rows = csv.DictReader(io.StringIO(report("csv").stdout))
    assert [(row["pod"], row["source"], row["target"]) for row in rows] == moves
    table = [line.split(" | ") for line in report("markdown").stdout.splitlines()]
    assert [(r[0][2:], r[2], r[3]) for r in table if len(r) == 6 and "/" in r[0]] == moves


def test_an_empty_plan_exports_only_the_heading(plan):
    exported = plan(zone_skew(), "--max-evictions", 0, "-o", "csv").stdout
    assert exported.startswith("pod,source,target,goal,")
    assert exported.count("\n") == 1


def test_with_for_the_pods_that_could_take_the_room_are_named(plan):
    cluster = one_gpu_in_the_way()
    cluster.app("rival", [None], gpu=4, namespace="lab", kind="Job")
    assert "lab/rival-0 could take it" in prose(plan(cluster, "--for", "ml/train"))


def test_a_dump_of_one_namespace_is_called_partial_before_anything_else(plan):
    cluster = demo()
    cluster.objects = [o for o in cluster.objects if o["kind"] in ("Node", "Pod", "Namespace")]
    cluster.objects = [o for o in cluster.objects if o["metadata"].get("namespace", "ml") == "ml"]
    assert plan(cluster).stdout.splitlines()[1].startswith("The snapshot is partial")
