"""The report of a run, given the run's record. tests/execution has real runs."""

import click
import msgspec
import pytest
from jsonschema import validate

from rebalance.model.blockers import Blocker
from rebalance.report.data import as_json
from rebalance.report.schemas import schema_of
from rebalance.report.views import render
from tests.report.results import HALT, eviction, halted, result_of, run, succeeded


def prose(result, form="table"):
    text = render(result, form, everything=False, width=200, next_command="")
    return " ".join(click.unstyle(text).split())


def test_a_run_shows_each_landing_beside_its_prediction_and_ends_in_the_verdict():
    report = prose(succeeded())
    assert "2 evictions, 2 Ready again. It helped." in report
    assert "shop/web-0 a-0 b-0 b-0 1.5s web-x" in report
    assert "to Ready: median 2.5s, P95 3.5s" in report
    assert report.endswith("all Ready; error rate in budget; nothing newly Pending")


def test_a_halt_leads_the_report_and_names_what_is_in_flight():
    report = prose(halted())
    assert report.index(HALT.message) < report.index("1 eviction, 0 Ready again, 1 missed landing")
    assert "shop/web-0 a-0 b-0 a-0 (missed) NO" in report
    assert "shop/web-1: blocked_by_pdb" in report
    assert "left on a-0; run `rebalance release`" in report
    assert not halted().diff.verdict.helped


def test_an_error_rate_over_budget_spoils_an_otherwise_good_run():
    assert succeeded().diff.verdict.helped
    assert not succeeded(health="over budget").diff.verdict.helped


def test_a_victim_whose_workload_was_scaled_down_needs_no_replacement():
    diff = result_of(run(eviction("shop/web-0", not_needed=True))).diff
    assert (diff.cleared, diff.replacements, diff.verdict.all_ready) == (("shop/web-0",), (), True)


def test_a_run_that_evicts_nothing_says_what_it_skipped():
    report = prose(result_of(run(skipped=(Blocker("stale", "shop/web", "the pod is gone"),))))
    assert "Nothing was evicted." in report
    assert "shop/web (stale): the pod is gone" in report


@pytest.mark.parametrize("form", ["markdown", "html", "csv"])
def test_every_view_of_a_run_names_the_replacement(form):
    assert "web-x" in prose(halted(), form)


def test_the_json_of_a_run_fits_its_schema():
    document = msgspec.json.decode(as_json(halted().document))
    validate(document, schema_of("run"))
    assert (document["kind"], document["run"]["halt"]["code"]) == ("RunResult", HALT.code)
