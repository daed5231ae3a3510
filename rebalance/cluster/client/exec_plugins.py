"""Runs a kubeconfig's exec credential plugin, as EKS, GKE and AKS use.

The Python client only logs a plugin's failure and carries on without credentials, and never times
one out.
"""

import base64
import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from typing import TextIO

import msgspec

from rebalance.cluster.client.kubeconfig import Settings, Target
from rebalance.model.errors import ClusterError

UNATTENDED_SECONDS = 60
_ATTENDED_SECONDS = 600  # a person may have to log in through a browser
_CLUSTER_KEYS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class _Credential(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Output(msgspec.Struct):
    status: _Credential


def run_plugin(target: Target) -> tuple[Settings, float | None]:
    """Returns credentials as a kubeconfig's user would have them, and when they expire."""
    try:
        plugin = msgspec.convert(target.user["exec"], _Plugin)
    except msgspec.ValidationError as error:
        raise target.fault(f"its exec section is wrong: {error}") from error
    subject = f"the credential plugin {plugin.command} of context {target.context}"
    try:
        given = msgspec.json.decode(_output(plugin, target, subject), type=_Output).status
    except msgspec.DecodeError as error:
        raise ClusterError(f"{subject} did not print an ExecCredential: {error}") from error
    user = {
        "token": given.token,
        "client-certificate-data": _encoded(given.client_certificate_data.encode()),
        "client-key-data": _encoded(given.client_key_data.encode()),
    }
    if not (given.token or (given.client_certificate_data and given.client_key_data)):
        raise ClusterError(f"{subject} gave neither a token nor a certificate with its key")
    expiry = given.expiration_timestamp.timestamp() if given.expiration_timestamp else None
    return {key: value for key, value in user.items() if value}, expiry


def _output(plugin: _Plugin, target: Target, subject: str) -> bytes:
    """The plugin writes to our own stderr, as under kubectl, since it may show where to log in."""
    interactive = plugin.interactive_mode != "Never" and _is_terminal(sys.stdin)
    attended = _is_terminal(sys.stdin) or _is_terminal(sys.stderr)
    spec: Settings = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(target.cluster)
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {variable.name: variable.value for variable in plugin.env or ()}
    try:
        done = subprocess.run(
            [plugin.command, *(plugin.args or ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(info)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=_ATTENDED_SECONDS if attended else UNATTENDED_SECONDS,
            check=False,
        )
    except OSError as error:
        cause = f"{error.strerror}. {plugin.install_hint}".strip()
        raise ClusterError(f"{subject} cannot be run: {cause}") from error
    except subprocess.TimeoutExpired as error:
        raise ClusterError(f"{subject} did not finish in {error.timeout:.0f} s") from error
    if done.returncode:
        raise ClusterError(f"{subject} failed with status {done.returncode}")
    return done.stdout


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _cluster_info(cluster: Settings) -> Settings:
    info = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
    if authority := cluster.get("certificate-authority"):
        info["certificate-authority-data"] = _encoded(Path(authority).read_bytes())
    for entry in cluster.get("extensions", ()):
        if entry.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = entry.get("extension")
    return info


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
