"""What a person sees of a credential plugin, and how long it may wait for that person."""

import os
import select
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from rebalance.cluster.client import exec_plugins
from rebalance.cluster.client.kubeconfig import Target

LOGIN = """
echo "Open https://login.example/device" >&2
until [ -e "$0" ]; do sleep 0.02; done
echo '{"status": {"token": "granted"}}'
"""


def target(mode, *script):
    plugin = {"command": "sh", "args": ["-c", *script], "apiVersion": "v1", "interactiveMode": mode}
    return Target("test", "config", {"server": "https://127.0.0.1"}, {"exec": plugin})


@contextmanager
def stderr_pipe():
    reading, writing = os.pipe()
    original = os.dup(2)
    os.dup2(writing, 2)
    try:
        yield reading
    finally:
        os.dup2(original, 2)
        for each in (reading, writing, original):
            os.close(each)


@pytest.mark.parametrize("mode", ["Never", "IfAvailable"])
def test_a_login_url_is_shown_while_the_plugin_waits_for_the_login(mode, tmp_path):
    logged_in = tmp_path / "logged-in"
    with stderr_pipe() as screen, ThreadPoolExecutor() as threads:
        running = threads.submit(exec_plugins.run_plugin, target(mode, LOGIN, str(logged_in)))
        shown = os.read(screen, 100) if select.select([screen], [], [], 10)[0] else b""
        logged_in.touch()
        assert running.result() == ({"token": "granted"}, None)
    assert shown == b"Open https://login.example/device\n"


def test_a_person_at_a_terminal_has_time_to_log_in_though_the_plugin_gets_no_input(monkeypatch):
    monkeypatch.setattr(exec_plugins, "UNATTENDED_SECONDS", 0)
    script = """sleep 0.05; echo "$KUBERNETES_EXEC_INFO" | grep -q '"interactive": false' &&
        echo '{"status": {"token": "granted"}}'"""
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert exec_plugins.run_plugin(target("Never", script))[0] == {"token": "granted"}
