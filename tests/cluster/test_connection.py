"""Credentials, identity, retries and permissions."""

import itertools
import json
import sys
import threading

import pytest

from rebalance.cluster import access
from rebalance.cluster.client import exec_plugins, kubeconfig
from rebalance.cluster.client.api import RateLimit, pauses
from rebalance.cluster.client.connection import connect, identify, who_am_i
from rebalance.cluster.client.replies import Unreachable
from rebalance.model.errors import ClusterError
from tests.harness.controlplane import kubeconfig_for
from tests.harness.programs import KUBERNETES_VERSION

NODES = "/api/v1/nodes"


def plugin(script):
    command = {"command": sys.executable, "args": ["-c", script]}
    return {"exec": command | {"apiVersion": "client.authentication.k8s.io/v1"}}


def test_the_cluster_and_the_user_are_identified(live, api):
    origin = identify(api)
    assert (
        origin.cluster_id == live.call("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    )
    assert (origin.context, origin.server) == ("test", live.proxy.url)
    assert origin.version.startswith(f"v{KUBERNETES_VERSION}")
    assert who_am_i(api).startswith("system:serviceaccount:harness:")
    assert live.proxy.requests[0].headers["User-Agent"].startswith("rebalance/")


def test_a_pod_connects_with_its_mounted_token_and_rereads_it_after_a_401(
    live, monkeypatch, tmp_path
):
    (tmp_path / "token").write_text("expired")
    (tmp_path / "ca.crt").write_bytes(live.proxy.ca_file.read_bytes())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", live.proxy.url.rpartition(":")[2])
    api = connect()
    (tmp_path / "token").write_text(live.token + "\n")
    assert api.get(NODES)["items"] == []
    assert api.context == "in-cluster"
    assert [request.status for request in live.proxy.requests] == [401, 200]


def test_a_token_rotated_in_the_kubeconfig_is_picked_up_but_another_server_is_not(live):
    path = live.kubeconfig_with({"token": "expired"})
    api, before = connect(path), path.read_text()
    with pytest.raises(ClusterError, match="rejected the credentials"):
        api.get(NODES)
    assert path.read_text() == before
    path.write_text(live.direct_kubeconfig.read_text())
    with pytest.raises(ClusterError, match="now names"):
        api.get(NODES)
    path.write_text(live.kubeconfig.read_text())
    assert api.get(NODES)["items"] == []


def test_a_plugin_gives_the_token_and_is_run_again_after_a_401(live, tmp_path):
    output = tmp_path / "credential"
    output.write_text(json.dumps({"status": {"token": "expired"}}))
    api = connect(live.kubeconfig_with(plugin(f"print(open({str(output)!r}).read())")))
    output.write_text(json.dumps({"status": {"token": live.token}}))
    assert api.get(NODES)["items"] == []


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (plugin("exit('session expired')"), "failed with status 1"),
        (plugin("print('hello')"), "did not print an ExecCredential"),
        (plugin("""print('{"status": {}}')"""), "neither a token nor a certificate"),
        (plugin("import time; time.sleep(60)"), "did not finish in 2 s"),
        ({"exec": {"command": "./gone", "apiVersion": "v1", "installHint": "Get it"}}, "Get it"),
    ],
)
def test_a_failing_plugin_ends_the_command_before_any_request(live, monkeypatch, user, cause):
    monkeypatch.setattr(exec_plugins, "UNATTENDED_SECONDS", 2 if "finish" in cause else 60)
    with pytest.raises(ClusterError, match=f"credential plugin .*{cause}"):
        connect(live.kubeconfig_with(user))
    assert live.proxy.requests == []


def test_impersonation_in_the_kubeconfig_narrows_the_rights(live):
    api = connect(live.kubeconfig_with({"token": live.token, "as": "ann", "as-groups": ["a", "b"]}))
    assert who_am_i(api) == "ann"
    with pytest.raises(ClusterError, match=r'permission is missing.*"ann" cannot list .*"nodes"'):
        api.get(NODES)


def test_missing_permissions_are_named(live):
    rule = {"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["get"]}
    api = connect(live.kubeconfig_with({"token": live.account([rule])}))
    lacking = access.missing(api, [*access.to_evict("shop"), *access.to_fence()])
    assert list(map(str, lacking)) == ["create pods/eviction in shop", "patch nodes"]


def test_a_server_with_another_authority_is_not_trusted(live, tmp_path):
    content = kubeconfig_for(live.proxy.url, live.admin.ca_file, {"token": live.token})
    (tmp_path / "config").write_text(json.dumps(content))
    with pytest.raises(
        Unreachable, match=r"cannot reach .*context test.*certificate verify failed"
    ):
        connect(tmp_path / "config").get(NODES)
    assert live.proxy.requests == []


def test_passing_faults_are_retried_and_retry_after_is_kept(live, api):
    api.get("/version")
    live.proxy.on("list", "nodes").drop_reply()
    live.proxy.on("list", "nodes").answer(503)
    live.proxy.on("list", "nodes").answer(429, "Too many requests", {"Retry-After": "1"})
    assert api.get(NODES)["items"] == []
    *_, throttled, last = tries = live.proxy.seen("list", "nodes")
    assert len(tries) == 4
    assert last.at - throttled.at >= 1


def test_retries_end_and_the_servers_words_stay_plain_text(live, api):
    live.proxy.on(times=None).answer(500, "etcd is\n\x1b[31mdown")
    with pytest.raises(ClusterError, match=r"GET /api/v1/nodes with 500: etcd is \[31mdown"):
        api.request("GET", NODES, patience=0.5)
    assert len(live.proxy.requests) <= 4


def test_a_silent_server_times_out_and_a_web_page_is_not_a_cluster(live, api):
    answered = threading.Event()
    live.proxy.on().before(lambda _: answered.wait(30))
    with pytest.raises(Unreachable, match="did not answer in time"):
        api.request("GET", NODES, patience=0, timeout=0.5)
    answered.set()
    live.proxy.on().answer(200, "<html>Log in</html>")
    with pytest.raises(ClusterError, match="as a Kubernetes API server would"):
        identify(api)


def test_stop_says_so_when_the_answer_is_json_but_no_list(live, tool):
    live.proxy.on("list", "configmaps").answer(200, '{"login": "required"}')
    assert "as a Kubernetes API server would" in tool("stop").expect(1).stderr


def test_the_rate_limit_allows_a_burst_and_then_spaces_requests():
    limit = RateLimit(per_second=4, burst=2)
    assert [limit.book(now=0) for _ in range(4)] == [0, 0, 0.25, 0.5]
    assert [limit.book(now=60) for _ in range(3)] == [0, 0, 0.25]


def test_pauses_grow_to_a_limit_and_differ():
    waits = list(itertools.islice(pauses(1, 8), 20))
    assert waits[0] <= 1
    assert all(4 <= wait <= 8 for wait in waits[3:])
    assert len(set(waits)) == 20
