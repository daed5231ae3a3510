"""A run's real parts around a scripted cluster and a clock that only waiting moves."""

import dataclasses
import threading
from types import SimpleNamespace
from unittest.mock import patch

from msgspec.structs import replace

from rebalance.cluster.writes.event_queue import EventQueue
from rebalance.execution.clock import Clock
from rebalance.execution.context import RunContext
from rebalance.execution.fencing import Fencing
from rebalance.execution.halts import Halted
from rebalance.execution.journal import Journal
from rebalance.execution.move_events import MoveEvents
from rebalance.execution.state import state_store
from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.execution.tracking.move_state import MoveState
from rebalance.execution.waiting import Waits
from rebalance.explanation.plans import make_plan
from rebalance.model.pods import Pod
from rebalance.plan.request import POLICY_GOALS
from rebalance.policy.schema import Guards
from rebalance.snapshot.builder import WatchEvent
from rebalance.snapshot.kinds import NODE, POD
from tests.execution.running import policy_of
from tests.inputs import from_objects

MIDNIGHT = 1767312000  # 2026-01-02T00:00:00Z, the time of the harness's objects
_PLANS = {}  # planning takes longer than the rest of a test


class FakeClock(Clock):
    def __init__(self):
        self.elapsed, self._due = 0.0, []

    def now(self):
        return MIDNIGHT + self.elapsed

    def monotonic(self):
        return 1000 + self.elapsed

    def sleep(self, seconds, sleeper=None):
        self.elapsed += max(seconds, 0.001)  # or rounding could keep a wait from ending
        assert self.elapsed < 24 * 3600, "a wait does not end"
        for entry in [each for each in self._due if each[0] <= self.elapsed]:
            self._due.remove(entry)
            entry[1]()

    def at(self, seconds, action):
        self._due.append((seconds, action))


class FakeConfigMap:
    place = "ConfigMap kube-system/rebalance"

    def __init__(self, data):
        self.data = data

    def read(self):
        return dict(self.data)

    def update(self, change):
        new = change(self.read())
        self.data.clear()
        self.data.update(new)
        return self.read()


def store_of(data, clock):
    """A store whose ConfigMap's data is this dict."""
    with patch.object(state_store, "ConfigMap", lambda *_: FakeConfigMap(data)):
        return state_store.StateStore(None, Guards(), clock)


class FakeInformer:
    connected, wait = True, None
    reading = SimpleNamespace(measure=lambda: None)

    def __init__(self, snapshot, clock):
        self._snapshot, self._clock, self._changes = snapshot, clock, []

    def snapshot(self):
        return dataclasses.replace(self._snapshot, taken_at=self._clock.now())

    def drain(self):
        changes, self._changes = self._changes, []
        return changes

    def change(self, old, new):
        kind, field = (POD, "pods") if isinstance(old or new, Pod) else (NODE, "nodes")
        kept = [each for each in getattr(self._snapshot, field) if each is not old]
        objects = sorted([*kept, *filter(None, [new])], key=lambda each: each.name)
        self._snapshot = dataclasses.replace(self._snapshot, **{field: tuple(objects)})
        self._changes.append(WatchEvent(kind, old, new))


class World:
    """A run that has its Lease and a plan. It has no API, so a request fails the test."""

    def __init__(self, cluster, request=POLICY_GOALS, left_today=100, **keys):
        clock, self.data = FakeClock(), {}
        self.clock, self.informer = clock, FakeInformer(from_objects(cluster.objects), clock)
        policy, self.store = policy_of(**keys), store_of(self.data, clock)
        if (key := repr((cluster.objects, request, keys))) not in _PLANS:
            _PLANS[key] = make_plan(self.informer.snapshot(), policy, request)
        self.plan = _PLANS[key]
        self.lease = SimpleNamespace(held=True, lost="", place="Lease kube-system/rebalance")
        self.interrupted, journal = threading.Event(), Journal(clock=clock)
        self.cache = cache = ClusterCache(clock, self.informer, self.plan, {})
        self.waiting = Waits(clock, self.informer, cache, self.lease, self.store, self.interrupted)
        fencing = Fencing(None, clock, cache, self.waiting, journal)
        events = MoveEvents(EventQueue(None), "run")  # it is never entered, so it sends none
        parts = None, clock, journal, self.store, cache, self.waiting, fencing, events
        self.context = RunContext("run", clock.now(), policy, left_today, *parts)

    def pod(self, name):
        return next(pod for pod in self.informer.snapshot().pods if pod.name == name)

    def set_pod(self, name, **changes):
        self._change(old := self.pod(name), replace(old, **changes))

    def delete_pod(self, name):
        self._change(self.pod(name), None)

    def add_pod(self, name, like, **changes):
        """A waiting pod, unless `changes` say otherwise."""
        waiting = {"name": name, "uid": name, "node": "", "ready": False, "phase": "Pending"}
        self._change(None, replace(like, **waiting | changes))

    def set_node(self, name, **changes):
        self._change(old := self.cache.nodes[name], replace(old, **changes))

    def state_of(self, move, **changes):
        victim = self.pod(move.pod.partition("/")[2])
        controller = self.informer.snapshot().workload(victim.namespace, victim.owner)
        return MoveState(move, victim, controller, ready_timeout=30, **changes)

    def begin(self, index=0, **changes):
        """Follows a move of the plan as if its eviction had been accepted."""
        self.cache.tracker.add(state := self.state_of(self.plan.moves[index], **changes))
        return state

    def land(self, state, name="new", **changes):
        """The victim goes, and its replacement is Ready on the target."""
        self.delete_pod(state.victim.name)
        running = {"node": state.move.target, "ready": True, "phase": "Running"}
        self.add_pod(name, state.victim, **running | changes)

    def _change(self, old, new):
        self.informer.change(old, new)
        self.cache.catch_up()


def halt_of(action):
    """The Halted that the call raises, or None."""
    try:
        action()
    except Halted as halted:
        return halted
    return None


def code_of(found):
    """Of a blocker, a halt or None."""
    return found and getattr(found, "blocker", found).code
