"""Fences: our PreferNoSchedule taint, whose value is its expiry in epoch seconds."""

import math
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from rebalance.cluster.api import Api
from rebalance.cluster.listing import list_pages
from rebalance.cluster.replies import Object, Unreachable
from rebalance.cluster.updating import update
from rebalance.model.nodes import FENCE_KEY, PREFER_NO_SCHEDULE, Taint

_NODES = "/api/v1/nodes"
_AT_ONCE = 8


class _Name(msgspec.Struct):
    name: str


class _Spec(msgspec.Struct):
    taints: tuple[Taint, ...] = ()


class _Node(msgspec.Struct):
    metadata: _Name
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Nodes(msgspec.Struct):
    items: list[_Node]


def fence(api: Api, nodes: Iterable[str], expires: float) -> None:
    """Fences the nodes, or renews their fences. After an error, any of them may be fenced."""
    taint = {"key": FENCE_KEY, "value": str(math.ceil(expires)), "effect": PREFER_NO_SCHEDULE}
    _set_on_each(api, nodes, [taint])


def lift(api: Api, nodes: Iterable[str]) -> None:
    """A node without a fence is not written. One refusal does not stop the others."""
    _set_on_each(api, nodes, [])


def lift_all(api: Api) -> list[str]:
    """Lifts every fence in the cluster, and returns the nodes that had one."""
    nodes = sorted(standing(api))
    lift(api, nodes)
    return nodes


def standing(api: Api) -> dict[str, float]:
    """The expiry of each fenced node, read afresh. An unreadable expiry counts as long past."""
    found: dict[str, float] = {}
    for page in list_pages(api, _NODES):
        for node in msgspec.json.decode(page.body, type=_Nodes).items:
            for taint in node.spec.taints:
                if taint.key == FENCE_KEY:
                    found[node.metadata.name] = int(taint.value) if taint.value.isdecimal() else 0
    return found


def _set_on_each(api: Api, nodes: Iterable[str], ours: list[Object]) -> None:
    def patch(node: Object) -> Object | None:
        taints = node.get("spec", {}).get("taints", [])
        others = [taint for taint in taints if taint["key"] != FENCE_KEY]
        if [taint for taint in taints if taint["key"] == FENCE_KEY] == ours:
            return None
        return {"spec": {"taints": others + ours}}

    server_is_down = threading.Event()  # then each node would wait out its own retries

    def set_on(name: str) -> None:
        try:
            if not server_is_down.is_set():
                update(api, f"{_NODES}/{name}", patch)
        except Unreachable:
            server_is_down.set()
            raise

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        updates = [pool.submit(set_on, name) for name in nodes]
    for done in updates:
        done.result()
