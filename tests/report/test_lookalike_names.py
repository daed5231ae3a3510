"""A name that looks like one of our own words changes nothing in a report."""

import json

import pandas as pd

from rebalance.report import html, tables
from rebalance.report.page import Detail, Page, table
from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster, spread, taint
from tests.report.results import succeeded


def report(tmp_path, cluster, *arguments):
    dump = cluster.write(tmp_path / "cluster.json")
    return " ".join(rebalance(*arguments, "--snapshot", dump).expect(0).stdout.split())


def test_an_assumption_about_a_workload_named_scheduler_is_not_folded_away(tmp_path):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a")])
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(cluster.controller("DaemonSet", "scheduler", 1)))
    said = report(tmp_path, cluster, "explain", "-f", manifest)
    assert "--all says what is assumed" in said
    assert "shop/scheduler exists already" in said


def test_the_source_is_shown_when_its_name_is_only_a_word_of_the_summary(tmp_path):
    cluster = Cluster()
    crowded, _ = cluster.node("zone", "a"), cluster.node("other", "b")
    cluster.app("web", [crowded] * 4, topologySpreadConstraints=[spread("web")])
    assert "spread shop/web by zone VICTIM READY FROM" in report(tmp_path, cluster, "plan")


def test_the_source_is_not_repeated_when_the_summary_names_it(tmp_path):
    cluster = Cluster()
    tainted, _ = cluster.node("old", taints=[taint("retired")]), cluster.node("new")
    cluster.app("web", [tainted, tainted])
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"apiVersion": "rebalance/v2", "goals": {"taints": {}}}))
    said = report(tmp_path, cluster, "plan", "--policy", policy)
    assert "move shop/web off the tainted old VICTIM READY LANDS ON" in said


def test_only_the_figure_of_the_pending_goal_is_relabelled():
    assert tables.label("pending", "Waiting pods", 1, 2) == "Waiting for room alone"
    assert tables.label("pending", "Waiting pods", 2, 2) == "Waiting pods"
    assert tables.label("other", "Waiting pods", 1, 2) == "Waiting pods"


def test_a_table_is_a_fix_by_its_flag_and_not_by_its_label():
    def has_fixes(label, is_fix):
        blocks = table(label, pd.DataFrame({"Pod": ["a"]}), None, is_fix=is_fix)
        page = Page("Dry run", [], ["It is so."], "good", blocks)
        return 'id="fixes"' in html.render(page, [], Detail(None, wide=True))

    assert has_fixes("Step 1", is_fix=True)
    assert not has_fixes("Fix later", is_fix=False)


def test_a_page_is_about_the_past_by_its_flag_and_not_by_its_badge():
    result = succeeded()
    for is_past, caption in ((True, "Before"), (False, "Now")):
        page = Page("Status", [], ["It is so."], "good", [], is_past=is_past)
        assert f"<b>{caption}</b>" in html.render(page, result.layouts, Detail(None, wide=True))
