"""The metrics and the alert rules, with the real promtool and a real Pushgateway."""

import dataclasses
import math
import re
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from frozendict import frozendict
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from rebalance.model.blockers import Code, blocker
from rebalance.model.errors import RebalanceError
from rebalance.model.suspensions import SuspensionRecord
from rebalance.report.metrics import LAST_SUCCESS, gauges_of
from rebalance.report.publishing import publish
from rebalance.results.result import Result
from tests.cli.invoking import rebalance
from tests.harness.pushgateway import on_path, pushgateway, scrape
from tests.harness.web_server import web_server
from tests.inputs import from_objects
from tests.report.results import halted, skewed, succeeded
from tests.report.wasteful import PRICED, wasteful, without_nodes

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/alerts.yaml"
DEMO = ROOT / "snapshots/demo.json"


def promtool(*arguments, stdin=""):
    command = [on_path("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def value(text, name, **labels):
    (found,) = (s for s in samples(text) if s.name == name and s.labels | labels == s.labels)
    return found.value


def written(file, *results):
    for result in results:
        publish(gauges_of(result), {}, file, None)
    return file.read_text()


@pytest.fixture
def gateway():
    with pushgateway() as url:
        yield url


def test_a_dry_run_reports_the_cluster_as_it_is_and_not_the_prediction(tmp_path):
    file = tmp_path / "rebalance.prom"
    plan = rebalance("plan", "--snapshot", DEMO, "-o", "json", "--metrics-file", file).json()
    text = file.read_text()
    assert value(text, "rebalance_goal_measure", goal="spread") == 3
    assert value(text, "rebalance_stranded_gpus", model="A100") == 11
    assert value(text, "rebalance_planned_evictions") == len(plan["moves"]) > 0
    assert value(text, "rebalance_evictions", result="evicted") == 0
    assert value(text, "rebalance_blockers", code=plan["blockers"][0]["code"]) >= 1
    assert file.stat().st_mode & 0o044  # the node exporter is another user


def test_a_halt_keeps_the_time_of_the_last_success(tmp_path):
    success = value(written(tmp_path / "m.prom", succeeded()), LAST_SUCCESS)
    text = written(tmp_path / "m.prom", halted())
    assert (
        value(text, LAST_SUCCESS) == success < value(text, "rebalance_last_run_timestamp_seconds")
    )
    assert value(text, "rebalance_halted", code="not_ready") == 1
    assert value(text, "rebalance_evictions", result="blocked_by_pdb") == 1
    assert value(text, "rebalance_missed_landings") == 1


def test_a_pushgateway_keeps_the_last_success_and_forgets_a_halt_that_is_over(gateway, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def pushed(result):
        publish(gauges_of(result), {"command": "run", "cluster_id": "c1"}, None, gateway)
        return scrape(gateway)

    success = value(pushed(succeeded()), LAST_SUCCESS, job="rebalance", cluster_id="c1")
    text = pushed(halted())
    assert (value(text, LAST_SUCCESS), value(text, "rebalance_halted")) == (success, 1)
    text = pushed(succeeded())
    assert (value(text, "rebalance_halted"), value(text, "rebalance_evictions")) == (0, 2)
    rebalance("status", "--snapshot", DEMO, "--pushgateway", gateway).expect(0)
    assert value(scrape(gateway), "rebalance_free_gpus", command="status") == 11


def status_of(cluster):
    return Result(from_objects(cluster.objects), PRICED)


def test_slices_are_not_added_to_gpus(tmp_path):
    text = written(tmp_path / "m.prom", status_of(wasteful()))
    names = ("total_gpus", "free_gpus", "stranded_gpus", "gpu_slices", "free_gpu_slices")
    sums = [sum(s.value for s in samples(text) if s.name == f"rebalance_{n}") for n in names]
    assert sums == [58, 19, 19, 8, 7]
    promtool("check", "metrics", stdin=text)


def test_a_partial_dump_is_flagged(tmp_path):
    for cluster, flag in ((skewed(), 0), (without_nodes(skewed()), 1)):
        dump, file = cluster.write(tmp_path / "dump.json"), tmp_path / "m.prom"
        rebalance("status", "--snapshot", dump, "--metrics-file", file).expect(0)
        assert value(file.read_text(), "rebalance_partial_snapshot") == flag


def test_a_pushgateway_forgets_pools_and_prices_that_are_gone(gateway, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    publish(gauges_of(status_of(wasteful())), {"command": "status"}, None, gateway)
    assert value(scrape(gateway), "rebalance_lost_gpus_hourly_cost", model="H100") == 95
    publish(gauges_of(status_of(skewed())), {"command": "status"}, None, gateway)
    text = scrape(gateway)
    assert not any(each.labels.get("model") for each in samples(text))
    assert value(text, "rebalance_free_gpus") == value(text, "rebalance_gpu_slices") == 0
    assert math.isnan(value(text, "rebalance_lost_gpus_hourly_cost"))


def test_a_failed_push_still_prints_the_report_and_hides_the_password(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = rebalance("status", "--snapshot", DEMO, "--pushgateway", f"http://u:pw9@{address}")
    assert done.expect(1).stdout.startswith("STATUS")
    assert f"cannot push the metrics to http://{address}" in done.stderr
    assert "pw9" not in done.stderr


def test_a_push_sends_the_login_and_query_of_its_url_and_shows_neither(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with web_server() as guard:
        guard.status = 403, "s3cret is not valid"
        url = guard.url.replace("//", "//u:p%40ss@") + "/?token=s3cret#fragment"
        with pytest.raises(RebalanceError) as raised:
            publish([], {}, None, url)
    [(path, headers)] = guard.requests
    assert (path, headers["Authorization"]) == (
        "/metrics/job/rebalance?token=s3cret",
        "Basic dTpwQHNz",
    )
    assert str(raised.value) == f"cannot push the metrics to {guard.url}/: REDACTED is not valid"


def test_promtool_accepts_the_metrics_and_the_rules(tmp_path):
    promtool("check", "metrics", stdin=written(tmp_path / "m.prom", succeeded(), halted()))
    promtool("check", "rules", RULES)


def test_every_metric_is_documented_and_every_rule_reads_a_real_one():
    names = {gauge.name for gauge in gauges_of(succeeded())}
    assert set(re.findall(r"rebalance_\w+", (ROOT / "docs/metrics.md").read_text())) >= names
    assert {n for n in re.findall(r"rebalance_\w+", RULES.read_text()) if "admit" not in n} <= names


def with_a_detached_pod():
    result = succeeded()
    first, *others = result.after.pods
    pods = (replace(first, labels=frozendict({"rebalance/surge": "7d4b9c"}), owner=None), *others)
    return dataclasses.replace(result, after=dataclasses.replace(result.after, pods=pods))


def with_a_suspended_job():
    result = succeeded()
    some = next(iter(result.after.workloads.values()))
    job = replace(some, kind="Job", suspended=True, suspension=SuspensionRecord(0, 1))
    workloads = {**result.after.workloads, ("Job", job.namespace, job.name): job}
    return dataclasses.replace(result, after=dataclasses.replace(result.after, workloads=workloads))


@pytest.mark.parametrize(
    ("result", "hours", "firing"),
    [
        (succeeded, 4, []),
        (with_a_detached_pod, 1, []),
        (with_a_detached_pod, 3, ["PodDetached"]),
        (with_a_suspended_job, 1, []),
        (with_a_suspended_job, 3, ["JobSuspended"]),
        (succeeded, 7, ["NotSucceeding"]),
        (
            lambda: halted(blocker(Code.STOPPED, "run", "by hand")),
            1,
            ["FencesLeft", "MissedLandings"],
        ),
        (
            halted,
            7,
            ["Halted", "FencesLeft", "MissedLandings", "EvictionsRefused", "NeverSucceeded"],
        ),
    ],
)
def test_the_alerts_fire_on_the_metrics_of_such_a_run(tmp_path, result, hours, firing):
    series = [
        {
            "series": each.name
            + "{"
            + ",".join(f'{k}="{v}"' for k, v in each.labels.items())
            + "}",
            "values": f"{0 if each.name == LAST_SUCCESS else each.value}+0x{hours * 15}",
        }
        for each in samples(written(tmp_path / "m.prom", result()))
    ]
    expected = [{"labels": f'{{alertname="Rebalance{name}"}}', "value": 1} for name in firing]
    question = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{hours}h",
        "exp_samples": expected,
    }
    case = {"interval": "4m", "input_series": series, "promql_expr_test": [question]}
    test = tmp_path / "test.yaml"
    test.write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "evaluation_interval": "4m", "tests": [case]})
    )
    promtool("test", "rules", test)
