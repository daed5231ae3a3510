"""What the loss of each zone, and of each pool's worst node, would do."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Literal

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.explanation.shortfalls import why_unplaced
from rebalance.model.base import CPU, MEMORY, ZONE
from rebalance.model.pods import Owner, Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.protection.units import Units
from rebalance.results.capacity import Failure, LostAs, Range, Unplaced
from rebalance.results.stamps import stamp_of
from rebalance.scenarios.node_pools import node_pools
from rebalance.scenarios.pending_range import PendingRange, pending_range
from rebalance.scenarios.removing import Removal, Remover
from rebalance.scheduler.framework import Scheduler

_PODS_JUDGED = 60_000  # in the cluster, times the nodes that are each judged in full
_MOST_JUDGED = 20


class Failures:
    def __init__(self, snapshot: Snapshot, policy: Policy, lost_as: LostAs) -> None:
        self._snapshot, self._policy, self._is_dead = snapshot, policy, lost_as == "dead"
        self._remover = Remover(snapshot, policy)
        self._placement = self._remover.placement
        self._units = self._placement.shared(Units)
        self._workloads: dict[tuple[str, Owner], str] = {}
        self._pools = node_pools(snapshot, policy)
        self._pool_of = {snapshot.nodes[n].name: p for p, own in self._pools.items() for n in own}

    def of_zones(self) -> Iterator[Failure]:
        """Each zone's row for the whole cluster, and then its row for each pool that it has."""
        zones = self._zones()
        for zone, names in zones.items() if len(zones) > 1 else ():  # nothing outlasts an only zone
            outcome = self._outcome(names)
            yield outcome.row("zone", zone, "", names)
            for pool in self._pools:
                if own := {name for name in names if self._pool_of[name] == pool}:
                    yield outcome.row("zone", zone, pool, own)

    def no_place_without(self, zone: str) -> Range:
        found = self._outcome(self._zones().get(zone, ())).found
        return Range(found.least, found.most)

    def of_worst_nodes(self) -> Iterator[Failure]:
        """In a large cluster, only the nodes that a quick count finds worst are judged in full."""
        nodes, most = self._snapshot.nodes, self._nodes_judged()
        suspicion = _suspicion(Scheduler.under(self._policy, self._placement))
        for pool, positions in self._pools.items():
            names = [
                nodes[n].name for n in sorted(positions, key=suspicion.__getitem__, reverse=True)
            ]
            rows = (self._outcome({n}).row("node", n, pool, {n}) for n in names[:most])
            yield max(rows, key=harm_of)

    def _nodes_judged(self) -> int:
        work = (len(self._snapshot.pods) + 1) * len(self._pools)
        return min(_MOST_JUDGED, max(1, _PODS_JUDGED // max(work, 1)))

    def _zones(self) -> dict[str, set[str]]:
        zones = defaultdict(set)
        for node in (each for each in self._snapshot.nodes if ZONE in each.labels):
            zones[node.labels[ZONE]].add(node.name)
        return dict(sorted(zones.items()))

    def _outcome(self, names: Collection[str]) -> "_Outcome":
        removal = self._remover.without(names, stay_dead=self._is_dead)
        scheduler = Scheduler.under(self._policy, Placement(removal.snapshot))
        waiting = [pod for key in removal.victims if (pod := scheduler.placement.pod(key))]
        found = pending_range(scheduler, waiting)
        return _Outcome(self._snapshot, removal, scheduler, found, self._down(removal.gone))

    def _down(self, gone: Sequence[Pod]) -> dict[str, set[str]]:
        """The workloads that lose every Ready pod or a gang's member, with those pods' nodes."""
        lost, nodes, broken = Counter[str](), defaultdict(set), set()
        for pod in (each for each in gone if each.ready and each.active):
            workload = self._workload_of(pod)
            if not lost[workload] and self._units.gang_of(pod):
                broken.add(workload)
            lost[workload] += 1
            nodes[workload].add(pod.node)
        return {w: nodes[w] for w, count in lost.items() if count >= self._ready[w] or w in broken}

    def _workload_of(self, pod: Pod) -> str:
        if pod.owner is None:
            return pod.key
        if (key := (pod.namespace, pod.owner)) not in self._workloads:
            self._workloads[key] = self._snapshot.workload_key(pod)
        return self._workloads[key]

    @cached_property
    def _ready(self) -> Counter[str]:
        pods = (pod for pod in self._snapshot.pods if pod.node and pod.ready and pod.active)
        return Counter(map(self._workload_of, pods))


def preempting(found: PendingRange) -> Range | None:
    return Range(*found.with_preemption) if found.with_preemption else None


def harm_of(failure: Failure) -> tuple[int, ...]:
    ended = len(failure.down) + len(failure.lost_pods)
    return failure.no_place.least, failure.no_place.most, ended, failure.pods


class _Outcome:
    def __init__(
        self,
        snapshot: Snapshot,
        removal: Removal,
        scheduler: Scheduler,
        found: PendingRange,
        down: Mapping[str, set[str]],
    ) -> None:
        self._snapshot, self._removal, self.found, self._down = snapshot, removal, found, down
        self._why = cache(lambda number: why_unplaced(scheduler, found.shortfalls[number]))

    def row(
        self, kind: Literal["zone", "node"], name: str, pool: str, nodes: Collection[str]
    ) -> Failure:
        """What it does to the pods that were on these of the lost nodes."""
        victims, found = self._removal.victims, self.found
        unplaced = list(self._unplaced(nodes))
        pods = sum(victim.node in nodes for victim in victims.values())
        no_place = Range(found.least, found.most)
        if pods < len(victims):  # any of a class's pods may be the unlucky ones
            least = max(
                sum(each.pods.least for each in unplaced), found.least - len(victims) + pods
            )
            most = min(sum(each.pods.most for each in unplaced), found.most)
            no_place = Range(0, 0) if not pods else Range(min(least, most), most)
        lost = (
            each for each in self._removal.lost if each.node in nodes or not pool or kind == "node"
        )
        return Failure(
            kind=kind,
            name=name,
            pool=pool,
            nodes=len(nodes),
            pods=pods,
            no_place=no_place,
            with_preemption=preempting(found) if no_place.most else None,
            unplaced=tuple(sorted(unplaced, key=lambda each: (-each.pods.least, -each.pods.most))),
            down=tuple(sorted(each for each, on in self._down.items() if not on.isdisjoint(nodes))),
            lost_pods=tuple(lost),
            **stamp_of(self._snapshot),
        )

    def _unplaced(self, nodes: Collection[str]) -> Iterator[Unplaced]:
        victims, rows = self._removal.victims, defaultdict[tuple[str, str], list[Range]](list)
        for number, (own, least, most, _) in enumerate(self.found.shortfalls):
            if here := sum(victims[pod.key].node in nodes for pod in own.pods):
                workload = self._snapshot.workload_key(victims[own.example.key])
                share = Range(max(0, least - len(own.pods) + here), min(most, here))
                rows[workload, self._why(number)].append(share)
        for (workload, reason), shares in rows.items():
            pods = Range(sum(each.least for each in shares), sum(each.most for each in shares))
            yield Unplaced(workload=workload, pods=pods, reason=reason)


def _suspicion(scheduler: Scheduler) -> list[tuple[float, ...]]:
    """By node: its pods that no other node has room for, those with no like elsewhere, its load."""
    placement = scheduler.placement
    stuck, alone = (np.zeros(len(placement.nodes), np.int64) for _ in range(2))
    has_room = cache(lambda asked: placement.slots(asked) > 0)
    for group in placement.initial.alike:
        if group.positions and not belongs_to_node(group.first):
            spots = scheduler.open_to(group.first) & has_room(requests(group.first))
            if (count := int(np.count_nonzero(spots))) <= 1:
                np.add.at(stuck, group.positions, spots[group.positions] == count)
            alone[group.positions[0]] += len(set(group.positions)) == 1
    used = [placement.allocatable(name) - placement.free(name) for name in (CPU, MEMORY)]
    load = np.maximum.reduce([each / max(1, each.max(initial=0)) for each in used])
    return list(zip(stuck.tolist(), alone.tolist(), load.tolist(), strict=True))
