"""Which cluster is chosen. Nothing here sends a request."""

import json
import os
import subprocess

import pytest

from rebalance.cluster.client import kubeconfig
from rebalance.cluster.client.connection import connect
from rebalance.model.errors import InputError
from tests.harness.controlplane import kubeconfig_for
from tests.harness.programs import program


@pytest.fixture
def write(tmp_path):
    def write(name, context, port, **changes):
        content = kubeconfig_for(f"https://127.0.0.1:{port}", "ca.pem", {"token": name}, context)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content | changes))
        return tmp_path / name

    return write


@pytest.fixture
def in_a_pod(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("secret")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")


def test_merged_files_give_the_context_and_server_that_kubectl_gives(write, monkeypatch, tmp_path):
    files = {
        "staging": write("staging", "staging", 1),
        "prod": write("prod", "prod", 2),
        "namesake": write("namesake", "prod", 3),
        "no-current": write("no-current", "staging", 4, **{"current-context": ""}),
        "missing": tmp_path / "missing",
    }
    orders = ["staging prod", "prod staging", "missing namesake prod", "no-current prod staging"]
    for order in [*orders, "no-current staging"]:
        listed = os.pathsep.join(str(files[name]) for name in order.split())
        monkeypatch.setenv("KUBECONFIG", listed)
        command = [program("kubectl"), "config", "view", "--minify", "-o", "json"]
        env = {"KUBECONFIG": listed, "HOME": str(tmp_path)}
        theirs = json.loads(subprocess.check_output(command, env=env))
        ours = kubeconfig.resolve()
        assert ours.context == theirs["current-context"]
        assert ours.server == theirs["clusters"][0]["cluster"]["server"]


def test_an_explicit_file_is_used_alone_and_must_exist(write, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(write("prod", "prod", 2)))
    with pytest.raises(InputError, match="there is no context prod"):
        kubeconfig.resolve(write("staging", "staging", 1), "prod")
    with pytest.raises(InputError, match="nowhere: No such file"):
        kubeconfig.resolve(tmp_path / "nowhere")


def test_the_home_folder_is_the_default_and_paths_are_relative_to_their_file(
    write, monkeypatch, tmp_path
):
    write(".kube/config", "home", 1)
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert kubeconfig.resolve().cluster["certificate-authority"] == str(tmp_path / ".kube/ca.pem")


@pytest.mark.usefixtures("in_a_pod")
def test_a_pod_uses_its_own_cluster_only_when_nothing_names_another(write, monkeypatch):
    assert kubeconfig.resolve().server == "https://[::1]:6443"
    with pytest.raises(InputError, match="there is no context prod"):
        kubeconfig.resolve(context="prod")
    monkeypatch.setenv("KUBECONFIG", str(write("stale", "prod", 1, **{"current-context": "prd"})))
    with pytest.raises(InputError, match=r"no context prd\. Choose one with --context: prod"):
        kubeconfig.resolve()


def test_with_no_cluster_at_all_the_message_offers_both_ways_on():
    with pytest.raises(InputError, match=r"--kubeconfig FILE.*--snapshot FILE"):
        kubeconfig.resolve()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"current-context": None}, "no current context is set"),
        ({"clusters": []}, "its cluster 'c' is not defined"),
        ({"users": None}, "its user 'c' is not defined"),
        ({"contexts": "all"}, r"not a kubeconfig: .*\$.contexts"),
        ({}, "File does not exist: .*ca.pem"),
        ({"users": [{"name": "c", "user": {"tokenFile": "gone"}}]}, "No such file.*gone"),
        ({"users": [{"name": "c", "user": {"exec": {"args": []}}}]}, "exec section.*command"),
        ({"users": [{"name": "c", "user": {"auth-provider": {"name": "gcp"}}}]}, "exec plugin"),
    ],
)
def test_a_faulty_kubeconfig_is_named_with_its_fault(write, changes, cause):
    with pytest.raises(InputError, match=f"faulty: .*{cause}"):
        connect(write("faulty", "c", 1, **changes))


def test_a_yaml_error_gives_its_line_and_does_not_quote_the_token(tmp_path):
    (tmp_path / "config").write_text("users:\n- user:\n    token: s3cret: oops\n")
    with pytest.raises(InputError, match="line 3: not valid YAML") as raised:
        connect(tmp_path / "config")
    assert "s3cret" not in str(raised.value)
