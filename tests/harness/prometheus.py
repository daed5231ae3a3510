"""A real Prometheus on loopback, with nothing to scrape: queries such as `vector(1)` need none."""

import contextlib
import subprocess

import urllib3

from tests.harness.admin import UNREACHABLE
from tests.harness.controlplane import free_port
from tests.harness.programs import program
from tests.harness.waiting import wait_until


@contextlib.contextmanager
def prometheus_server(folder, config="{}"):
    """Yields its URL. `config` is the text of a prometheus.yml."""
    address = f"127.0.0.1:{free_port()}"
    (folder / "prometheus.yml").write_text(config)

    def is_ready():
        with contextlib.suppress(*UNREACHABLE):
            return urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200

    command = [program("prometheus"), f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready, what="Prometheus")
            yield f"http://{address}"
        finally:
            process.kill()
