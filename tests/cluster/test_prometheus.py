import base64
import json
import math
import socket

import pytest

from rebalance.cluster.prometheus import QueryStatus, Sample, query
from rebalance.cluster.reads.reading import Reading
from rebalance.goals.goal import Needs
from rebalance.model.errors import ClusterError
from rebalance.model.values.urls import Url
from rebalance.policy.schema import Prometheus
from tests.harness.prometheus import prometheus_server
from tests.harness.web_server import ONE, web_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with prometheus_server(tmp_path_factory.mktemp("prometheus")) as url:
        yield Prometheus(url=url)


def test_vectors_and_scalars_give_their_values(server):
    labelled = query(server, 'label_replace(vector(0.25), "node", "n-0", "", "")')
    assert (labelled.result, labelled.samples) == (
        QueryStatus.VALUES,
        (Sample({"node": "n-0"}, 0.25),),
    )
    assert query(server, "1 / 0").samples == (Sample({}, math.inf),)


@pytest.mark.parametrize(
    ("expression", "result", "words"),
    [
        ("no_such_metric", QueryStatus.EMPTY, "no series"),
        ("vector(0) / 0", QueryStatus.NAN, "NaN"),
        ("rate(", QueryStatus.ERROR, "answered 400: .*parse error"),
        ("vector(1)[1m:]", QueryStatus.ERROR, "gave a matrix"),
    ],
)
def test_no_data_is_never_a_value(server, expression, result, words):
    answer = query(server, expression)
    assert answer.result is result
    assert all(part in answer.message for part in words.split(".*"))


def test_a_wrong_path_or_token_file_is_an_error(server, tmp_path):
    assert "answered 404" in query(Prometheus(url=f"{server.url}/graph/x"), "1").message
    missing = Prometheus(url=server.url, token_file=str(tmp_path / "token"))
    assert "token: No such file" in query(missing, "1").message


def test_an_answer_with_warnings_may_be_partial(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        remote = {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}/read", "read_recent": True}
        with prometheus_server(tmp_path, json.dumps({"remote_read": [remote]})) as url:
            answer = query(Prometheus(url=Url(url)), "up or vector(1)")
    assert (answer.result, "may be partial" in answer.message) == (QueryStatus.ERROR, True)


NOTE = 'PromQL info: metric might not be a counter, name does not end in _total: "errors"'


@pytest.mark.parametrize(
    "warning",
    [
        None,
        "receive series from Addr: 10.0.0.1:10901: rpc error: code = Unavailable",
        'PromQL warning: bucket label "le" is missing or has a malformed value',
        "2 more annotations omitted",  # Prometheus 2 does not say of which kind they were
    ],
)
def test_a_note_among_the_warnings_is_harmless_and_hides_no_real_one(warning):
    with web_server() as thanos:
        thanos.answer = ONE | {"warnings": [NOTE, warning or NOTE]}
        answer = query(Prometheus(url=thanos.url), "1")
    assert answer.result is (QueryStatus.ERROR if warning else QueryStatus.VALUES)
    assert answer.message.endswith(warning or "")


def test_a_query_and_a_fragment_in_the_url_do_not_change_the_question(server):
    answer = query(Prometheus(url=f"{server.url}/?token=a%40b&query=2#graph"), "1")
    assert answer.samples == (Sample({}, 1),)


def test_the_query_is_sent_as_written_and_is_hidden_where_the_server_repeats_it():
    with web_server() as guard:
        guard.status, guard.answer = (403,), {"error": "s3cret/+ and pa55word are not valid"}
        url = guard.url.replace("//", "//ann:pa55word@") + "/prom?token=s3cret%2F%2B#fragment"
        answer = query(Prometheus(url=url), "1")
    assert guard.requests[0][0] == "/prom/api/v1/query?query=1&timeout=10&token=s3cret%2F%2B"
    assert answer.message == (
        f"Prometheus at {guard.url}/prom answered 403: REDACTED and REDACTED are not valid"
    )


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("rebalance.cluster.prometheus._TIMEOUT_SECONDS", 0.2)


@pytest.mark.usefixtures("impatient")
def test_a_password_is_percent_decoded():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://ann:p%40ss@127.0.0.1:{silent.getsockname()[1]}"
        query(Prometheus(url=url), "1")
        with silent.accept()[0] as connection:
            assert b"Basic " + base64.b64encode(b"ann:p@ss") in connection.recv(4096)


@pytest.mark.usefixtures("impatient")
def test_a_silent_server_times_out_and_its_password_is_not_shown():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://ann:s3cret@127.0.0.1:{silent.getsockname()[1]}"
        answer = query(Prometheus(url=url), "1")
    assert answer.result is QueryStatus.ERROR
    assert "did not answer in time" in answer.message
    assert "s3cret" not in answer.message


def test_a_query_gives_each_nodes_usage_in_millionths(server, api):
    def usage(expression):
        return (
            Reading(api, Needs(usage="prometheus", query=expression), server).snapshot().node_usage
        )

    by_node = 'label_replace(vector(0.25), "node", "n-0", "", "")'
    by_instance = 'label_replace(vector(1), "instance", "n-1:9100", "", "")'
    expected = {"n-0": {"query": 250_000}, "n-1": {"query": 1_000_000}}
    assert usage(f"{by_node} or {by_instance}") == expected
    with pytest.raises(ClusterError, match="named by a node or instance label"):
        usage("vector(1)")
    with pytest.raises(ClusterError, match="matched no series"):
        usage("no_such_metric")
