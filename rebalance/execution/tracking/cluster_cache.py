"""The cluster as it is now: passes each watched change on, and keeps the simulations current."""

import dataclasses
from collections.abc import Collection

from msgspec.structs import replace

from rebalance.checker.checker import Checker
from rebalance.cluster.reads.informer import Informer
from rebalance.controllers.quota import is_full
from rebalance.execution.clock import Clock
from rebalance.execution.tracking.move_state import MoveState
from rebalance.execution.tracking.move_tracker import MoveTracker
from rebalance.execution.tracking.pending_bindings import PendingBindings
from rebalance.model.admission import Quota
from rebalance.model.base import NO_RESOURCES
from rebalance.model.device_claims import with_device_amounts
from rebalance.model.devices import ClaimChange, ResourceClaim
from rebalance.model.kueue import KueueWorkload
from rebalance.model.nodes import Fence, Node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Pdb, Workload, WorkloadId
from rebalance.plan.history import History
from rebalance.plan.plan import Move, Plan
from rebalance.plan.strategy import Strategy
from rebalance.policy.presets import PresetName
from rebalance.simulation.simulation import PodChange, Simulation

_REBUILDS = 2  # the cluster changes while a simulation is built, and may never stand still
_LEAST_LIFETIME = 5  # seconds, of a simulation
_LIFETIME_IN_BUILDS = 20


