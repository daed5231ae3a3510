"""The way to the API server, through proxies that the test runs on loopback."""

import base64
import contextlib
import json
import selectors
import socket
import socketserver
import threading

import pytest

from rebalance.cluster.client.kubeconfig import Target
from rebalance.cluster.client.proxies import proxy_for


class Tunnel(socketserver.StreamRequestHandler):
    """HTTP CONNECT or SOCKS5, which leads to the test's API server whatever is asked for."""

    rbufsize = 0

    def handle(self):
        self.server.logins.append(self._socks() if self.rfile.read(1) == b"\5" else self._connect())
        with socket.create_connection(self.server.behind) as far, contextlib.suppress(OSError):
            ends = selectors.PollSelector()  # select() fails once many files are open
            ends.register(far, selectors.EVENT_READ, self.connection)
            ends.register(self.connection, selectors.EVENT_READ, far)
            while data := (ready := ends.select()[0][0]).fileobj.recv(65536):
                ready.data.sendall(data)

    def _connect(self):
        lines = list(iter(self.rfile.readline, b"\r\n"))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        login = next(each for each in lines if each.lower().startswith(b"proxy-authorization"))
        return base64.b64decode(login.split()[-1]).decode()

    def _socks(self):
        def field():
            return self.rfile.read(self.rfile.read(1)[0])

        field()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        login = b":".join([field(), field()]).decode()
        self.wfile.write(b"\1\0")
        self.connection.recv(10, socket.MSG_WAITALL)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return login


@pytest.fixture
def tunnel(live):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.logins = True, []
        server.behind = "127.0.0.1", int(live.admin.server.rpartition(":")[2])
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_proxy_url_is_used_with_its_login_whatever_no_proxy_says(live, tunnel, tool, scheme):
    config = json.loads(live.direct_kubeconfig.read_text())
    url = f"{scheme}://ops:p%40ss@127.0.0.1:{tunnel.server_address[1]}"
    config["clusters"][0]["cluster"]["proxy-url"] = url
    (tool.folder / "config").write_text(json.dumps(config))
    tool("status", "--kubeconfig", "config", env={"NO_PROXY": "*"}).expect(0)
    assert set(tunnel.logins) == {"ops:p@ss"}


@pytest.mark.parametrize(
    ("server", "no_proxy", "chosen"),
    [
        ("https://api.example.com", "", "http://secure:1"),
        ("http://api.example.com", "", "http://plain:1"),
        ("https://api.example.com", ".example.com", None),
        ("https://10.1.2.3:6443", "10.0.0.0/8", None),
        ("http://127.0.0.1:8001", "", None),
        ("https://localhost:6443", "", None),
        ("https://[::1]:6443", "", None),
    ],
)
def test_the_environment_chooses_as_for_kubectl(monkeypatch, server, no_proxy, chosen):
    given = {"HTTPS_PROXY": "secure:1", "HTTP_PROXY": "http://plain:1", "NO_PROXY": no_proxy}
    for name, value in (given | {"no_proxy": "", "https_proxy": "http://second:1"}).items():
        monkeypatch.setenv(name, value)
    found = proxy_for(Target("test", "config", {"server": server}, {}))
    assert (found and found.url) == chosen
