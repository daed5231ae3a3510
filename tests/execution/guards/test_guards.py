import json
import signal
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.prometheus import query
from rebalance.cluster.writes.lease import Lease
from rebalance.execution.halts import Halted, ended_by_signal, interruptions
from rebalance.model.errors import ClusterError, RebalanceError
from rebalance.policy.schema import Prometheus
from tests.execution.clusters import pulled_back, served, skewed
from tests.execution.running import EVICTION, LEASE, MEMORY, codes, results
from tests.execution.strategies.test_surge import SURGE, once_landed
from tests.harness.prometheus import prometheus_server
from tests.harness.waiting import wait_until


class Service(BaseHTTPRequestHandler):
    """What Prometheus scrapes."""

    error_rate = 0

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(f"error_rate {self.error_rate}\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)  # it takes seconds to begin scraping
def prometheus(tmp_path_factory):
    with HTTPServer(("127.0.0.1", 0), Service) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        targets = [{"targets": [f"127.0.0.1:{service.server_port}"]}]
        job = {"job_name": "shop", "scrape_interval": "500ms", "static_configs": targets}
        config = json.dumps({"scrape_configs": [job]})
        with prometheus_server(tmp_path_factory.mktemp("prometheus"), config) as url:
            yield {"url": url}
        service.shutdown()


def set_error_rate(prometheus, rate):
    Service.error_rate = rate
    wait_until(lambda: query(Prometheus(**prometheus), f"error_rate == {rate}").samples)


def gate(expression, **limits):
    return {"health": [{"name": "errors", "query": expression, **(limits or {"max": 0.01})}]}


def test_a_second_run_says_who_holds_the_lease_and_touches_nothing(live, runner):
    live.load(pulled_back())
    with Lease(connect(live.direct_kubeconfig), "kube-system", "rebalance", "ada@ops", seconds=4):
        run = runner()
    assert (run.halt.code, live.proxy.writes()) == ("lease_held", [])
    assert "ada@ops" in run.halt.message


def test_a_run_that_loses_the_lease_stops(live, runner):
    live.load(pulled_back())
    live.kubelet.start_seconds = 60
    taken = {"spec": {"holderIdentity": "ada@ops"}}
    live.proxy.on(*EVICTION).after(lambda _: live.call("PATCH", LEASE, taken))
    run = runner()
    assert (run.halt.code, len(live.evicted())) == ("lease_lost", 1)
    assert live.call("GET", LEASE)["spec"]["holderIdentity"] == "ada@ops"


def test_a_stop_that_comes_while_fences_go_up_prevents_the_eviction(live, runner):
    live.load(pulled_back())
    live.proxy.on("patch", "nodes").before(lambda _: runner.memory.stop("ada", "an incident"))
    run = runner()
    assert (run.halt.code, live.proxy.seen(*EVICTION)) == ("stopped", [])
    assert "ada" in run.halt.message
    assert "an incident" in run.halt.message


def test_an_interrupted_run_keeps_its_fence_until_the_replacement_has_landed(live, runner):
    live.load(pulled_back())
    interrupted = threading.Event()
    live.proxy.on(*EVICTION).before(lambda _: interrupted.set())
    run = runner(interrupted=interrupted)
    (move,) = live.kubelet.moves
    assert (run.halt.code, run.evictions[0].landed_on) == ("interrupted", move.target)
    assert move.target != "fast"
    assert runner.memory.recall().halt is None


def test_the_days_budget_is_shared_between_runs(live, runner):
    live.load(skewed("web", "cart"))
    runner(budgets={"perDay": 3, "total": 2})
    run = runner(budgets={"perDay": 3})
    assert (len(live.evicted()), codes(run.skipped)) == (3, ["budget_day"])
    assert runner.memory.recall().spent_in_a_day(time.time()) == 3


def test_no_fix_begins_outside_a_window_or_too_near_an_end(live, runner):
    live.load(skewed(terminationGracePeriodSeconds=600))

    def window(start, end):
        now = datetime.now(UTC)
        times = (f"{now + timedelta(minutes=minutes):%H:%M}" for minutes in (start, end))
        return {"windows": [dict(zip(("start", "end"), times, strict=True))]}

    assert set(codes(runner(guards=window(60, 120)).skipped)) == {"outside_window"}
    assert set(codes(runner(guards=window(-5, 5)).skipped)) == {"out_of_time"}
    assert not runner(guards={"deadline": "5m"}).evictions  # the plan leaves them out
    assert live.evicted() == []
    runner(guards=window(-5, 20) | {"deadline": "20m"})
    assert live.nodes_of("web") == ["a", "b", "c"]


def test_a_bad_answer_from_prometheus_prevents_the_first_eviction(live, runner, prometheus):
    live.load(skewed())
    answers = [
        (gate("vector(0.5)"), "over_budget", "0.5, above its max of 0.01"),
        (gate("vector(0.5)", min=0.99), "over_budget", "below its min"),
        (gate("no_such_metric"), "health_unknown", "no series"),
        (gate("vector(0) / 0"), "health_unknown", "NaN"),
        (gate("rate("), "health_unknown", "parse error"),
    ]
    for guards, code, cause in answers:
        halt = runner(guards=guards, prometheus=prometheus).halt
        assert (halt.code, live.evicted()) == (code, [])
        assert cause in halt.message
    run = runner(guards=gate("vector(0)"), prometheus=prometheus)
    assert (run.health, live.nodes_of("web")) == ("in budget", ["a", "b", "c"])


def test_an_error_rate_that_rises_after_a_move_halts_the_run(live, runner, prometheus):
    live.load(skewed())
    set_error_rate(prometheus, 0)
    live.proxy.on(*EVICTION).after(lambda _: set_error_rate(prometheus, 0.2))
    run = runner(guards=gate("error_rate"), prometheus=prometheus)
    assert (run.halt.code, run.health, len(live.evicted())) == ("over_budget", "over budget", 1)
    assert runner.memory.recall().halt.code == "over_budget"
    assert runner(guards=gate("error_rate"), prometheus=prometheus).halt.code == "earlier_halt"
    set_error_rate(prometheus, 0)
    assert runner(guards=gate("error_rate"), prometheus=prometheus).halt is None
    assert (live.nodes_of("web"), runner.memory.recall().halt) == (list("abc"), None)


def test_an_error_rate_that_rises_with_a_surges_replacement_saves_its_victim(
    live, runner, prometheus
):
    live.load(served())
    set_error_rate(prometheus, 0)

    def serve_errors(replacement):
        set_error_rate(prometheus, 0.5)
        live.kubelet.make_ready(replacement)

    display, guards = once_landed(live, serve_errors), gate("error_rate", max=0.01)
    run = runner(display=display, prometheus=prometheus, guards=guards, **SURGE)
    assert (run.halt.code, results(run), live.evicted()) == ("over_budget", ["undone"], [])


def test_a_signal_just_before_planning_ends_the_planning():
    with interruptions():
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(Halted), ended_by_signal():
            pass


def test_each_eviction_is_in_the_journal_before_it_is_sent_and_has_an_event(live, runner):
    live.load(pulled_back())
    last = []
    live.proxy.on(*EVICTION, times=None).before(lambda _: last.append(runner.journal()[-1]))
    run = runner()
    moves = live.kubelet.moves
    assert [(e["action"], e["pod"]) for e in last] == [("evict", f"shop/{m.victim}") for m in moves]
    assert [entry["node"] for entry in runner.journal("landed")] == [m.target for m in moves]
    assert {(entry["run"], entry["apiVersion"]) for entry in runner.journal()} == {
        (run.id, "rebalance/v1")
    }
    assert last[0]["user"].startswith("system:serviceaccount:")
    events = live.items("/apis/events.k8s.io/v1/namespaces/shop/events")
    on_pods = [e for e in events if e["regarding"]["kind"] == "Pod"]
    ours = {e["regarding"]["name"]: e["note"] for e in on_pods if e["reason"] == "Rebalanced"}
    assert sorted(ours) == sorted(move.victim for move in moves)
    assert all(run.id in note and last[0]["reason"] in note for note in ours.values())


def test_nothing_is_evicted_without_a_journal_or_a_readable_memory(live, runner, tmp_path):
    live.load(pulled_back())
    with pytest.raises(RebalanceError, match="the journal cannot be written"):
        runner(journal=Path(tmp_path, "no", "folder"))

    def block_journal(_):
        (tmp_path / "log").unlink()
        (tmp_path / "log").mkdir()

    live.proxy.on("patch", "nodes").before(block_journal)
    assert runner(journal=tmp_path / "log").halt.code == "failed"
    assert runner.memory.recall().spent_in_a_day(time.time()) == 0

    live.call("PATCH", MEMORY, {"data": {"memory": '{"apiVersion": "rebalance/v9"}'}})
    with pytest.raises(ClusterError, match="ConfigMap kube-system/rebalance"):
        runner()
    assert live.proxy.seen(*EVICTION) == []
