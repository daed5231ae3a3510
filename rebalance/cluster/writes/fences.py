"""Fences: our PreferNoSchedule taint, whose value says when it expires."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Object, Refused, Unreachable
from rebalance.cluster.reads.fresh import read_kind
from rebalance.cluster.writes.updating import update
from rebalance.model.nodes import FENCE_KEY, PREFER_NO_SCHEDULE, Fence
from rebalance.snapshot.kinds import NODE

_AT_ONCE = 8


def fence(api: Api, fences: Mapping[str, Fence], installation: int) -> dict[str, str]:
    """Fences the nodes, or renews their fences. Returns why each node that refused it did so.

    Another installation's fence stays. After an error, any of the nodes may be fenced.
    """

    def place(node: str) -> str:
        try:
            _set(api, node, fences[node], lambda old: old.is_foreign(installation, time.time()))
        except Refused as error:
            if not (error.is_denial or error.status == HTTPStatus.FORBIDDEN):
                raise
            return str(error)
        return ""

    return _on_each(fences, place)


def refusals(api: Api, nodes: Iterable[str]) -> dict[str, str]:
    """Tries a fence on each node by a dry run. Returns why admission refused, by node."""

    def ask(node: str) -> str:
        path = f"{NODE.path()}/{node}"
        found = (api.find(path) or {}).get("spec", {}).get("taints", [])
        others = [each for each in found if each["key"] != FENCE_KEY]
        body = {"spec": {"taints": [*others, _taint(Fence(time.time()))]}}
        reply = api.request("PATCH", path, body, query={"dryRun": "All"}, allow=range(400, 501))
        return reply.message if reply.is_denial else ""

    return _on_each(nodes, ask)


def lift(api: Api, nodes: Iterable[str], stays: Callable[[Fence], bool] = lambda _: False) -> None:
    """A node without a fence is not written. One refusal does not stop the others."""
    _on_each(nodes, lambda node: _set(api, node, None, stays))


def standing(api: Api) -> dict[str, Fence]:
    return read_kind(api, NODE).fences


def _taint(fence: Fence) -> Object:
    return {"key": FENCE_KEY, "effect": PREFER_NO_SCHEDULE, "value": str(fence)}


def _set(api: Api, name: str, wanted: Fence | None, stays: Callable[[Fence], bool]) -> None:
    ours = [_taint(wanted)] if wanted else []

    def patch(node: Object) -> Object | None:
        taints = node.get("spec", {}).get("taints", [])
        found = [taint for taint in taints if taint["key"] == FENCE_KEY]
        if found == ours or any(stays(Fence.parse(each.get("value", ""))) for each in found):
            return None
        return {"spec": {"taints": [each for each in taints if each not in found] + ours}}

    update(api, f"{NODE.path()}/{name}", patch)


def _on_each(nodes: Iterable[str], action: Callable[[str], str | None]) -> dict[str, str]:
    """Returns the answers that are not empty. An error is raised once all have been tried."""
    server_is_down = threading.Event()  # then each node would wait out its own retries

    def act(name: str) -> str | None:
        try:
            return None if server_is_down.is_set() else action(name)
        except Unreachable:
            server_is_down.set()
            raise

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = {name: pool.submit(act, name) for name in nodes}
    return {name: answer for name, done in answers.items() if (answer := done.result())}
