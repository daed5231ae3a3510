"""Every wait of a run goes through here, so that every wait can end in a halt."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.writes.lease import Lease
from rebalance.execution.clock import Clock
from rebalance.execution.halts import Halted, interruption
from rebalance.execution.state.state_store import StateStore
from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.execution.tracking.move_state import fault_halt, overdue
from rebalance.execution.tracking.pod_faults import rejected
from rebalance.model.blockers import Code, blocker

_TICK_SECONDS = 0.1
_SWITCH_SECONDS = 1  # how often a waiting run reads the stop switch
_RENEWAL_SECONDS = 30  # enough for an API server to restart


@dataclass
class Waits:
    _clock: Clock
    _informer: Informer
    _cache: ClusterCache
    _lease: Lease
    _store: StateStore
    _interrupted: threading.Event

    def __post_init__(self) -> None:
        self._switch_read = self._clock.monotonic()

    def wait(
        self, condition: Callable[[], bool], seconds: float = math.inf, *, may_halt: bool = True
    ) -> bool:
        """Whether the condition came true in time. Only a short wait may go without `may_halt`."""
        end = self._clock.monotonic() + seconds
        while True:
            self._cache.catch_up()
            if condition():
                return True
            if may_halt:
                self._check()
            if (left := end - self._clock.monotonic()) <= 0:
                return False
            self._clock.sleep(min(left, _TICK_SECONDS), self._informer.wait)

    def until_fit_to_act(self) -> None:
        """Returns with every watch connected and the Lease freshly ours."""
        self.wait(lambda: self._informer.connected)  # the informer itself gives up after a while
        if not self.wait(lambda: self._lease.held, _RENEWAL_SECONDS):
            message = "the Lease could not be renewed"
            raise Halted(blocker(Code.LEASE_LOST, self._lease.place, message))
        self._check()

    @property
    def connected(self) -> bool:
        return self._informer.connected

    @property
    def is_interrupted(self) -> bool:
        """Whether the process is about to be ended, and so may not wait long."""
        own = self._cache.own_pod
        return self._interrupted.is_set() or bool(own and own.terminating)

    def may_act(self) -> bool:
        """The last look before an eviction is sent. It sends nothing, and waits for nothing."""
        self.check_orders()
        self.check_pods()
        return self._lease.held and self._informer.connected

    def _check(self) -> None:
        self.check_orders()
        self.check_pods()
        if not self._informer.connected:
            return  # what we know of the pods is old, and the switch is out of reach
        for state in self._cache.tracker.in_flight:
            if halt := overdue(state, self._clock.monotonic()):
                raise halt
        if self._clock.monotonic() - self._switch_read > _SWITCH_SECONDS:
            self._store.check()
            self._switch_read = self._clock.monotonic()

    def check_pods(self) -> None:
        """Raises Halted if a replacement is at fault, or a pod that got our room was rejected."""
        for state in self._cache.tracker.all:
            if halt := fault_halt(state):
                raise halt
        for _, pod, _ in self._cache.bindings.starting.values():
            if pod.rejection:
                why = rejected(f"{pod.key}, for which room was made,", pod)
                raise Halted(why, harmful=True, nodes=(pod.node,))

    def check_orders(self) -> None:
        # The signal is lost if it comes while Python starts, as a container's first process.
        if (own := self._cache.own_pod) and own.terminating:
            given = (each.reason for each in own.conditions if each.type == "DisruptionTarget")
            cause = next(given, "by someone, or for its Job's deadline")
            message = f"its own pod is being deleted ({cause})"
            raise Halted(blocker(Code.INTERRUPTED, own.key, message))
        if self._interrupted.is_set():
            raise interruption()
        if self._lease.lost:
            raise Halted(blocker(Code.LEASE_LOST, self._lease.place, self._lease.lost))
