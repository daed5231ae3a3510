"""Checks that a run could work, without changing anything."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from rebalance.cluster import access
from rebalance.cluster.client.api import Api
from rebalance.cluster.client.connection import identify, who_am_i
from rebalance.cluster.reads.reading import Reading
from rebalance.cluster.writes import fences, suspending
from rebalance.cluster.writes.detaching import detached_pods
from rebalance.cluster.writes.lease import Lease
from rebalance.commands.inputs import connect
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.policies import load_policy
from rebalance.execution.guards.health import breach
from rebalance.execution.guards.time_windows import closing_time
from rebalance.execution.state.state_store import StateStore
from rebalance.model.blockers import Code
from rebalance.model.conventions.platforms import platform_of
from rebalance.model.errors import RebalanceError
from rebalance.model.pods import DEFAULT_SCHEDULER
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.versions import KNOWN_MINORS, parse_version
from rebalance.model.values.wording import listed
from rebalance.plan.plan import Record
from rebalance.policy.schema import Policy
from rebalance.scheduler.candidates import candidate_presets, configurations
from rebalance.scheduler.profiles import profiles_of
from rebalance.snapshot.kinds import KINDS, NODE, SUSPENSION_KINDS

_NAMED = 5

Status = Literal["ok", "warning", "failed"]


class Check(Record, frozen=True, kw_only=True):
    name: str
    status: Status
    message: str


_Verdict = tuple[Status, str]


def examine(source: Source, given: PolicySource, *, executing: bool) -> Iterator[Check]:
    """What would stop only an executing run is a warning, unless `executing`."""
    try:
        policy = load_policy(given)
    except RebalanceError as error:
        policy = Policy()
        yield Check(name="policy", status="failed", message=str(error))
    else:
        message = f"{given.policy or 'the default'}, with the goals {', '.join(policy.goals)}"
        yield Check(name="policy", status="ok", message=message)
    try:
        api = connect(source)
        origin = identify(api)
        user = who_am_i(api) or "an unnamed user"
    except RebalanceError as error:
        yield Check(name="connection", status="failed", message=str(error))
        return
    place = f"context {api.context} at {api.server}, as {user}"
    yield Check(name="connection", status="ok", message=place)
    doctor = _Doctor(api, policy, "failed" if executing else "warning")
    means = doctor.read, doctor.evict, doctor.fence, doctor.scheduler, doctor.surge, doctor.suspend
    state = doctor.lease, doctor.memory, doctor.fences, doctor.window, doctor.health
    yield _version(origin.version)
    for check in (*means, *state):
        try:
            status, message = check()
        except RebalanceError as error:
            status, message = doctor.trouble, str(error)
        yield Check(name=check.__name__, status=status, message=message)


def _version(version: str) -> Check:
    if parse_version(version)[1] in KNOWN_MINORS:
        return Check(name="version", status="ok", message=f"Kubernetes {version}")
    known = f"the scheduler's model is of 1.{KNOWN_MINORS[0]} to 1.{KNOWN_MINORS[-1]}"
    return Check(name="version", status="warning", message=f"Kubernetes {version}; {known}")


class _Doctor:
    """Each public method is a check, and its name is published as the check's."""

    def __init__(self, api: Api, policy: Policy, trouble: Status) -> None:
        self._api, self._policy, self._guards = api, policy, policy.guards
        self._lease = Lease(api, self._guards.namespace, self._guards.name)
        self.trouble = trouble

    def read(self) -> _Verdict:
        return self._may("plan", access.to_read(self._api), "failed")

    def evict(self) -> _Verdict:
        needed = [each for name in self._namespaces() for each in access.to_evict(name)]
        needed += access.to_guard(self._guards.namespace, self._guards.name)
        return self._may("evict", needed + access.to_read(self._api, "watch"), self.trouble)

    def fence(self) -> _Verdict:
        if self._policy.steering == "none":
            return "ok", "not needed with steering: none"
        verdict = self._may("fence", access.to_fence(), self.trouble)
        sample = [node.name for node in self._snapshot.nodes[:1]] if verdict[0] == "ok" else []
        if why := "".join(fences.refusals(self._api, sample).values()):
            return "warning", f"fences are refused, so runs make only moves that need none: {why}"
        return verdict

    def scheduler(self) -> _Verdict:
        snapshot, policy = self._snapshot, self._policy
        if snapshot.published_schedulers or policy.describes_scheduler:
            profiles = map(profiles_of, configurations(snapshot, policy))
            if not all(each[DEFAULT_SCHEDULER].weights for each in profiles):
                return "warning", "it scores no nodes, so only moves that need no fence are made"
            if not candidate_presets(snapshot, policy):
                source = "the policy" if policy.describes_scheduler else platform_of(snapshot)
                return "ok", f"as {source} describes it"
        persisted = StateStore(self._api, self._guards).peek()[0]
        names = candidate_presets(snapshot, persisted.with_what_is_learned(policy, snapshot))
        if names == candidate_presets(snapshot, policy):
            return "ok", f"moves are proven for {' and '.join(names)}"
        several = f"schedulerCandidates: [{', '.join(names)}]"
        block = several if len(names) > 1 else f"scheduler: {names[0]}"
        return "ok", f"learned from landings; for the policy: {block}"

    @cached_property
    def _snapshot(self) -> Snapshot:
        """A snapshot of only the nodes, and of the schedulers that the platform publishes."""
        kinds = [kind for kind in KINDS if kind is NODE or kind.into == "published_schedulers"]
        return Reading(self._api, kinds=kinds).snapshot()

    def surge(self) -> _Verdict:
        if pods := [pod.key for pod in detached_pods(self._api)]:
            remedy = "unless a run is in progress, run `rebalance release`"
            return "warning", f"detached: {listed(pods, _NAMED)}; {remedy}"
        if self._policy.surge == "never":
            return "ok", "not needed with surge: never"
        needed = [each for name in self._namespaces() for each in access.to_surge(name)]
        return self._may("surge", needed, self.trouble)

    def suspend(self) -> _Verdict:
        if jobs := Reading(self._api, kinds=SUSPENSION_KINDS).snapshot().suspensions:
            remedy = "unless a run is in progress, run `rebalance release`"
            return "warning", f"suspended: {listed(sorted(map(str, jobs)), _NAMED)}; {remedy}"
        if not self._policy.jobs.suspend:
            return "ok", "not needed with jobs.suspend: false"
        needed = suspending.to_suspend_any(self._api, self._namespaces())
        return self._may("suspend", needed, self.trouble)

    def lease(self) -> _Verdict:
        if why := self._lease.refusal():
            return self.trouble, f"{why}; set guards.namespace to a namespace that may be written"
        if holder := self._lease.holder():
            return "warning", f"{self._lease.place} is held by {holder}"
        return "ok", "no run is in progress"

    def memory(self) -> _Verdict:
        memory = StateStore(self._api, self._guards)
        persisted, now = memory.recall(), time.time()
        # Whether a halt's cause has gone shows only in a snapshot, which `status` takes.
        for pause in memory.peek()[1]:
            if pause.code == Code.STOPPED or not (persisted.halt and persisted.halt.clears_itself):
                return self.trouble, f"{pause.message}; runs are paused until {pause.until}"
            return "warning", f"{pause.message}; `rebalance status` shows if runs are still paused"
        cooling = sorted(each.key for each in persisted.cooling(self._guards, now))
        resting = listed(cooling, _NAMED) or "none"
        spent = persisted.spent_in_a_day(now)
        return "ok", f"evictions in the last 24 hours: {spent}; cooling down: {resting}"

    def fences(self) -> _Verdict:
        standing = fences.standing(self._api)
        held = sorted(node for node, fence in standing.items() if fence.holds_at(time.time()))
        standing = {node: fence for node, fence in standing.items() if node not in held}
        if not standing:
            return "ok", f"held: {listed(held, _NAMED)}" if held else "no node is fenced"
        expired = sum(fence.expires < time.time() for fence in standing.values())
        listing = f"fenced: {listed(sorted(standing), _NAMED)} ({expired} expired)"
        return "warning", f"{listing}; unless a run is in progress, run `rebalance release`"

    def window(self) -> _Verdict:
        if closing_time(self._guards.windows, time.time()) is None:
            return "warning", "no maintenance window is open, so a run now would evict nothing"
        return "ok", "a window is open" if self._guards.windows else "none is set"

    def health(self) -> _Verdict:
        queries = self._guards.health
        found = [each for query in queries if (each := breach(self._policy.prometheus, query))]
        if found:
            broken = any(each.code == Code.HEALTH_UNKNOWN for each in found)
            return self.trouble if broken else "warning", "; ".join(e.message for e in found)
        names = listed([query.name for query in queries], _NAMED)
        return "ok", f"within limits: {names}" if queries else "no query is set"

    def _namespaces(self) -> list[str]:
        selects = (self._policy.select, *self._policy.also_select)
        named = [set(select.namespaces) for select in selects if select.namespaces]
        return sorted(set.intersection(*named)) if named else [""]

    def _may(self, action: str, needed: list[access.Permission], otherwise: Status) -> _Verdict:
        if lacking := access.missing(self._api, needed):
            return otherwise, f"may not {action}; missing: {'; '.join(map(str, lacking))}"
        return "ok", f"may {action}"
