"""`stop`: ends a run from outside it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.cluster.api import Api
from rebalance.cluster.connection import who_am_i
from rebalance.cluster.lease import Lease
from rebalance.cluster.replies import Object, Refused
from rebalance.cluster.updating import OUR_LABELS
from rebalance.execution.state_store import StateStore, local_user
from rebalance.files.yaml_text import parse_yaml
from rebalance.model.errors import ClusterError
from rebalance.model.selectors import Selector
from rebalance.policy.decoding import PolicyError
from rebalance.policy.schema import Guards
from rebalance.policy.versions import decode_policy

_POLL_SECONDS = 0.2


class Stopped(NamedTuple):
    lease: str
    holder: str  # of the Lease when the switch was set; empty if no run was in progress
    ended: bool
    in_flight: tuple[str, ...]


def installations(api: Api, guards: Guards) -> tuple[list[Guards], str]:
    """Where runs look for the switch, and why there may be further places.

    A policy that moves it is believed. Otherwise it is sought wherever a run has left its
    ConfigMap, or the chart its policy.
    """
    if (guards.namespace, guards.name) != (Guards().namespace, Guards().name):
        return [guards], ""
    query = {"labelSelector": str(Selector.of(OUR_LABELS))}
    reply = api.request("GET", "/api/v1/configmaps", query=query, allow=(403,))
    if not reply.ok:
        return [guards], "ConfigMaps may not be listed"
    places = [place for each in reply.json()["items"] for place in _named_by(each)]
    found = [replace(guards, namespace=space, name=name) for space, name in dict.fromkeys(places)]
    return found or [guards], ""


def _named_by(config_map: Object) -> Iterator[tuple[str, str]]:
    metadata, data = config_map["metadata"], config_map.get("data", {})
    if data.keys() <= {"memory", "stop"}:
        yield metadata["namespace"], metadata["name"]
    with suppress(ValueError, PolicyError):  # a run with such a policy does not start
        for document in parse_yaml(data.get("policy.yaml", "")):
            own = decode_policy(document.value).guards
            yield own.namespace, own.name


def stop_runs(api: Api, places: list[Guards], reason: str, wait: float) -> list[Stopped]:
    """Sets each switch, which holds at once, and then waits for the runs in progress to end."""
    user, holders, refusals = who_am_i(api) or local_user(), {}, []
    for guards in places:
        lease = Lease(api, guards.namespace, guards.name)
        try:
            holder = lease.holder()
            StateStore(api, guards).stop(user, reason)
            holders[guards] = lease.holder() or holder
        except Refused as error:
            refusals.append(str(error))
    if refusals:
        raise ClusterError(
            f"runs may NOT be stopped: {refusals[0]}. Give --policy if it sets guards.namespace, "
            "or suspend the CronJob and delete its Job"
        )
    end = time.monotonic() + wait
    return [_await_end(api, guards, holder, end) for guards, holder in holders.items()]


def _await_end(api: Api, guards: Guards, holder: str, end: float) -> Stopped:
    lease = Lease(api, guards.namespace, guards.name)
    while (running := lease.holder()) and time.monotonic() < end:
        time.sleep(_POLL_SECONDS)
    in_flight = StateStore(api, guards).recall().in_flight if holder else ()
    return Stopped(f"{guards.namespace}/{guards.name}", holder, not running, in_flight)
