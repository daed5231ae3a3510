"""Chooses the proxy to the API server as kubectl does."""

import ipaddress
import os
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import urllib3

from rebalance.cluster.client.kubeconfig import Target
from rebalance.model.snapshot import IN_CLUSTER


class Proxy(NamedTuple):
    url: str
    headers: dict[str, str]


def proxy_for(target: Target) -> Proxy | None:
    """The cluster's `proxy-url`, or else the environment's proxy. Raises ValueError."""
    url = str(target.cluster.get("proxy-url") or _from_environment(target))
    if not url:
        return None
    parts = urlsplit(url if "://" in url else f"http://{url}")
    login, _, place = parts.netloc.rpartition("@")
    if parts.scheme in ("socks5", "socks5h"):  # with either, Go lets the proxy resolve the name
        return Proxy(parts._replace(scheme="socks5h").geturl(), {})
    if parts.scheme not in ("http", "https"):
        raise ValueError("its proxy must be http, https or socks5")
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}" if login else ""
    headers = urllib3.make_headers(proxy_basic_auth=login) if login else {}
    return Proxy(f"{parts.scheme}://{place}", headers)


def _from_environment(target: Target) -> str:
    from kubernetes.client.rest import should_bypass_proxies

    server = urlsplit(target.server)
    # In a pod, an inherited HTTPS_PROXY is meant for the outside.
    if target.context == IN_CLUSTER or _is_loopback(server.hostname or ""):
        return ""
    if should_bypass_proxies(target.server, _variable("no_proxy")):
        return ""
    return _variable(f"{server.scheme}_proxy")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