class ClusterCache:
    checker: Checker  # of the same state as the last `simulation`

    def __init__(
        self, clock: Clock, informer: Informer, plan: Plan, cooling: dict[WorkloadId, float]
    ) -> None:
        self._clock, self._informer, self._request = clock, informer, plan.request
        self.policy = plan.policy  # with what the run has learned of the scheduler
        self.cooling = cooling
        self.unfenceable: frozenset[str] = frozenset()  # nodes that have refused a fence
        self.denied: dict[tuple[Strategy, str], str] = {}  # with a namespace, the right it lacks
        self.tracker = MoveTracker(clock)
        self._simulation: Simulation | None = None
        self._expires = 0.0
        self._unfollowed: list[PodChange] = []
        self._unfollowed_claims: list[ClaimChange] = []
        self._claims: dict[str, ResourceClaim] = {}  # the simulations' snapshot has this very dict
        self._changed_namespaces: set[str] = set()
        self.seen_at = self._clock.monotonic()  # what happened later may not have been taken in
        informer.drain()
        self.at_start = now = informer.snapshot()
        self._latest = now  # for the templates of claims
        self.fenced, self.own_pod = now.fences, now.own_pod
        self.waiting = {pod.uid: pod for pod in now.pods if pod.waiting}
        self.nodes = {node.name: node for node in now.nodes}
        self.failed_nodes: set[str] = set()  # Ready at some time in this run, and not now
        self.bindings = PendingBindings(clock, self.waiting)
        for workload in now.kueue.workloads.values():
            self.bindings.see_workload(None, workload)
        self._pdbs: dict[str, Pdb] = {}  # those whose status has changed in this run
        self._quotas: dict[tuple[str, str], Quota] = {}

    def snapshot(self) -> Snapshot:
        return self._informer.snapshot()

    def measure_again(self) -> None:
        self._informer.reading.measure()

    def catch_up(self) -> None:
        self.seen_at = self._clock.monotonic()
        for kind, old, new in self._informer.drain():
            match new or old:
                case Pod():
                    self._see_pod(old, new)
                case Node():
                    self._see_node(old, new)
                case ResourceClaim() if kind.into == "resource_claims":
                    self._see_claim(old, new)
                case KueueWorkload():
                    self.bindings.see_workload(old, new)
                    self._see_other(old, new)
                case _:
                    self._see_other(old, new)

    def simulation(self, namespaces: Collection[str] = ()) -> Simulation:
        """A simulation that is current for a fix whose victims are in these namespaces.

        Workloads change all the time on a large cluster, and a new Simulation takes seconds there,
        so changes to the objects of other namespaces wait until this one has expired.
        """
        if self._clock.monotonic() > self._expires:
            self.forget_simulation()
        simulation = self._simulation
        for _ in range(_REBUILDS):
            if simulation and self._simulation and self._changed_namespaces.isdisjoint(namespaces):
                break
            simulation = self._build()
            self.catch_up()
        assert simulation is not None
        made = tuple(state.move for state in self.tracker.all if state.victim_left)
        for old, new in self._unfollowed_claims:
            if new:
                self._claims[new.key] = new
            elif old:
                self._claims.pop(old.key, None)
        for each in (simulation, self.checker.simulation):
            each.follow(self._unfollowed, self._unfollowed_claims, self._pdbs, made)
        self._unfollowed, self._unfollowed_claims = [], []
        return simulation

    def forget_simulation(self) -> None:
        self._simulation = None

    def changed(self, state: MoveState, *, anywhere: bool) -> bool:
        """Whether a change since the last `simulation` could bear on this move's proof.

        Unless `anywhere`, only pods of its controller, source and landing set count, and not those
        in flight: the proof allows for them. Of claims, only those on these nodes count.
        """
        victim = state.victim
        if self._simulation is None or victim.namespace in self._changed_namespaces:
            return True
        nodes = {victim.node, *state.move.landing_set}
        ours = {*self.tracker.replacements, *(each.victim.uid for each in self.tracker.followed)}
        pods = (pod for change in self._unfollowed for pod in change if pod)
        if any(
            anywhere or (pod.uid not in ours and (pod.node in nodes or pod.owner == victim.owner))
            for pod in pods
        ):
            return True
        devices = self._simulation.placement.devices
        return devices is not None and any(
            anywhere or not nodes.isdisjoint(devices.nodes_of(old) | devices.nodes_of(new))
            for old, new in self._unfollowed_claims
            if (old and old.devices) != (new and new.devices)
        )

    def learn(self, candidates: tuple[PresetName, ...]) -> None:
        self.policy = replace(self.policy, scheduler_candidates=candidates)
        self.forget_simulation()

    def cool_down(self, workload: WorkloadId, until: float) -> None:
        self.cooling[workload] = until
        self.forget_simulation()

    def refuse_fences(self, nodes: Collection[str]) -> None:
        self.unfenceable |= set(nodes)
        self.forget_simulation()

    def deny(self, strategy: Strategy, namespace: str, why: str) -> None:
        self.denied[strategy, namespace] = why

    def is_foreign(self, fence: Fence | None) -> bool:
        return bool(fence and fence.is_foreign(self.policy.guards.installation, self._clock.now()))

    def short_of_headroom(self, move: Move) -> str:
        """The PDB or quota whose status, which lags behind the pods, has no room for the move."""
        if (pdb := self._pdbs.get(move.pdb)) and pdb.disruptions_allowed <= 0:
            return f"the status of PDB {pdb.key}"
        quotas = [quota for quota in self._quotas.values() if quota.namespace == move.namespace]
        victim = self.checker.simulation.pod(move.pod) if quotas else None
        for quota in quotas:
            if victim and is_full(quota, victim.spec):
                return f"the status of ResourceQuota {quota.namespace}/{quota.name}"
        return ""

    def _build(self) -> Simulation:
        began, snapshot, policy = self._clock.monotonic(), self.snapshot(), self.policy
        victims = frozenset(state.victim.uid for state in self.tracker.in_flight)
        if (own := self.own_pod) and own.node in self.bindings.served_nodes:
            victims |= {own.uid}  # or a fix that is half done would seem to be needless
        history = History(cooling=self.cooling, own_victims=victims, unfenceable=self.unfenceable)
        if snapshot.resource_claims is not None:
            self._claims = dict(snapshot.resource_claims)
            snapshot = dataclasses.replace(snapshot, resource_claims=self._claims)
        self._latest, self._changed_namespaces = snapshot, set()
        self._unfollowed, self._unfollowed_claims = [], []
        self._simulation = Simulation(snapshot, policy, self._request, history)
        self.checker = Checker(snapshot, policy, self._request, history)
        now = self._clock.monotonic()
        self._expires = now + max(_LEAST_LIFETIME, _LIFETIME_IN_BUILDS * (now - began))
        return self._simulation

    def _see_pod(self, old: Pod | None, new: Pod | None) -> None:
        old, new = (pod and with_device_amounts(self._latest, pod) for pod in (old, new))
        self._unfollowed.append((old, new))
        if old:
            self.waiting.pop(old.uid, None)
        if new and new.waiting:
            self.waiting[new.uid] = new
        if new and new.own:
            self.own_pod = new
        self.tracker.see_pod(old, new)
        self.bindings.see_pod(old, new)

    def _see_node(self, old: Node | None, new: Node | None) -> None:
        if old:
            self.fenced.pop(old.name, None)
            self.nodes.pop(old.name, None)
            if new is None or new.ready:
                self.failed_nodes.discard(old.name)
            elif old.ready:
                self.failed_nodes.add(old.name)
        if new:
            self.nodes[new.name] = new
        if new and new.fence:
            self.fenced[new.name] = new.fence
        is_same = old and new and replace(old, fence=new.fence) == new
        if not is_same or any(self.is_foreign(node.fence) for node in (old, new) if node):
            self.forget_simulation()

    def _see_claim(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if old and old.devices and not (new and new.devices):
            self.tracker.see_deallocation(old.key)
        self._unfollowed_claims.append((old, new))
        # A claim of another shape may mean that devices can no longer be simply counted.
        if new and all(new.spec != each.spec for each in self._claims.values()):
            self.forget_simulation()

    def _see_other(self, old: object, new: object) -> None:
        if isinstance(old, Workload):
            self.tracker.see_controller(old, new if isinstance(new, Workload) else None)
        if isinstance(old, Pdb):
            self._pdbs.pop(old.key, None)
        if isinstance(old, Quota):
            self._quotas.pop((old.namespace, old.name), None)
        if isinstance(old, Pdb | Quota) and isinstance(new, Pdb | Quota):
            if isinstance(new, Pdb):
                self._pdbs[new.key] = new
            else:
                self._quotas[new.namespace, new.name] = new
            if _terms(old) == _terms(new):  # each eviction changes these statuses
                return
        if namespace := getattr(new or old, "namespace", ""):
            self._changed_namespaces.add(namespace)
        else:
            self.forget_simulation()


def _terms(limit: Pdb | Quota) -> Pdb | Quota:
    if isinstance(limit, Quota):
        return replace(limit, used=NO_RESOURCES)
    return replace(limit, disruptions_allowed=0, current_healthy=0)
