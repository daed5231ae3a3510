"""Every TLS connection judges a server's certificate as the real kubectl does."""

import json
import os
import ssl
import subprocess

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.prometheus import QueryStatus, query
from rebalance.model.errors import RebalanceError
from rebalance.policy.schema import Prometheus
from rebalance.report.publishing import publish
from tests.cluster import certificate_cases as cases
from tests.harness.certificates import authority, issue, rsa_key
from tests.harness.controlplane import kubeconfig_for
from tests.harness.programs import program
from tests.harness.web_server import web_server

ALL = cases.ACCEPTED | cases.REFUSED | cases.ACCEPTED_ONLY_BY_GO
BY_GO = cases.ACCEPTED | cases.ACCEPTED_ONLY_BY_GO
BY_US = cases.ACCEPTED


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """The case's file is all that the system trusts, and no proxy is inherited."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "none"))


def kubeconfig(folder, url, trusted, settings=(), user=None):
    (folder / "ca.pem").write_bytes(trusted)
    content = kubeconfig_for(url, folder / "ca.pem" if trusted else "", user or {"token": "t"})
    content["clusters"][0]["cluster"].update(settings)
    (folder / "config").write_text(json.dumps(content))
    return folder / "config"


@pytest.fixture(scope="module")
def kubectl_accepts():
    """Its scope is wider than `isolated`, so it finds the program under the real home folder."""
    kubectl = program("kubectl")

    def accepts(config):
        command = [kubectl, "--kubeconfig", config, "get", "--raw", "/version"]
        quick = os.environ | {"GOGC": "off", "GOMAXPROCS": "1"}  # it then starts sooner
        done = subprocess.run(command, env=quick, capture_output=True, timeout=60, check=False)
        return done.returncode == 0

    return accepts


def succeeds(action):
    try:
        action()
    except RebalanceError:
        return False
    return True


def we_accept(config):
    """It makes two attempts, as the retries of a command would, but with no pause."""
    return any(
        succeeds(lambda: connect(config).request("GET", "/version", patience=0)) for _ in range(2)
    )


@pytest.mark.parametrize("name", ALL)
def test_a_server_is_judged_as_kubectl_judges_it(name, tmp_path, kubectl_accepts):
    case = ALL[name]()
    with web_server(tmp_path, case.chain) as server:
        config = kubeconfig(tmp_path, server.url, case.trusted, case.settings)
        verdicts = {"API server": we_accept(config)}
        if not case.settings:
            prometheus = Prometheus(url=server.url, ca_file=str(tmp_path / "ca.pem"))
            verdicts["Prometheus"] = query(prometheus, "1").result is QueryStatus.VALUES
        # OpenSSL itself reads the system's file, which is the only one for a Pushgateway.
        if not (case.settings or "one name" in name or "broken" in name):
            (tmp_path / "system.pem").write_bytes(case.trusted)
            verdicts["Pushgateway"] = succeeds(lambda: publish([], {}, None, server.url))
        assert verdicts == dict.fromkeys(verdicts, name in BY_US)
        assert len(server.requests) == sum(verdicts.values())
        assert kubectl_accepts(config) == (name in BY_GO)


@pytest.mark.parametrize("subject", ["proxy", "server"])
@pytest.mark.parametrize(
    "name",
    [
        *("a trusted intermediate", "insecure-skip-tls-verify", "tls-server-name"),
        *("a wrong tls-server-name", "another authority", "a root with no basic constraints"),
    ],
)
def test_an_https_proxy_and_the_server_behind_it_are_judged_alike(
    name, subject, tmp_path, kubectl_accepts
):
    case, root = ALL[name](), authority()
    sound = [issue(root, names=["127.0.0.1", "kubernetes"])]
    near, far = (case.chain, sound) if subject == "proxy" else (sound, case.chain)
    with web_server(tmp_path, near) as proxy, web_server(tmp_path, far) as proxy.behind:
        trusted = case.trusted and case.trusted + root.pem
        settings = case.settings | {"proxy-url": proxy.url}
        config = kubeconfig(tmp_path, proxy.behind.url, trusted, settings)
        assert we_accept(config) == (name in BY_US)
        assert bool(proxy.requests) == (name in BY_US or subject == "server")
        if subject == "proxy":
            assert kubectl_accepts(config) == (name in BY_GO)


def test_the_system_is_trusted_only_where_no_authority_is_named(tmp_path, kubectl_accepts):
    case = cases.signed()
    (tmp_path / "system.pem").write_bytes(case.trusted)
    with web_server(tmp_path, case.chain) as server:
        for trusted in (b"", authority().pem):
            config = kubeconfig(tmp_path, server.url, trusted)
            assert we_accept(config) == kubectl_accepts(config) == (not trusted)


def test_a_command_retries_until_it_finds_which_authority_of_one_name_signed(tmp_path):
    case = cases.namesakes(1)
    with web_server(tmp_path, case.chain) as server:
        assert connect(kubeconfig(tmp_path, server.url, case.trusted)).get("/version")


def test_a_client_certificate_is_shown_to_the_proxy_too_and_is_read_again(
    tmp_path, kubectl_accepts
):
    root, file = authority(), tmp_path / "client.pem"

    def issue_client(**changes):
        client = issue(root, purposes=[cases.PURPOSE.CLIENT_AUTH], **changes)
        file.write_bytes(client.pem + client.key_pem)

    chain = [issue(root)]
    with web_server(tmp_path, chain) as proxy, web_server(tmp_path, chain) as proxy.behind:
        for server in (proxy, proxy.behind):
            server.tls.verify_mode = ssl.CERT_REQUIRED
            server.tls.load_verify_locations(cadata=root.pem.decode())
        issue_client(days=cases.PAST)
        user = {"client-certificate": str(file), "client-key": str(file)}
        config = kubeconfig(tmp_path, proxy.behind.url, root.pem, {"proxy-url": proxy.url}, user)
        api = connect(config)
        assert not succeeds(lambda: api.request("GET", "/version", patience=0))
        issue_client(key=rsa_key(1024))
        assert api.get("/version")
        assert kubectl_accepts(config)
