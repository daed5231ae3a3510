"""Every query of the dashboard, asked of a real Prometheus that scrapes what was pushed."""

import dataclasses
import json
import re
import time
from pathlib import Path

import pytest
import urllib3
from msgspec.structs import replace

from rebalance.explanation.plans import make_plan
from rebalance.model.blockers import Code, blocker
from rebalance.policy.schema import Policy
from rebalance.report.metrics import gauges_of
from rebalance.report.publishing import publish
from rebalance.results.result import Result
from tests.harness.prometheus import prometheus_server
from tests.harness.pushgateway import pushgateway
from tests.harness.waiting import wait_until
from tests.inputs import from_objects
from tests.report.results import halted, succeeded
from tests.report.wasteful import PRICED, wasteful

pytestmark = pytest.mark.one_mode

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/dashboard.json").read_text())
AGE = "Age of the figures"
H100, L4 = "nvidia.com/gpu H100", "nvidia.com/gpu L4-SHARED"


def pushes():
    """By cluster and command. In `gpus`, three commands push, and the last has an old snapshot."""
    now = from_objects(wasteful().objects)
    old = dataclasses.replace(now, pods=(), taken_at=now.taken_at - 3600)
    plan = replace(make_plan(now, PRICED), blockers=(blocker(Code.STOPPED, "run", "by hand"),) * 3)
    run = halted()
    moves = tuple(replace(move, lost_gpu_seconds=5400) for move in run.plan.moves)
    first, refused = run.run.evictions
    evictions = replace(first, lost_gpu_seconds=1800), refused
    return {
        ("gpus", "run"): Result(now, PRICED, plan),
        ("gpus", "plan"): Result(now, PRICED, replace(plan, moves=moves)),
        ("gpus", "status"): Result(old, PRICED),
        ("unpriced", "status"): Result(now, Policy()),
        ("partial", "status"): Result(
            dataclasses.replace(now, nodes=(), partial="no nodes"), PRICED
        ),
        ("web", "apply"): succeeded(),
        ("web", "run"): dataclasses.replace(
            run, plan=replace(run.plan, moves=moves), run=replace(run.run, evictions=evictions)
        ),
    }


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with pushgateway() as gateway, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        for (cluster, command), result in pushes().items():
            publish(gauges_of(result), {"command": command, "cluster_id": cluster}, None, gateway)
        targets = [{"targets": [gateway.removeprefix("http://")]}]
        job = {"job_name": "gateway", "honor_labels": True, "static_configs": targets}
        config = json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
        with prometheus_server(tmp_path_factory.mktemp("prometheus"), config) as url:
            wait_until(lambda: ask(url, "up == 1"), what="the first scrape")
            yield url


def ask(url, query):
    answer = urllib3.request("GET", f"{url}/api/v1/query", fields={"query": query}).json()
    assert answer["status"] == "success", answer
    return answer["data"]["result"]


def shown(url, cluster):
    """By panel, the value of each series under its legend, or of each cell of a table."""
    panels = {}
    for panel in (each for each in DASHBOARD["panels"] if each["type"] != "row"):
        values = panels[panel["title"]] = {}
        for target in panel["targets"]:
            legend = target["legendFormat"]
            legend += " of {{model}}" if panel["type"] == "table" else ""
            for series in ask(url, target["expr"].replace("$cluster", cluster)):
                name = legend.replace("{{", "{").replace("}}", "}").format(**series["metric"])
                assert name not in values
                values[name] = float(series["value"][1])
    return panels


def test_a_cluster_is_counted_once_however_many_commands_push(prometheus):
    panels = shown(prometheus, "gpus")
    age = time.time() - from_objects(wasteful().objects).taken_at
    assert panels.pop(AGE) == {AGE: pytest.approx(age, abs=60)}
    top = {"GPUs": 58, "Free GPUs": 19, "Lost GPUs": 38, "Cost of the lost, an hour": 95}
    top |= {"Waiting pods": 1, "Partial snapshots": 0}
    whole = {"GPUs": 56, "Used": 29, "Free": 19, "Unavailable": 8, "Unusable": 6}
    whole |= {"Scattered": 13, "Idle": 24, "Lost": 38}
    sliced = dict.fromkeys(whole, 0) | {"GPUs": 2, "Slices": 8, "Free slices": 7}
    assert panels == {title: {title: value} for title, value in top.items()} | {
        "GPUs by pool": {f"{name} of H100": value for name, value in whole.items()}
        | {"Cost an hour of H100": 95}
        | {f"{name} of L4-SHARED": value for name, value in sliced.items()},
        "Free GPUs by pool": {H100: 19, L4: 0},
        "Lost GPUs by pool": {H100: 38, L4: 0},
        "Cost of the lost by pool": {H100: 95},
        "Evictions of the last run": {"planned": 0, "evicted": 0},
        "GPU-hours that the last run lost": {"planned": 0, "lost": 0},
        "Halts": {},
        "Blockers of the last run": {"stopped": 3},
    }


def test_the_panels_of_runs_show_the_last_one(prometheus):
    panels = shown(prometheus, "web")
    assert panels["Evictions of the last run"] == {"planned": 2, "evicted": 1, "blocked_by_pdb": 1}
    assert panels["GPU-hours that the last run lost"] == {"planned": 3, "lost": 0.5}
    assert panels["Halts"] == {"not_ready": 1}
    assert (panels["GPUs"], panels["GPUs by pool"]) == ({"GPUs": 0}, {})


def test_clusters_add_up_and_one_without_prices_does_not_spoil_the_cost(prometheus):
    panels = shown(prometheus, DASHBOARD["templating"]["list"][1]["allValue"])
    titles = ("GPUs", "Lost GPUs", "Cost of the lost, an hour", "Waiting pods", "Partial snapshots")
    assert [panels[title][title] for title in titles] == [116, 76, 95, 3, 1]
    assert panels["Lost GPUs by pool"] == {H100: 76, L4: 0}
    assert shown(prometheus, "unpriced")["Cost of the lost, an hour"] == {}


def test_the_variables_offer_every_cluster_and_reach_every_panel(prometheus):
    source, cluster = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", cluster["query"]).groups()
    offered = {series["metric"][label] for series in ask(prometheus, metric)}
    assert offered == {"gpus", "unpriced", "partial", "web"}
    sources = {each["datasource"]["uid"] for each in DASHBOARD["panels"] if "targets" in each}
    assert sources == {f"${{{source['name']}}}"}
