"""Makes the pool of connections to the API server, directly or through a proxy."""

from typing import Any

import urllib3

from rebalance.cluster.client.proxies import Proxy
from rebalance.cluster.client.tls import ClientContext, Tls

_CONNECTIONS = 48  # a watch for each kind, and the requests beside them


def open_pool(tls: Tls, proxy: Proxy | None) -> urllib3.PoolManager:
    """As in Go, an HTTPS proxy is verified with the same settings as the server behind it."""
    from kubernetes.client.rest import tcp_keepalive_socket_options
    from urllib3.contrib.socks import SOCKSProxyManager

    options: dict[str, Any] = {
        "ssl_context": ClientContext(tls),
        "maxsize": _CONNECTIONS,
        "socket_options": tcp_keepalive_socket_options(),
    }
    if not proxy:
        return urllib3.PoolManager(**options)
    if proxy.url.startswith("socks"):
        return SOCKSProxyManager(proxy.url, **options)
    return urllib3.ProxyManager(
        proxy.url, proxy_headers=proxy.headers, proxy_ssl_context=ClientContext(tls), **options
    )
