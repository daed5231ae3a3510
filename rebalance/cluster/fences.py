"""Fences: our PreferNoSchedule taint, whose value says when it expires."""

import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from rebalance.cluster.api import Api
from rebalance.cluster.listing import list_pages
from rebalance.cluster.replies import Object, Unreachable
from rebalance.cluster.updating import update
from rebalance.model.nodes import FENCE_KEY, PREFER_NO_SCHEDULE, Fence
from rebalance.model.snapshot import Origin
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kinds import NODE

_AT_ONCE = 8


def fence(api: Api, fences: Mapping[str, Fence]) -> None:
    """Fences the nodes, or renews their fences. After an error, any of them may be fenced."""
    taint = {"key": FENCE_KEY, "effect": PREFER_NO_SCHEDULE}
    _set_on_each(api, {node: [taint | {"value": str(each)}] for node, each in fences.items()})


def refusal(api: Api, node: str) -> str:
    """Why admission would refuse a fence on this node, by a dry run. Empty if it would not."""
    path = f"{NODE.path()}/{node}"
    found = (api.find(path) or {}).get("spec", {}).get("taints", [])
    ours = {"key": FENCE_KEY, "value": str(Fence(time.time())), "effect": PREFER_NO_SCHEDULE}
    body = {"spec": {"taints": [*(each for each in found if each["key"] != FENCE_KEY), ours]}}
    reply = api.request("PATCH", path, body, query={"dryRun": "All"}, allow=range(400, 501))
    return reply.message if reply.is_denial else ""


def lift(api: Api, nodes: Iterable[str]) -> None:
    """A node without a fence is not written. One refusal does not stop the others."""
    _set_on_each(api, {node: [] for node in nodes})


def lift_all(api: Api) -> list[str]:
    """Lifts every fence in the cluster, and returns the nodes that had one."""
    nodes = sorted(standing(api))
    lift(api, nodes)
    return nodes


def standing(api: Api) -> dict[str, Fence]:
    """By node, read afresh."""
    builder = SnapshotBuilder()
    builder.replace(list_pages(api, NODE))
    return builder.build(Origin(), taken_at=0).fences


def _set_on_each(api: Api, wanted: Mapping[str, list[Object]]) -> None:
    def patch(node: Object) -> Object | None:
        ours = wanted[node["metadata"]["name"]]
        taints = node.get("spec", {}).get("taints", [])
        others = [taint for taint in taints if taint["key"] != FENCE_KEY]
        if [taint for taint in taints if taint["key"] == FENCE_KEY] == ours:
            return None
        return {"spec": {"taints": others + ours}}

    server_is_down = threading.Event()  # then each node would wait out its own retries

    def set_on(name: str) -> None:
        try:
            if not server_is_down.is_set():
                update(api, f"{NODE.path()}/{name}", patch)
        except Unreachable:
            server_is_down.set()
            raise

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        updates = [pool.submit(set_on, name) for name in wanted]
    for done in updates:
        done.result()
