"""Chooses the cluster as kubectl would.

The Python client's own merge lets the last file set the current context, where kubectl lets the
first. That could send an eviction to the wrong cluster, so the choice is made here.
"""

import difflib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from rebalance.cli.flags import Flag
from rebalance.files.reading import MEBIBYTE, naming, read_text
from rebalance.files.yaml_text import parse_yaml
from rebalance.model.errors import InputError
from rebalance.model.snapshot import IN_CLUSTER

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_MOST_BYTES = 64 * MEBIBYTE
_INSECURE = "insecure-skip-tls-verify"
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Settings = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """One context, with its cluster and user as a kubeconfig spells them. Paths are absolute."""

    context: str
    source: str  # the files that it came from, for messages
    cluster: Settings
    user: Settings = field(repr=False)

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).rstrip("/")
        return server if "://" in server else f"https://{server}"

    def fault(self, cause: object) -> InputError:
        return InputError(f"{self.source}: context {self.context}: {cause}")


class _Entry(msgspec.Struct):
    name: str
    cluster: Settings | None = None
    context: Settings | None = None
    user: Settings | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Entry] | None = None
    contexts: list[_Entry] | None = None
    users: list[_Entry] | None = None


@dataclass
class _Merged:
    """Several kubeconfigs as one, in which the first file to give a value wins."""

    current: str = ""
    clusters: dict[str, Settings] = field(default_factory=dict)
    contexts: dict[str, Settings] = field(default_factory=dict)
    users: dict[str, Settings] = field(default_factory=dict)

    def add(self, path: Path) -> None:
        content = _read(path)
        self.current = self.current or content.current_context or ""
        for entry in content.contexts or ():
            self.contexts.setdefault(entry.name, entry.context or {})
        for entry in content.clusters or ():
            self.clusters.setdefault(entry.name, _anchored(entry.cluster or {}, path))
        for entry in content.users or ():
            self.users.setdefault(entry.name, _anchored(entry.user or {}, path))


def resolve(kubeconfig: str | Path | None = None, context: str | None = None) -> Target:
    """The context to use. The pod's own cluster is used only when nothing names another."""
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    paths = [Path(kubeconfig)] if kubeconfig else listed or [Path.home() / ".kube/config"]
    source = ", ".join(map(str, paths))
    merged = _Merged()
    for path in paths:
        if kubeconfig or os.path.exists(path):  # noqa: PTH110 (Path.exists raises if unreadable)
            merged.add(path)
    if kubeconfig or context or merged != _Merged():
        return _choose(merged, context or merged.current, source)
    if target := _in_cluster():
        return target
    raise InputError(
        f"no cluster is configured in {source}, and this is not a pod. "
        f"Give {Flag.KUBECONFIG} FILE, or work from a file with {Flag.SNAPSHOT} FILE."
    )


def _choose(merged: _Merged, name: str, source: str) -> Target:
    if name not in merged.contexts:
        nearest = difflib.get_close_matches(name, merged.contexts, n=8, cutoff=0)
        choices = f"Choose one with {Flag.CONTEXT}: {', '.join(nearest)}"
        cause = f"there is no context {name}" if name else "no current context is set"
        raise InputError(f"{source}: {cause}. {choices if nearest else 'It has none'}.")
    cluster, user = (str(merged.contexts[name].get(key) or "") for key in ("cluster", "user"))
    target = Target(name, source, merged.clusters.get(cluster, {}), merged.users.get(user, {}))
    if not target.cluster.get("server"):
        raise target.fault(f"its cluster {cluster!r} is not defined, or has no server")
    if user and user not in merged.users:
        raise target.fault(f"its user {user!r} is not defined")
    return target


def _in_cluster() -> Target | None:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and (SERVICE_ACCOUNT / "token").exists()):
        return None
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    user = {"tokenFile": str(SERVICE_ACCOUNT / "token")}
    return Target(IN_CLUSTER, str(SERVICE_ACCOUNT), cluster, user)


def _read(path: Path) -> _File:
    with naming(path):
        first = next(parse_yaml(read_text(path, _MOST_BYTES), later_keys_win=True), None)
        try:
            return msgspec.convert(first.value if first else {}, _File)
        except msgspec.ValidationError as error:
            raise ValueError(f"not a kubeconfig: {error}") from error


def _anchored(settings: Settings, path: Path) -> Settings:
    """Drops empty values, and reads each relative path from the folder of its own file."""
    folder = path.absolute().parent
    result = {key: value for key, value in settings.items() if value not in (None, "")}
    for key in result.keys() & _PATH_KEYS:
        result[key] = str(folder / str(result[key]))
    # To kubectl `no` is false, and as text it would be true.
    if _INSECURE in result:
        result[_INSECURE] = str(result[_INSECURE]).lower() in ("true", "yes", "y", "on")
    plugin = result.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        result["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return result
