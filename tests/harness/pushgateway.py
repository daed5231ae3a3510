"""A real Pushgateway on loopback, which keeps nothing on disk."""

import contextlib
import shutil
import subprocess
import urllib.request

import pytest

from tests.harness.controlplane import free_port
from tests.harness.waiting import wait_until


def on_path(name):
    return shutil.which(name) or pytest.skip(f"NOT TESTED: {name} is not on PATH")


@contextlib.contextmanager
def pushgateway():
    """Yields its URL."""
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--web.listen-address={address}", "--persistence.file="]
    with subprocess.Popen([on_path("prometheus-pushgateway"), *flags]) as server:
        try:
            wait_until(lambda: scrape(f"http://{address}"), what="the Pushgateway")
            yield f"http://{address}"
        finally:
            server.kill()


def scrape(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/metrics", timeout=10) as answer:
            return answer.read().decode()
    except OSError:
        return ""
