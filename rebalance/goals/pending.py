"""The `pending` goal: start the waiting pods that lack only room."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import cast

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.conflicts import ROOM_FILTER
from rebalance.demand.expected_room import ExpectedStart, expected_starts
from rebalance.demand.new_pods import new_waiter
from rebalance.demand.verdicts import verdict
from rebalance.demand.waiters import Demand, Waiter, all_fit, find_waiters
from rebalance.goals.domain_shares import shares
from rebalance.goals.findings import DevicesWanted, Need, RoomWanted
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.kubelet.node_needs import misplacement, unmet_needs_of_waiting
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.durations import format_duration
from rebalance.model.values.quantities import format_resources
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.devices.counting import Counting
from rebalance.policy.values import Duration
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key, one_per_node, start_all

_described = lru_cache(1024)(format_resources)  # thousands of pods ask for the same few


class PendingSettings(GoalSettings, frozen=True):
    # The oldest job that has waited this long is served first, whatever else that costs its tier.
    overdue_after: Duration = Duration(3600)
    min_priority: int | None = 0  # placeholders of negative priority wait on purpose
    min_wait: Duration = Duration(120)  # time for the scheduler and an autoscaler to act first
    leave_to_kueue: bool = True  # no room is made for a job for which Kueue may preempt by itself


class Pending(Goal[PendingSettings]):
    name = "pending"
    rank = 10
    settings_type = PendingSettings
    gains = "start {} more waiting pods"
    makes_room = True
    restarts_gangs = True
    takes_last_resorts = True

    def figures(self) -> dict[str, int]:
        return {"Waiting pods": sum(len(found.pods) for found in self.findings())}

    def findings(self) -> Iterator[RoomWanted]:
        now = self.placement.snapshot.taken_at
        for demand, pods, needs in self._unmet():
            if all(need.nodes.any() for need in needs) and not self.left_to_kueue(demand):
                each = " each" if len(pods) > 1 else ""
                counts = self.placement.shared(Counting).is_enough_for
                yield (RoomWanted if all(map(counts, pods)) else DevicesWanted)(
                    subject=demand.subject,
                    problem=f"needs {_described(needs[0].requests)}{each}",
                    remedy=f"make room on {{clears}} to start {demand.subject}",
                    tier=-demand.priority,
                    needs=needs,
                    pods=pods,
                    queue=demand.queue,
                    names=demand.names,
                    overdue=now - demand.since >= self.settings.overdue_after,
                )

    def measure(self, pods: Collection[Pod]) -> Measures:
        """The pods without room, by priority. Those that a queue has yet to make need it too."""
        waiting = self.placement.waiting()
        counts = Counter[Hashable](self._priorities.get(p.key, p.spec.priority) for p in waiting)
        unfit: set[tuple[EquivalenceKey, ...]] = set()
        with self.placement.trial():
            for demand, queued in self._queued():
                mark, kind = self.placement.checkpoint(), tuple(map(equivalence_key, queued))
                if kind in unfit or not start_all(self.scheduler, queued):
                    self.placement.rollback(mark)
                    unfit.add(kind)
                    counts[demand.priority] += len(queued)
        return counts

    def improvement(self, change: Measures) -> int:
        """The highest priority that changes decides."""
        priorities = [cast(int, priority) for priority, amount in change.items() if amount]
        return -change[max(priorities)] if priorities else 0

    def node_classes(self, pod: Pod) -> Iterator[Counts | Mask]:
        kinds = {equivalence_key(each): each for _, pods in self._queued() for each in pods}
        for queued in kinds.values():
            if self.placement.slots(requests(queued)).any():
                yield (spots := self.scheduler.feasible(queued))
                lost = self.placement.slots_lost(requests(queued), requests(pod))
                if one_per_node(queued):  # of a node's slots, only the last is of use
                    yield spots & (lost >= self.placement.slots(requests(queued)))
                yield spots * lost

    def departure_cost(self, pod: Pod) -> Costs:
        return {}

    def blockers(self) -> Iterator[Blocker]:
        yield from dict.fromkeys(waiter.blocked for waiter in self.waiters if waiter.blocked)
        yield from filter(None, (self._misplacement(*each) for each in self._queued()))
        reasons = {}
        for demand, pods, needs in self._unmet():
            if not all(need.nodes.any() for need in needs):
                blocked = next(pod for pod in pods if not self._nodes_but_for_room(pod).any())
                if equivalence_key(blocked) not in reasons:
                    reasons[equivalence_key(blocked)] = self._constraint_blocker(blocked)
                yield reasons[equivalence_key(blocked)].replace(subject=demand.subject)
            elif left := self.left_to_kueue(demand):
                yield left

    def left_to_kueue(self, demand: Demand) -> Blocker | None:
        """Why no room is made for it. It is still demand, so no fix takes the room that it has."""
        is_left = self.settings.leave_to_kueue and self.request.subject not in demand.names
        return demand.kueue_preemption if is_left else None

    def _misplacement(self, demand: Demand, pods: list[Pod]) -> Blocker | None:
        """Why pods that are yet to be made, and that fit now, would not start where they land."""
        with self.placement.trial():
            fit = start_all(self.scheduler, pods)
            return misplacement(self.placement, demand.subject, pods) if fit else None

    def _constraint_blocker(self, pod: Pod) -> Blocker:
        """The blocker of a pod that no node would do for, whatever its room."""
        feasible = self.scheduler.feasible(pod, ignoring=ROOM_FILTER)
        nodes = feasible & self.placement.large_enough(requests(pod))
        for lacking, code, reason in unmet_needs_of_waiting(self.placement, pod):
            if nodes.any() and not (nodes := nodes & ~lacking).any():
                return blocker(code, pod.key, f"it could only go to a node {reason}")
        why = verdict(self.scheduler, pod)
        code = Code.HELD_BY_CONSTRAINT if self.placement.nodes else Code.SHORT_OF_CAPACITY
        return blocker(code, pod.key, why.message, why.remedy)

    @cached_property
    def wanted(self) -> dict[str, Pod]:
        """Every pod that waited when the snapshot was taken, or that a queue is about to make."""
        return {pod.key: pod for demand in self.demands for pod in demand.pods}

    @cached_property
    def waiters(self) -> list[Waiter]:
        """Every waiter, including those that no eviction can help."""
        return [part for waiter in self._waiters for part in self._parts(waiter)]

    @property
    def manifest_waiter(self) -> Waiter:
        """The pods of the request's manifests. They get room all together, so are not split."""
        (waiter,) = self._parts(self._of_manifests)
        return waiter

    def _parts(self, waiter: Waiter) -> Iterator[Waiter]:
        """The waiter, split into the pods that are about to get room and the rest."""
        demand, start = waiter.demand, self._expected_starts.get(id(waiter.demand))
        rest = demand.pods[: len(demand.pods) - len(start.pods)] if start else demand.pods
        if start:
            who = f"{len(start.pods)} of its pods will" if rest else "it is about to"
            message = f"{who} get room with no eviction: {start.cause}"
            blocked = blocker(Code.ROOM_EXPECTED, demand.subject, message)
            yield Waiter(dataclasses.replace(demand, pods=start.pods), blocked, waiter.workload)
        if rest or not start:
            why = waiter.blocked or self._left_waiting(waiter)
            yield Waiter(dataclasses.replace(demand, pods=rest), why, waiter.workload)

    @cached_property
    def demands(self) -> list[Demand]:
        return _in_queue_order(self.waiters)

    @cached_property
    def unplaced(self) -> list[Demand]:
        """The demands that Kueue admits only once they have room, whether we serve them or not."""
        demands = (each.demand for each in self._waiters)
        return sorted((each for each in demands if each.unplaced and each.pods), key=_queue_order)

    @cached_property
    def expected_nodes(self) -> frozenset[str]:
        """Where waiting pods are about to start, on room that is not free yet."""
        return frozenset(name for each in self._expected_starts.values() for name in each.nodes)

    @cached_property
    def waiting_for_own_pod(self) -> list[ExpectedStart]:
        """The expected starts that need the room of the run's own pod."""
        own, starts = self.placement.snapshot.own_pod, self._expected_starts.values()
        if not (own and (there := [each for each in starts if own.node in each.nodes])):
            return []
        demands, staying = _in_queue_order(self._waiters), {*self.history.own_victims, own.uid}
        anyway = {id(e.demand): e.pods for e in expected_starts(self.scheduler, demands, staying)}
        return [each for each in there if len(each.pods) > len(anyway.get(id(each.demand), ()))]

    def expected_for(self, subject: str) -> list[str]:
        starts = (s for s in self._expected_starts.values() if s.demand.subject == subject)
        return sorted({name for each in starts for name in each.nodes})

    def priority_of(self, keys: Collection[str]) -> int:
        """The lowest priority among these waiting pods. A Kueue job's is its Workload's."""
        return min(self._priorities.get(key, 0) for key in keys)

    def blocker_of(self, keys: Collection[str]) -> Blocker | None:
        """Why no room should be made for one of these pods."""
        return next(filter(None, map(self._blocked.get, keys)), None)

    @cached_property
    def _blocked(self) -> dict[str, Blocker]:
        found = ((w.demand, w.blocked or self.left_to_kueue(w.demand)) for w in self.waiters)
        return {pod.key: why for demand, why in found if why for pod in demand.pods}

    @cached_property
    def _waiters(self) -> list[Waiter]:
        waiters = list(find_waiters(self.scheduler))
        return [*waiters, self._of_manifests] if self.request.is_for_later else waiters

    @cached_property
    def _of_manifests(self) -> Waiter:
        return new_waiter(self.scheduler, self.request.subject, self.request.manifests)

    @cached_property
    def _expected_starts(self) -> dict[int, ExpectedStart]:
        """The starts that need no eviction, by the identity of their demand."""
        if not (demands := _in_queue_order(self._waiters)):
            return {}
        starts = expected_starts(self.scheduler, demands, self.history.own_victims)
        return {id(each.demand): each for each in starts}

    def _left_waiting(self, waiter: Waiter) -> Blocker | None:
        settings, snapshot, demand = self.settings, self.placement.snapshot, waiter.demand
        if self.request.subject in demand.names:
            return None
        if (least := settings.min_priority) is not None and demand.priority < least:
            message = f"its priority {demand.priority} is below minPriority, {least}"
            return blocker(Code.LOW_PRIORITY, demand.subject, message)
        timed = settings.min_wait and not (snapshot.from_dump or self.left_to_kueue(demand))
        if timed and snapshot.taken_at - waiter.unschedulable_since < settings.min_wait:
            message = f"it has not yet waited for minWait, {format_duration(settings.min_wait)}"
            return blocker(Code.WAITED_BRIEFLY, demand.subject, message)
        return None

    def counted_on(self, cleared: Mask) -> Mask:
        """For each queued pod that fits now, a node with its room that no fix is about to use."""
        nodes, spots = np.zeros_like(cleared), dict[EquivalenceKey, Iterator[int]]()
        for pod in (pod for _, pods in self._queued() for pod in pods):
            if (kind := equivalence_key(pod)) not in spots:
                has_room = self.placement.slots(requests(pod)).any()
                open_ = self.scheduler.feasible(pod) & ~cleared if has_room else ()
                spots[kind] = iter(np.flatnonzero(open_))
            if (node := next((each for each in spots[kind] if not nodes[each]), None)) is not None:
                nodes[node] = True
        return nodes

    def _queued(self) -> Iterator[tuple[Demand, list[Pod]]]:
        """The pods that a queue has yet to make, and that have not been given room."""
        for demand in self._queued_demands:
            if pods := [pod for pod in demand.pods if self._waits(pod, demand)]:
                yield demand, pods

    @cached_property
    def _queued_demands(self) -> list[Demand]:
        return [demand for demand in self.demands if not demand.exists]

    @cached_property
    def _priorities(self) -> dict[str, int]:
        return {pod.key: each.demand.priority for each in self.waiters for pod in each.demand.pods}

    def _unmet(self) -> Iterator[tuple[Demand, tuple[Pod, ...], tuple[Need, ...]]]:
        known: dict[tuple[EquivalenceKey, int], list[Need]] = {}
        for demand in self.demands:
            pods = tuple(pod for pod in demand.pods if self._waits(pod, demand))
            if not pods or (not demand.exists and all_fit(self.scheduler, pods)):
                continue
            needs, firsts = [], {equivalence_key(pod): pod for pod in reversed(pods)}
            for kind, count in Counter(map(equivalence_key, pods)).items():
                if (kind, count) not in known:
                    pod = firsts[kind]
                    nodes = self._nodes_but_for_room(pod)
                    need = Need(requests(pod), nodes, count, one_per_node(pod))
                    if pod.simulated and belongs_to_node(pod):
                        need = self._on_tight_nodes(pod, need)
                    known[kind, count] = shares(self.scheduler, pod, need)
                needs += known[kind, count]
            yield demand, pods, tuple(needs)

    def _on_tight_nodes(self, pod: Pod, need: Need) -> Need:
        """A new DaemonSet needs every node, so the search is kept to those with none to spare."""
        roomy = self.scheduler.feasible(pod) & (self.placement.slots(need.requests) > 1)
        tight = need.nodes & ~roomy
        is_short = any(
            sum(self.placement.free(name).clip(0).tolist()) < amount * need.count
            for name, amount in need.requests.items()
        )
        if is_short or not tight.any() or need.nodes.sum() != need.count:
            return need
        return dataclasses.replace(need, nodes=tight, count=int(tight.sum()))

    def _waits(self, pod: Pod, demand: Demand) -> bool:
        now = self.placement.pod(pod.key)
        return now.waiting if now else not demand.exists

    def _nodes_but_for_room(self, pod: Pod) -> Mask:
        feasible = self.scheduler.feasible(pod, ignoring=ROOM_FILTER)
        nodes, large = feasible.copy(), feasible & self.placement.large_enough(requests(pod))
        for lacking, _, _ in unmet_needs_of_waiting(self.placement, pod):
            nodes &= ~lacking
        # Then what those nodes lack is the cause, and not that the others are too small.
        return self.placement.nowhere() if large.any() and not (large & nodes).any() else nodes


def _in_queue_order(waiters: Iterable[Waiter]) -> list[Demand]:
    return sorted((waiter.demand for waiter in waiters if not waiter.blocked), key=_queue_order)


def _queue_order(demand: Demand) -> tuple[int, bool, float, str]:
    """A pod that exists takes a gap before one that a queue has yet to make."""
    return -demand.priority, not demand.exists, demand.since, demand.subject
