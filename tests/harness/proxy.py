"""A loopback proxy in front of the API server. It records the tool's requests and injects faults.

proxy.on("create", "pods/eviction").answer(429, headers={"Retry-After": "1"})
proxy.on("create", "pods/eviction", skip=1).drop_reply()
proxy.on("patch", "nodes", times=None).before(lambda request: ...)
"""

import contextlib
import http.client
import json
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.harness.controlplane import write_loopback_certificate

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "date", "server"}
_BROKEN = (OSError, http.client.HTTPException)


@dataclass
class Request:
    """`verb` and `resource` are in RBAC's words, such as "create" and "pods/eviction"."""

    verb: str
    resource: str
    namespace: str
    name: str
    path: str
    query: dict
    headers: dict = field(repr=False)
    body: object = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    status: int | None = None  # what the API server answered; None if it was not asked

    @classmethod
    def parse(cls, method, target, headers, body):
        url = urlsplit(target)
        query, parts = dict(parse_qsl(url.query)), url.path.strip("/").split("/")
        parts = {"api": parts[2:], "apis": parts[3:]}.get(parts[0], [])
        namespace = ""
        if len(parts) > 2 and parts[0] == "namespaces":
            _, namespace, *parts = parts
        resource, name = "/".join(parts[::2]), "".join(parts[1:2])
        reading = "watch" if "watch" in query else "list" if resource and not name else "get"
        content = json.loads(body) if body.startswith((b"{", b"[")) else None
        verb = _VERBS.get(method, reading)
        return cls(verb, resource, namespace, name, url.path, query, dict(headers), content)


def status_body(code, message, **fields):
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
    return status | {"code": code, "message": message, **fields}


class Rule:
    """What to do with the requests that match. Each method returns the rule; `hits` counts."""

    def __init__(self, matches, skip, times):
        self._matches, self._skip, self._times = matches, skip, times
        self.hits = 0
        self.reply = self.first = self.then = self.midway = None
        self.drops = ""

    def claims(self, request):
        if self.hits == self._times or not self._matches(request):
            return False
        self._skip -= 1
        self.hits += self._skip < 0
        return self._skip < 0

    def answer(self, status, body=None, headers=None):
        """Answer in the server's place. `body` is an object or text; by default, a Status."""
        body = status_body(status, "injected by the test") if body is None else body
        kind = "text/plain" if isinstance(body, str) else "application/json"
        text = body if isinstance(body, str) else json.dumps(body) + "\n"
        self.reply = status, {"Content-Type": kind} | (headers or {}), text.encode()
        return self

    def expire_watch(self):
        """Answer a watch as the server does when its version is too old."""
        expired = status_body(410, "too old resource version", reason="Expired")
        return self.answer(200, {"type": "ERROR", "object": expired})

    def drop_request(self):
        """Close the connection without asking the server."""
        self.drops = "request"
        return self

    def drop_reply(self):
        """Let the server act, then close the connection without its answer."""
        self.drops = "reply"
        return self

    def before(self, callback):
        """Call `callback(request)` and wait for it before the server is asked."""
        self.first = callback
        return self

    def after(self, callback):
        """Call `callback(request)` once the server has answered, before the client hears."""
        self.then = callback
        return self

    def before_last_byte(self, callback):
        """Call `callback(request)` when the client has all but one byte of the reply.

        If it returns true, close the connection without that byte.
        """
        self.midway = callback
        return self


class Proxy:
    """It forwards the client's own credentials, and holds none."""

    def __init__(self, server, server_ca_file, folder):
        self._upstream = urlsplit(server).netloc
        self._trust = ssl.create_default_context(cafile=server_ca_file)
        self._lock = threading.Lock()
        self._rules, self._watches = [], {}
        self.requests = []
        self.errors = []  # raised by callbacks; the `live` fixture fails the test for them
        self.ca_file, pair_file = write_loopback_certificate(folder, "proxy")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pair_file)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self._server.socket = context.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        self.cut_watches()
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        self.heal()
        self.cut_watches()
        self.requests, self.errors = [], []

    def heal(self):
        """Remove every rule."""
        self._rules = []

    def on(self, verb=None, resource=None, name=None, *, where=None, skip=0, times=1):
        """A rule for `times` matching requests (None: all) after `skip`. The oldest rule wins."""

        def matches(request):
            if resource in ("nodes", "leases") and "dryRun" in request.query:
                return False  # a probe of admission, which is no step of a run
            return _is(request, verb, resource, name) and (where is None or where(request))

        self._rules.append(Rule(matches, skip, times))
        return self._rules[-1]

    def seen(self, verb=None, resource=None, name=None):
        return [request for request in self.requests if _is(request, verb, resource, name)]

    def writes(self):
        """The requests that could change something; reviews and dry runs only ask."""
        changing = [r for r in self.requests if r.verb in _VERBS.values()]
        return [r for r in changing if not (r.resource.endswith("reviews") or "dryRun" in r.query)]

    def cut_watches(self, resource=None):
        """Break the open watches, as a failing network would."""
        for connection, watched in list(self._watches.items()):
            if resource in (None, watched):
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _rule_for(self, request):
        with self._lock:
            self.requests.append(request)
            return next((r for r in self._rules if r.claims(request)), Rule(None, 0, 0))

    def _call(self, callback, request):
        try:
            if callback:
                return callback(request)
        except Exception as error:  # noqa: BLE001 (it belongs to the test, on another thread)
            self.errors.append(error)


def _is(request, verb, resource, name):
    pairs = (verb, request.verb), (resource, request.resource), (name, request.name)
    return all(wanted in (None, actual) for wanted, actual in pairs)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.proxy = self.server.proxy
        self.upstream = http.client.HTTPSConnection(self.proxy._upstream, context=self.proxy._trust)
        # When either side breaks, the other sees its connection close.
        with contextlib.closing(self.upstream), contextlib.suppress(*_BROKEN):
            super().handle()

    def log_message(self, *_):
        pass

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request.parse(self.command, self.path, self.headers, body)
        rule = self.proxy._rule_for(request)
        self.proxy._call(rule.first, request)
        if rule.reply:
            return self._reply(*rule.reply)
        if rule.drops == "request":
            raise ConnectionAbortedError
        self.upstream.request(self.command, self.path, body or None, _end_to_end(self.headers))
        response = self.upstream.getresponse()
        request.status = response.status
        self.proxy._call(rule.then, request)
        if rule.drops == "reply":
            raise ConnectionAbortedError
        if request.verb == "watch" and response.status == 200:
            return self._stream(request, response)
        body = response.read()
        self._start(response.status, _end_to_end(response.headers) | {"Content-Length": len(body)})
        if rule.midway:
            self.wfile.write(body[:-1])
            if self.proxy._call(rule.midway, request):
                raise ConnectionAbortedError
            body = body[-1:]
        return self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay  # noqa: N815

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _reply(self, status, headers, body):
        self._start(status, headers | {"Content-Length": len(body)})
        self.wfile.write(body)

    def _stream(self, request, response):
        self.proxy._watches[self.upstream.sock] = request.resource
        connection = self.upstream.sock
        try:
            self._start(200, _end_to_end(response.headers) | {"Transfer-Encoding": "chunked"})
            while chunk := response.read1():
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            del self.proxy._watches[connection]


def _end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _HOP_HEADERS}
