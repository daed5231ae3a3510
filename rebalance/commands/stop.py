"""`stop` and `resume`: the switch that ends a run from outside it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.cli.flags import Flag
from rebalance.cluster.client.api import Api
from rebalance.cluster.client.connection import who_am_i
from rebalance.cluster.client.replies import Object, Refused
from rebalance.cluster.writes.lease import Lease
from rebalance.cluster.writes.updating import OUR_LABELS
from rebalance.commands.places import PolicySource
from rebalance.commands.policies import load_policy, names_an_installation
from rebalance.execution.state.state_store import KEYS, StateStore, local_user
from rebalance.files.yaml_text import parse_yaml
from rebalance.model.errors import ClusterError
from rebalance.model.values.selectors import Selector
from rebalance.policy.decoding import PolicyError
from rebalance.policy.migration import decode_policy
from rebalance.policy.schema import Guards

_POLL_SECONDS = 0.2


class Stopped(NamedTuple):
    lease: str
    holder: str  # of the Lease when the switch was set; empty if no run was in progress
    ended: bool
    in_flight: tuple[str, ...]


class SwitchPlaces(NamedTuple):
    """Where runs look for the switch."""

    own: Guards  # the policy's place, or the default one
    found: tuple[Guards, ...] = ()  # by a search, which may include `own`
    doubt: str = ""  # why there may be further places

    @property
    def others(self) -> list[Guards]:
        return [each for each in self.found if each != self.own]


def installations(api: Api, given: PolicySource) -> SwitchPlaces:
    """Finds the policy's switch or, without a policy file, that of every run and every chart."""
    guards = load_policy(given).guards
    if names_an_installation(given):
        return SwitchPlaces(guards)
    query = {"labelSelector": str(Selector.of(OUR_LABELS))}
    reply = api.request("GET", "/api/v1/configmaps", query=query, allow=(403,))
    if not reply.ok:
        return SwitchPlaces(guards, doubt="ConfigMaps may not be listed")
    places = [place for each in reply.items() for place in _named_by(each)]
    found = (replace(guards, namespace=space, name=name) for space, name in dict.fromkeys(places))
    return SwitchPlaces(guards, tuple(found))


def _named_by(config_map: Object) -> Iterator[tuple[str, str]]:
    metadata, data = config_map["metadata"], config_map.get("data", {})
    if data.keys() <= KEYS:
        yield metadata["namespace"], metadata["name"]
    with suppress(ValueError, PolicyError):  # a run with such a policy does not start
        for document in parse_yaml(data.get("policy.yaml", "")):
            own = decode_policy(document.value).guards
            yield own.namespace, own.name


def stop_runs(api: Api, places: SwitchPlaces, reason: str, wait: float) -> list[Stopped]:
    """Sets each switch, which takes effect at once, and waits for the runs in progress to end."""
    user, holders, refusals = who_am_i(api) or local_user(), {}, []
    for guards in (places.own, *places.others):
        lease, store = Lease(api, guards.namespace, guards.name), StateStore(api, guards)
        try:
            holder = lease.holder()
            if guards == places.own:
                store.stop(user, reason)
            elif not store.is_stopped():
                store.stop(user, reason, for_all=True)
            holders[guards] = lease.holder() or holder
        except Refused as error:
            # Where the default place is closed, no run uses it.
            if guards in places.found or not places.found:
                refusals.append(str(error))
    if refusals:
        raise ClusterError(
            f"runs may NOT be stopped: {refusals[0]}. Give {Flag.POLICY} if it sets "
            "guards.namespace, or suspend the CronJob and delete its Job"
        )
    end = time.monotonic() + wait
    return [_await_end(api, guards, holder, end) for guards, holder in holders.items()]


def resume_runs(api: Api, places: SwitchPlaces) -> tuple[list[str], list[str]]:
    """Returns what was cleared, and what still pauses another installation.

    Of several installations, each keeps its halt, and a stop that was meant for it alone.
    """
    cleared, left = StateStore(api, places.own).resume(), []
    for store in (StateStore(api, each) for each in places.others):
        if len(places.found) == 1:
            cleared += store.resume()
            continue
        cleared += store.lift_stop_for_all()
        left += [f"{store.place}: {each.message}" for each in store.peek()[1]]
    return cleared, left


def _await_end(api: Api, guards: Guards, holder: str, end: float) -> Stopped:
    lease = Lease(api, guards.namespace, guards.name)
    while (running := lease.holder()) and time.monotonic() < end:
        time.sleep(_POLL_SECONDS)
    in_flight = StateStore(api, guards).recall().in_flight if holder else ()
    return Stopped(f"{guards.namespace}/{guards.name}", holder, not running, in_flight)
