"""Runs another project's controller, built in its own checkout, with its webhooks on loopback."""

import base64
import contextlib
import json
import shutil
import socket
import subprocess
from pathlib import Path

import yaml

from tests.harness.admin import collection
from tests.harness.controlplane import free_port, write_loopback_certificate
from tests.harness.waiting import wait_until


class Operator:
    """`source` is a checkout with `bin/manager`. `folder` is its home, and holds its `log`."""

    def __init__(self, live, name, source, folder):
        self._live, self._name, self._source, self._folder = live, name, Path(source), folder
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self._ca_file, pair = write_loopback_certificate(folder, "webhook")
        for file in ("tls.crt", "tls.key"):
            shutil.copy(pair, folder / file)

    def manifests(self, pattern):
        """The objects in those files of the checkout that match."""
        paths = sorted(self._source.glob(pattern))
        assert paths, f"{self._source} has no {pattern}"
        return [obj for path in paths for obj in yaml.load_all(path.read_text(), yaml.CSafeLoader)]

    def define(self, definitions):
        """Create these CRDs, and wait until each is served."""
        for definition in definitions:
            self._live.call("POST", collection(definition), definition)
        for spec in (definition["spec"] for definition in definitions):
            version = next(each["name"] for each in spec["versions"] if each["storage"])
            path = f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"
            wait_until(lambda path=path: self._live.admin.call_if_present("GET", path), what=path)

    @contextlib.contextmanager
    def running(self, configuration, hooks):
        """Start it with this Configuration's body, and register these webhook configurations."""
        path = self._folder / "config.json"
        path.write_text(json.dumps(configuration | self._listening()))
        with (self._folder / "log").open("w") as log:
            process = subprocess.Popen(
                [self._source / "bin/manager", f"--config={path}"],
                env={"KUBECONFIG": str(self._live.direct_kubeconfig), "HOME": str(self._folder)},
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(lambda: self._listens(process), what=f"the webhooks of {self._name}")
            for each in hooks:
                self._live.call("POST", collection(each), self._on_loopback(each))
            yield self
        finally:
            process.kill()
            process.wait()

    def _listening(self):
        """By default, each of the three servers would listen on every interface."""
        return {
            "kind": "Configuration",
            "health": {"healthProbeBindAddress": "0"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self._port, "certDir": str(self._folder)},
            "leaderElection": {"leaderElect": False},
        }

    def _listens(self, process):
        assert process.poll() is None, (self._folder / "log").read_text()[-2000:]
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self._port))

    def _on_loopback(self, hooks):
        """The projects all use the same names, so each gets a suffix.

        With a prefix it would have the name of Kueue's release, whose authority Kueue overwrites.
        """
        authority = base64.b64encode(self._ca_file.read_bytes()).decode()

        def redirected(hook):
            url = self.url + hook["clientConfig"]["service"]["path"]
            return hook | {"clientConfig": {"url": url, "caBundle": authority}}

        meta = {"name": f"{hooks['metadata']['name']}-{self._name}"}
        return hooks | {"metadata": meta, "webhooks": [*map(redirected, hooks["webhooks"])]}
