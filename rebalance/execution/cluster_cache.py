"""The cluster as it is now: passes each watched change on, and keeps the Simulation current."""

import dataclasses
from collections.abc import Collection

from msgspec.structs import replace

from rebalance.checker.checker import Checker
from rebalance.cluster.informer import Informer
from rebalance.execution.move_state import MoveState, MoveTracker
from rebalance.execution.pending_bindings import PendingBindings
from rebalance.model.admission import Quota
from rebalance.model.base import NO_RESOURCES
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Pdb, Workload
from rebalance.plan.plan import Plan
from rebalance.plan.request import PlanRequest
from rebalance.simulation.simulation import Simulation

_REBUILDS = 2  # the cluster changes while one is made, and may never stand still for that long

_PodChange = tuple[Pod | None, Pod | None]


class ClusterCache:
    def __init__(self, informer: Informer, plan: Plan, cooling: dict[str, float]) -> None:
        self._informer, self._plan = informer, plan
        self.cooling = cooling
        self.tracker = MoveTracker()
        self._simulation: Simulation | None = None
        self._unfollowed: list[_PodChange] = []
        self._changed_namespaces: set[str] = set()
        self._headroom: dict[tuple[type, str, str], tuple[Pdb | Quota, Pdb | Quota]] = {}
        informer.drain()
        now = informer.snapshot()
        self.fenced = now.fences
        self.waiting = {pod.uid: pod for pod in now.pods if pod.waiting}
        self.bindings = PendingBindings(self.waiting)

    def snapshot(self) -> Snapshot:
        return self._informer.snapshot()

    def measure_again(self) -> None:
        self._informer.reading.measure()

    def catch_up(self) -> None:
        for _, old, new in self._informer.drain():
            match new or old:
                case Pod():
                    self._see_pod(old, new)
                case Node():
                    self._see_node(old, new)
                case _:
                    self._see_other(old, new)

    def simulation(self, namespaces: Collection[str] = ()) -> Simulation:
        """Current for a fix whose victims are in these namespaces.

        Workloads change all the time on a large cluster, and a new Simulation takes seconds there,
        so changes to the objects of other namespaces wait for the next wave.
        """
        simulation, plan = self._simulation, self._plan
        for _ in range(_REBUILDS):
            if simulation and self._simulation and self._changed_namespaces.isdisjoint(namespaces):
                break
            self._unfollowed, self._changed_namespaces = [], set()
            request = dataclasses.replace(PlanRequest.of(plan), cooling=self.cooling)
            simulation = self._simulation = Simulation(self.snapshot(), plan.policy, request)
            self.checker = Checker(simulation.snapshot, plan.policy, request)
            self.catch_up()
        assert simulation is not None
        for each in (simulation, self.checker.simulation):
            each.follow(self._unfollowed)
        self._unfollowed = []
        return simulation

    def changed(self, state: MoveState, *, anywhere: bool) -> bool:
        """Whether a change since the last `simulation` could bear on this move's proof.

        Unless `anywhere`, only pods of its controller, source and landing set count, and not those
        in flight: the proof allows for them.
        """
        victim = state.victim
        if self._simulation is None or victim.namespace in self._changed_namespaces:
            return True
        nodes = {victim.node, *state.move.landing_set}
        ours = self.tracker.replacements | {each.victim.uid for each in self.tracker.wave}
        pods = (pod for change in self._unfollowed for pod in change if pod)
        return any(
            anywhere or (pod.uid not in ours and (pod.node in nodes or pod.owner == victim.owner))
            for pod in pods
        )

    def rest(self, workload: str, until: float) -> None:
        self.cooling[workload] = until
        self._simulation = None

    def begin_wave(self) -> None:
        self.tracker.wave = []
        self._headroom.clear()
        self._simulation = None

    def headroom_is_back(self) -> bool:
        """Whether the PDBs and quotas that this wave drew on show it over. Their status lags."""
        pdbs = {state.move.pdb for state in self.tracker.wave}
        namespaces = {state.victim.namespace for state in self.tracker.wave}
        for pair in self._headroom.values():
            match pair:
                case Pdb() as first, Pdb() as last if first.key in pdbs:
                    if last.disruptions_allowed < first.disruptions_allowed:
                        return False
                case Quota() as first, Quota() as last if first.namespace in namespaces:
                    if any(used > first.used.get(name, 0) for name, used in last.used.items()):
                        return False
        return True

    def _see_pod(self, old: Pod | None, new: Pod | None) -> None:
        self._unfollowed.append((old, new))
        if old:
            self.waiting.pop(old.uid, None)
        if new and new.waiting:
            self.waiting[new.uid] = new
        self.tracker.see_pod(old, new)
        self.bindings.see_pod(old, new)

    def _see_node(self, old: Node | None, new: Node | None) -> None:
        if old:
            self.fenced.pop(old.name, None)
        if new and new.fence_expires is not None:
            self.fenced[new.name] = new.fence_expires
        if not (old and new) or replace(old, fence_expires=new.fence_expires) != new:
            self._simulation = None

    def _see_other(self, old: object, new: object) -> None:
        if isinstance(old, Workload):
            self.tracker.see_controller(old, new if isinstance(new, Workload) else None)
        if isinstance(old, Pdb | Quota) and isinstance(new, Pdb | Quota):
            key = type(old), old.namespace, old.name
            self._headroom[key] = self._headroom.get(key, (old,))[0], new
            # Each eviction changes these statuses; the wave and the Simulation keep count.
            if _terms(old) == _terms(new):
                return
        if namespace := getattr(new or old, "namespace", ""):
            self._changed_namespaces.add(namespace)
        else:
            self._simulation = None


def _terms(limit: Pdb | Quota) -> Pdb | Quota:
    if isinstance(limit, Quota):
        return replace(limit, used=NO_RESOURCES)
    return replace(limit, disruptions_allowed=0, current_healthy=0)
