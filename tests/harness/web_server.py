"""A small server on loopback that gives one answer to every request, and is also a proxy."""

import contextlib
import json
import selectors
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ONE = {"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers))
        body = json.dumps(self.server.answer).encode()
        self.send_response(*self.server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815

    def do_CONNECT(self):
        """It leads to the server `behind`, whatever is asked for."""
        self.server.requests.append((self.path, self.headers))
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.behind.server_address) as far:
            ends = selectors.PollSelector()
            ends.register(far, selectors.EVENT_READ, self.connection)
            ends.register(self.connection, selectors.EVENT_READ, far)
            while data := (ready := ends.select()[0][0]).fileobj.recv(65536):
                ready.data.sendall(data)

    def log_message(self, *_):
        """The requests are kept, and not printed."""


class _Server(ThreadingHTTPServer):
    answer, status, behind, tls = ONE, (200,), None, None

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):  # a client that refuses the certificate hangs up
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as near:
                super().finish_request(near, address)


@contextlib.contextmanager
def web_server(folder=None, chain=()):
    """Yields a server with a `url` and its `requests`. With a chain, it speaks TLS."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.requests, port = [], server.server_port
        server.url = f"{'https' if chain else 'http'}://127.0.0.1:{port}"
        if chain:
            file = folder / f"served-{port}.pem"
            file.write_bytes(chain[0].key_pem + b"".join(each.pem for each in chain))
            server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.tls.set_ciphers("DEFAULT:@SECLEVEL=0")
            server.tls.load_cert_chain(file)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
