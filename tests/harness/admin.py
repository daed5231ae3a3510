"""The tests' own client, with every right. It shares no code with the client under test."""

import json
from concurrent.futures import ThreadPoolExecutor

import urllib3

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


UNREACHABLE = (urllib3.exceptions.HTTPError, OSError)


def collection(obj):
    """The path to which an object is posted."""
    version, namespace = obj["apiVersion"], obj["metadata"].get("namespace")
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    kind = obj["kind"].lower()
    if kind.endswith(("s", "y")):
        return f"{root}{scope}/{kind[:-1]}{'ses' if kind[-1] == 's' else 'ies'}"
    return f"{root}{scope}/{kind}s"


def path_of(obj):
    return f"{collection(obj)}/{obj['metadata']['name']}"


def concurrently(action, items):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(action, items))


class Admin:
    def __init__(self, server, ca_file, token=None, cert_file=None, key_file=None):
        self.server, self.ca_file = server, str(ca_file)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(
            maxsize=16, ca_certs=self.ca_file, cert_file=cert_file, key_file=key_file, timeout=60
        )

    @classmethod
    def of_kubeconfig(cls, path):
        from kubernetes import client, config

        found = client.Configuration()
        config.load_kube_config(str(path), client_configuration=found, persist_config=False)
        token = found.api_key.get("BearerToken", "").removeprefix("Bearer ")
        return cls(found.host, found.ssl_ca_cert, token, found.cert_file, found.key_file)

    def _send(self, method, path, body=None, patch=MERGE_PATCH, **options):
        kind = patch if method == "PATCH" else "application/json"
        response = self._pool.request(
            method,
            self.server + path,
            body=None if body is None else json.dumps(body),
            headers=self._headers | {"Content-Type": kind},
            retries=False,
            **options,
        )
        if response.status >= 400:
            raise ApiError(response.status, response.data.decode()[:800])
        return response

    def call(self, method, path, body=None, patch=MERGE_PATCH):
        """One request. `patch` is the content type of a PATCH."""
        return self._send(method, path, body, patch).json()

    def call_if_present(self, method, path, body=None, patch=MERGE_PATCH):
        """Like `call`, but None if the object is gone or is no longer the one meant."""
        try:
            return self.call(method, path, body, patch)
        except ApiError as error:
            if error.status in (404, 409):
                return None
            raise

    def text(self, path):
        return self._send("GET", path).data.decode()

    def is_ready(self):
        return self._send("GET", "/readyz").data == b"ok"

    def items(self, path):
        """The objects of a collection, each with its kind."""
        listing = self.call("GET", path)
        kind = {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
        return [kind | item for item in listing.get("items") or ()]

    def discard(self, path):
        """Reads a reply and keeps none of it, to time the server alone."""
        response = self._send("GET", path, preload_content=False)
        while response.read(1 << 20):
            pass

    def watch(self, path, version, seconds):
        query = f"watch=1&resourceVersion={version}&timeoutSeconds={seconds}"
        return map(json.loads, self._send("GET", f"{path}?{query}", preload_content=False))
