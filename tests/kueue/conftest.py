"""Kueue's own controller, with its webhooks, on a control plane of its own for each test.

KUEUE_SOURCE names a checkout in which `go build -o bin/manager ./cmd/kueue` has been run.
"""

import base64
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.harness.admin import collection
from tests.harness.controlplane import free_port, write_loopback_certificate
from tests.harness.live import live_cluster
from tests.harness.waiting import wait_until

SOURCE = os.environ.get("KUEUE_SOURCE")
collect_ignore_glob = [] if SOURCE else ["test_*.py"]
_HOOKED = {"jobs", "pods", "deployments", "workloads", "workloads/status", "clusterqueues"}


@pytest.fixture
def live(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("kueue"), free_port()
    components = Path(SOURCE) / "config/components"
    ca_file, pair = write_loopback_certificate(folder, "webhook")
    for name in ("tls.crt", "tls.key"):
        shutil.copy(pair, folder / name)
    with live_cluster() as cluster, (folder / "log").open("w") as log:
        for path in sorted((components / "crd/bases").glob("*.yaml")):
            definition = yaml.load(path.read_text(), yaml.CSafeLoader)
            cluster.call("POST", collection(definition), _with_conversion(definition, port))
        secrets = "/api/v1/namespaces/kube-system/secrets"
        cluster.call("POST", secrets, {"metadata": {"name": "kueue-webhook-server-cert"}})
        wait_until(
            lambda: cluster.admin.call_if_present("GET", "/apis/kueue.x-k8s.io/v1beta2/workloads")
        )
        (folder / "config.json").write_text(json.dumps(_configuration(folder, port)))
        process = subprocess.Popen(
            [Path(SOURCE) / "bin/manager", f"--config={folder / 'config.json'}"],
            env={"KUBECONFIG": str(cluster.direct_kubeconfig), "HOME": str(folder)},
            stdout=log,
            stderr=log,
        )
        try:
            wait_until(lambda: _listens(process, port, folder), what="Kueue's webhooks")
            for hooks in yaml.safe_load_all((components / "webhook/manifests.yaml").read_text()):
                cluster.call("POST", collection(hooks), _on_loopback(hooks, port, ca_file))
            yield cluster
        finally:
            process.kill()
            process.wait()


def _configuration(folder, port):
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": "kube-system",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(folder)},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job", "pod", "deployment"]},
        "featureGates": {"VisibilityOnDemand": False},
    }


def _with_conversion(definition, port):
    """Kueue starts only once it has written a CA there. With one version, none is ever called."""
    spec = definition["spec"]
    spec["versions"] = [each for each in spec["versions"] if each["storage"]]
    client = {"url": f"https://127.0.0.1:{port}/convert"}
    webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
    spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return definition


def _listens(process, port, folder):
    assert process.poll() is None, (folder / "log").read_text()[-2000:]
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def _on_loopback(hooks, port, ca_file):
    kept = [each for each in hooks["webhooks"] if _HOOKED & {*each["rules"][0]["resources"]}]
    for hook in kept:
        hook["clientConfig"] = {
            "url": f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}",
            "caBundle": base64.b64encode(ca_file.read_bytes()).decode(),
        }
    return hooks | {"webhooks": kept}
