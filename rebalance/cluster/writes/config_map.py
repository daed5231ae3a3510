"""A small ConfigMap that carries text from one run to the next."""

from collections.abc import Callable

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Object
from rebalance.cluster.writes.updating import find_or_create, update
from rebalance.model.errors import ClusterError


class ConfigMap:
    def __init__(self, api: Api, namespace: str, name: str) -> None:
        self._api = api
        self._path = f"/api/v1/namespaces/{namespace}/configmaps/{name}"
        self.place = f"ConfigMap {namespace}/{name}"

    def read(self) -> dict[str, str]:
        """Its data; empty if the ConfigMap does not exist yet."""
        return dict((self._api.find(self._path) or {}).get("data", {}))

    def delete(self) -> None:
        self._api.request("DELETE", self._path, allow=(404,))

    def update(self, change: Callable[[dict[str, str]], dict[str, str]]) -> dict[str, str]:
        """Stores `change(data)`, and returns it.

        `change` runs again on the newer data after another writer, and also after a write whose
        reply was lost, so applying it twice must equal applying it once.
        """

        def patch(config_map: Object) -> Object | None:
            old = config_map.get("data", {})
            new = change(dict(old))
            return None if new == old else {"data": dict.fromkeys(old) | new}

        find_or_create(self._api, self._path, "v1", "ConfigMap")
        stored = update(self._api, self._path, patch)
        if stored is None:
            raise ClusterError(f"{self.place} was deleted while it was being updated")
        return dict(stored.get("data", {}))
