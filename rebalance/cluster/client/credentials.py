"""Turns a context into connections and headers, and renews them. It never writes a kubeconfig."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any
from urllib.parse import quote

import urllib3

from rebalance.cluster.client.exec_plugins import run_plugin
from rebalance.cluster.client.kubeconfig import Settings, Target
from rebalance.cluster.client.pools import open_pool
from rebalance.cluster.client.proxies import proxy_for
from rebalance.cluster.client.tls import Tls
from rebalance.files.reading import read_token
from rebalance.model.errors import ClusterError, InputError

_TOKEN_FILE_SECONDS = 60  # the kubelet rotates a projected token well before it expires
_EXPIRY_MARGIN_SECONDS = 10


@dataclass(frozen=True)
class Session:
    pool: urllib3.PoolManager
    headers: urllib3.HTTPHeaderDict = field(repr=False)
    expires: float


class Credentials:
    """A session that threads share. `reread` resolves its context again, for a rotated token."""

    def __init__(self, target: Target, reread: Callable[[], Target]) -> None:
        self.target = target
        self._reread = reread
        self._lock = threading.Lock()
        self._session = _open(target)

    def session(self) -> Session:
        session = self._session
        return session if time.time() < session.expires else self.renew(session)

    def renew(self, stale: Session) -> Session:
        """A fresh session. Threads that saw the same one fail share one renewal."""
        with self._lock:
            if self._session is stale:
                try:
                    self._session = _open(self._same_cluster(self._reread()))
                except InputError as error:  # by now it is a fault on the way, not bad usage
                    raise ClusterError(f"the credentials cannot be renewed: {error}") from error
            return self._session

    def _same_cluster(self, target: Target) -> Target:
        if target.server != self.target.server:
            raise target.fault(f"it now names {target.server}, not {self.target.server}")
        return target


def _open(target: Target) -> Session:
    try:
        user, expires = _user(target)
        return _session(target, user, expires)
    except (OSError, ValueError, TypeError, AttributeError, ImportError) as error:
        raise target.fault(f"its settings cannot be used: {error}") from error


def _user(target: Target) -> tuple[Settings, float]:
    """Reduces every kind of credential to those that need no program and no renewal."""
    user = dict(target.user)
    if provider := user.pop("auth-provider", None):
        if provider.get("name") != "oidc":
            raise target.fault(f"auth-provider {provider.get('name')} is gone; use an exec plugin")
        # Renewing it would spend a refresh token that only kubectl may write back.
        user["token"] = provider.get("config", {}).get("id-token", "")
    if path := user.pop("tokenFile", None):
        user["token"] = read_token(path)
    expires = time.time() + _TOKEN_FILE_SECONDS if path else math.inf
    has_own = user.keys() & {"token", "username", "client-certificate", "client-certificate-data"}
    if user.pop("exec", None) and not has_own:
        given, expiry = run_plugin(target)
        user |= given
        if expiry:
            expires = max(expiry - _EXPIRY_MARGIN_SECONDS, time.time() + _EXPIRY_MARGIN_SECONDS)
    return user, expires


def _session(target: Target, user: Settings, expires: float) -> Session:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import ConfigException, KubeConfigLoader

    single = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": target.cluster | {"server": target.server}}],
        "users": [{"name": "it", "user": user}],
    }
    configuration: Any = Configuration()
    try:
        KubeConfigLoader(single, "it").load_and_set(configuration)
    except ConfigException as error:
        raise target.fault(error) from error
    headers = _impersonation(user)
    headers["User-Agent"] = f"rebalance/{metadata.version('kube-rebalance')}"
    headers["Accept"] = "application/json"
    # Like kubectl, send no credentials in the clear.
    if target.server.startswith("https:") and (token := configuration.api_key.get("BearerToken")):
        if not token.strip().isprintable():
            raise target.fault("its token contains a line break or a control character")
        headers["Authorization"] = token.strip()
    return Session(open_pool(_tls(target, configuration), proxy_for(target)), headers, expires)


def _tls(target: Target, loaded: Any) -> Tls:
    """Like kubectl, it reads the TLS settings only for a server that is reached by HTTPS."""
    if not target.server.startswith("https:"):
        return Tls()
    if loaded.ssl_ca_cert and not loaded.verify_ssl:
        raise target.fault(
            "it has both a certificate authority and insecure-skip-tls-verify; remove one of them"
        )
    files = loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file
    return Tls(*files, server_name=loaded.tls_server_name, insecure=not loaded.verify_ssl)


def _impersonation(user: Settings) -> urllib3.HTTPHeaderDict:
    """Headers for the `as` keys. The Python client ignores them, and so would use wider rights."""
    headers = urllib3.HTTPHeaderDict()
    for key, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if key in user:
            headers[header] = user[key]
    for group in user.get("as-groups", ()):
        headers.add("Impersonate-Group", group)
    for key, values in user.get("as-user-extra", {}).items():
        for value in values:
            headers.add(f"Impersonate-Extra-{quote(key, safe='')}", value)
    return headers
