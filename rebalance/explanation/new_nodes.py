"""Which new nodes would start the pods that lack room, with no eviction."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from frozendict import frozendict

from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.conflicts import ROOM_FILTER
from rebalance.model.base import HOSTNAME, NO_RESOURCES, PODS, ZONE, Resources
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts
from rebalance.placement.placement import Placement
from rebalance.placement.usage import TOO_LARGE
from rebalance.scenarios.adding import as_new, with_more_nodes
from rebalance.scenarios.editing import MOST_ADDED
from rebalance.scenarios.node_pools import has_accelerators, node_pools, of_control_plane
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.kueue_topology import SAME_DOMAIN
from rebalance.scheduler.starting import equivalence_key, one_per_node, start, start_all
from rebalance.simulation.simulation import Simulation

_ROUNDS = 4
_MOST_TRIALS = 20
_PODS_SIMULATED = 12_000  # in the cluster, times the trials; a node counts as ten
Lacking = dict[str, list[Pod]]  # by subject


class Order(NamedTuple):
    """The new nodes of one pool, and whom they are for."""

    like: list[str]  # for each, the node that it is like; any first part is spread as the whole is
    pods: Lacking
    fewest: int  # that could do if every free resource of the cluster were brought together


def lacking_room(simulation: Simulation) -> Lacking:
    """The pods of the request that do not start as things are. A new node only adds a daemon."""
    placement, scheduler, found = simulation.placement, simulation.scheduler, {}
    with placement.trial():
        for demand in simulation.pending.demands:
            pods = [p for p in demand.pods if not ((now := placement.pod(p.key)) and now.node)]
            if pods and not demand.exists:
                mark = placement.checkpoint()
                if start_all(scheduler, pods):
                    continue
                placement.rollback(mark)
                if SAME_DOMAIN not in pods[0].annotations:
                    pods = [pod for pod in pods if not start(scheduler, pod)] or pods[-1:]
            is_asked = simulation.request.covers(demand.names)
            if pods and is_asked and not any(map(belongs_to_node, pods)):
                found[demand.subject] = pods
    return found


def with_nodes(simulation: Simulation, like: Collection[str]) -> Simulation:
    snapshot = with_more_nodes(simulation.snapshot, Counter(like))
    return Simulation(snapshot, simulation.policy, simulation.request, simulation.history)


class NewNodes:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._placement = simulation, simulation.placement
        self._pools = node_pools(simulation.snapshot, simulation.policy)
        self._own = self._placement.usage(
            lambda p: _amounts(p) if belongs_to_node(p) else NO_RESOURCES
        )
        self._control_plane = of_control_plane(simulation.snapshot)
        self._accelerated = has_accelerators(simulation.snapshot, simulation.policy)
        self._room = cache(self._empty_room)
        self._choices: dict[object, tuple[str, list[int]] | None] = {}

    def orders(self, lacking: Lacking) -> dict[str, Order]:
        """By pool. It leaves out each subject that the nodes do not start in a simulation."""
        wanted = {s: pods for s, pods in lacking.items() if all(map(self._choice, pods))}
        for _ in range(2):
            like, left = self._grown(wanted)
            if not left:
                return self._by_pool(wanted, self._pruned(like, wanted))
            wanted = {subject: pods for subject, pods in wanted.items() if subject not in left}
        return {}

    def _grown(self, wanted: Lacking) -> tuple[list[str], Lacking]:
        """Adds what the pods that are left need, until none is, since packing only guesses."""
        like, left = list[str](), wanted
        for _ in range(_ROUNDS):
            if not left or len(like := like + self._packed(left)) > MOST_ADDED:
                break
            still = self._lacking_with(like)
            left = {subject: pods for subject, pods in still.items() if subject in wanted}
        return like, left

    def _pruned(self, like: list[str], wanted: Lacking) -> list[str]:
        """Takes away the nodes that prove not to be needed. A large cluster gets fewer trials."""
        size = len(self._simulation.snapshot.pods) + 10 * len(self._placement.nodes)
        untried = list(dict.fromkeys(like))
        for _ in range(min(_MOST_TRIALS, _PODS_SIMULATED // max(size, 1))):
            if not untried:
                break
            fewer = like[::-1]
            fewer.remove(untried[-1])
            if is_enough := wanted.keys().isdisjoint(self._lacking_with(fewer)):
                like = fewer[::-1]
            if not is_enough or untried[-1] not in like:
                untried.pop()
        return like

    def _lacking_with(self, like: Collection[str]) -> Lacking:
        return lacking_room(with_nodes(self._simulation, like))

    def _packed(self, lacking: Lacking) -> list[str]:
        on: defaultdict[int, list[Pod]] = defaultdict(list)
        for turn, pod in enumerate(pod for pods in lacking.values() for pod in pods):
            if choice := self._choice(pod):
                on[choice[1][turn % len(choice[1])]].append(pod)
        counts = {node: self._nodes_for(node, pods) for node, pods in on.items()}
        turns = sorted((turn, node) for node, count in counts.items() for turn in range(count))
        return [self._placement.nodes[node].name for _, node in turns]

    def _nodes_for(self, node: int, pods: Sequence[Pod]) -> int:
        """First fit, with the largest pods first."""
        sizes = Counter((_amounts(p), one_per_node(p) and (p.namespace, p.owner)) for p in pods)
        names = sorted({name for size, _ in sizes for name in size})
        empty = np.array([self._room(name)[node] for name in names], np.float64)
        rows = {size: np.array([size.get(name, 0) for name in names]) for size, _ in sizes}
        free = np.tile(empty, (len(pods), 1))
        for size, alone in sorted(sizes, key=lambda each: -(rows[each[0]] / empty).max()):
            row = rows[size]
            slots = (
                np.floor(free[:, row > 0] / row[row > 0]).min(axis=1).clip(0, 1 if alone else None)
            )
            taken = np.diff(np.minimum(np.cumsum(slots), sizes[size, alone]), prepend=0)
            free -= taken[:, None] * row
        return int(np.count_nonzero((free != empty).any(axis=1)))

    def _choice(self, pod: Pod) -> tuple[str, list[int]] | None:
        key = equivalence_key(pod)
        if key not in self._choices:
            scheduler = self._simulation.scheduler
            self._choices[key] = self._choose(pod, scheduler) or self._choose(pod, self._as_new)
        return self._choices[key]

    @cached_property
    def _as_new(self) -> Scheduler:
        """For a pool whose nodes are all cordoned or unwell."""
        simulation = self._simulation
        return Scheduler.under(simulation.policy, Placement(as_new(simulation.snapshot)))

    def _choose(self, pod: Pod, scheduler: Scheduler) -> tuple[str, list[int]] | None:
        """A pool, with a node of it to copy, or one in each zone if the pod must be spread.

        A pool with GPUs or other devices comes last, and one with larger nodes first.
        """
        nodes, asked = self._placement.nodes, _amounts(pod)
        slots = np.minimum.reduce(
            [self._room(n) // min(a, TOO_LARGE) for n, a in asked.items() if a]
        )
        usable = scheduler.open_to(pod) & (slots > 0) & ~self._control_plane
        welcome = scheduler.feasible(pod, ignoring=ROOM_FILTER)
        choices = []
        for turn, (pool, members) in enumerate(self._pools.items()):
            if own := sorted((n for n in members if usable[n]), key=lambda n: not welcome[n]):
                costly = not welcome[own[0]], bool(self._accelerated[own[0]])
                choices.append((costly, -int(slots[own[0]]), turn, pool, own))
        if not choices:
            return None
        *_, pool, own = min(choices)
        keys = {rule.topology_key for rule in scheduler.hard_spread(pod)}
        keys |= {term.topology_key for term in pod.spec.anti_affinity if not term.weight}
        by_zone = {nodes[n].labels.get(ZONE): n for n in reversed(own)}
        return pool, sorted(by_zone.values(), key=own.index) if keys - {HOSTNAME} else own[:1]

    def _by_pool(self, wanted: Lacking, like: Sequence[str]) -> dict[str, Order]:
        pods: defaultdict[str, Lacking] = defaultdict(dict)
        for subject, own in wanted.items():
            for pod in own:
                if choice := self._choice(pod):
                    pods[choice[0]].setdefault(subject, []).append(pod)
        orders = {}
        for pool, lacking in pods.items():
            members = set(self._pools[pool])
            names = [name for name in like if self._placement.index[name] in members]
            orders[pool] = Order(names, lacking, min(len(names), self._fewest(names, lacking)))
        return orders

    def _fewest(self, like: Sequence[str], lacking: Mapping[str, Sequence[Pod]]) -> int:
        asked, placement = Counter[str](), self._placement
        for pod in (pod for pods in lacking.values() for pod in pods):
            asked.update(_amounts(pod))
        nodes = [placement.index[name] for name in set(like)]
        counts = [0]
        for name, total in asked.items():
            free = sum(placement.free(name)[placement.in_service].clip(0).tolist())
            counts.append(-((free - total) // max(1, int(self._room(name)[nodes].max(initial=0)))))
        return max(counts)

    def _empty_room(self, resource: str) -> Counts:
        return self._placement.allocatable(resource) - self._own.sums[resource]


def _amounts(pod: Pod) -> Resources:
    return frozendict({**requests(pod), PODS: 1})
