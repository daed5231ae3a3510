"""Runs a profile's plugins for a pod: where it fits, why not, and where it could land."""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rebalance.model.blockers import Blocker
from rebalance.model.pods import DEFAULT_SCHEDULER, Pod, PodSpec, SpreadConstraint
from rebalance.model.requests import requests
from rebalance.placement.arrays import CACHED_ARRAYS, Counts, Mask, Positions
from rebalance.placement.claims import claim_names
from rebalance.placement.cutoff import check_cutoff
from rebalance.placement.placement import Placement
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.policy.schema import Policy
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.candidates import configurations
from rebalance.scheduler.kueue_topology import TIGHTEST_FIT, tightest_fit
from rebalance.scheduler.plugins import (
    balanced_allocation,
    dynamic_resources,
    image_locality,
    inter_pod_affinity,
    node_affinity,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)
from rebalance.scheduler.profiles import profiles_of
from rebalance.scheduler.ranking import Ranking
from rebalance.scheduler.sampling import Samples, list_zones, sample_size
from rebalance.scheduler.scores import Score
from rebalance.scheduler.unmodelled import unmodelled

_Filter = Callable[[Attempt], Objections]

# The scheduler's PreFilter step, which speaks before any filter does.
_EARLY: tuple[tuple[str, _Filter], ...] = (
    ("NodeAffinity", node_affinity.conflicting_names),
    ("VolumeBinding", volume_binding.unusable_claims),
    ("NodeAffinity", node_affinity.unnamed_nodes),
)
# No eviction changes what these say. They may read only the fields that `open_to` keeps.
_STATIC: dict[str, _Filter] = {
    "NodeUnschedulable": node_unschedulable.objections,
    "TaintToleration": taint_toleration.objections,
    "NodeAffinity": node_affinity.objections,
    "VolumeBinding": volume_binding.objections,
    "VolumeZone": volume_zone.objections,
}
_DYNAMIC: dict[str, _Filter] = {
    "NodePorts": node_ports.objections,
    "NodeResourcesFit": node_resources_fit.objections,
    "VolumeRestrictions": volume_restrictions.objections,
    "NodeVolumeLimits": node_volume_limits.objections,
    "PodTopologySpread": pod_topology_spread.objections,
    "InterPodAffinity": inter_pod_affinity.objections,
    "DynamicResources": dynamic_resources.objections,
}
_FILTERS = _STATIC | _DYNAMIC
_GIVE_EVERY_REASON = ("NodeResourcesFit", "VolumeBinding")
_SCORES: dict[str, Callable[[Attempt, Positions], Score]] = {
    "TaintToleration": taint_toleration.score,
    "NodeAffinity": node_affinity.score,
    "PodTopologySpread": pod_topology_spread.score,
    "InterPodAffinity": inter_pod_affinity.score,
    "NodeResourcesFit": node_resources_fit.score,
    "NodeResourcesBalancedAllocation": balanced_allocation.score,
    "ImageLocality": image_locality.score,
    "DynamicResources": dynamic_resources.score,
}
_FENCING_ROUNDS = 3
_CACHED_LANDINGS = 256


def likeliest(nodes: Mask, scores: Counts) -> int:
    """The position of the node that scores highest among these."""
    return int(np.argmax(np.where(nodes, scores, -1)))


class Rejection(NamedTuple):
    plugin: str
    reason: str  # in the scheduler's own words
    nodes: Mask


@dataclass(frozen=True, eq=False)
class Landing:
    feasible: Mask
    scores: Counts  # totals when every feasible node is scored; 0 on the others
    nodes: Mask  # the landing set: every node that the scheduler could pick
    sampled: bool  # the scheduler scores only a sample of the feasible nodes

    def __post_init__(self) -> None:
        for array in (self.feasible, self.scores, self.nodes):
            array.flags.writeable = False  # it is cached


class Scheduler:
    """Predicts for unbound pods, as the API server would store them.

    For a pod that `unmodelled` objects to, the other answers are estimates and prove nothing.
    """

    def __init__(self, placement: Placement, *configs: SchedulerConfig) -> None:
        """Of several `configs`, which differ only in their scores, any may be the true one."""
        self.placement, self.configs = placement, configs
        self._candidates = [profiles_of(config) for config in configs]
        self._profiles = {
            name: each for profiles in self._candidates[::-1] for name, each in profiles.items()
        }
        self._open_to = lru_cache(CACHED_ARRAYS)(self._passing_static)
        # Each try at steering a fix asks about the same states again.
        self._landing = lru_cache(_CACHED_LANDINGS)(self._predict)

    @classmethod
    def under(cls, policy: Policy, placement: Placement) -> "Scheduler":
        return cls(placement, *configurations(placement.snapshot, policy))

    def unmodelled(self, pod: Pod) -> Blocker | None:
        profile = self._profiles.get(pod.spec.scheduler_name)
        return unmodelled(self.placement, profile, pod)

    def reuses_scores(self, pod: Pod) -> bool:
        """Whether opportunistic batching may score the pod as if a new fence were not there."""
        profile = self._attempt(pod).profile
        spreads = profile.default_spread != () and "PodTopologySpread" in profile.weights
        return self.placement.kubernetes >= (1, 35) and not spreads

    def open_to(self, pod: Pod) -> Mask:
        """The nodes that pass the filters which no eviction changes."""
        spec, claims = pod.spec, claim_names(self.placement.snapshot, pod)
        essentials = PodSpec(
            node_selector=spec.node_selector,
            required_nodes=spec.required_nodes,
            tolerations=spec.tolerations,
            claims=claims,
            new_volumes=spec.new_volumes,
            scheduler_name=spec.scheduler_name,
        )
        return self._open_to(pod.namespace if claims else "", essentials).copy()

    def feasible(self, pod: Pod, ignoring: Collection[str] = ()) -> Mask:
        """The nodes that are sure to pass every filter but the plugins named.

        Ignoring NodeResourcesFit ignores the devices that other pods use too.
        """
        devices = self.placement.devices if "NodeResourcesFit" in ignoring else None
        if devices and (fit := devices.fit(pod, if_empty=True)):
            others = self._feasible(self._attempt(pod), [*ignoring, "DynamicResources"])
            return np.logical_and(others, fit.surely)
        return self._feasible(self._attempt(pod), ignoring)

    def hard_spread(self, pod: Pod) -> list[SpreadConstraint]:
        """The constraints that bind the pod: its own, or else those of its scheduler."""
        attempt = self._attempt(pod)
        is_on = "PodTopologySpread" in attempt.profile.filters
        return pod_topology_spread.hard_constraints(attempt) if is_on else []

    def filters(self, pod: Pod) -> dict[str, Mask]:
        """By plugin, the nodes that pass that filter alone."""
        attempt = self._attempt(pod)
        names = (name for name in attempt.profile.filters if name in _FILTERS)
        return {name: self._passing(attempt, [name]) for name in names}

    def funnel(self, pod: Pod) -> Sequence[Rejection]:
        """Each rejected node under the first plugin that it fails, with that plugin's reasons."""
        rejected: dict[tuple[str, str], Mask] = {}
        left = self.placement.everywhere()
        attempt = self._attempt(pod)
        for plugin, objections in _objections(attempt, _FILTERS):
            reached = left.copy()
            for reason, nodes in objections:
                failing = nodes & (reached if plugin in _GIVE_EVERY_REASON else left)
                rejected[plugin, reason] = failing | rejected.get((plugin, reason), False)
                left &= ~nodes
        return [Rejection(*cause, nodes) for cause, nodes in rejected.items() if nodes.any()]

    def landing(self, pod: Pod, fenced: Mask) -> Landing:
        """Where the pod could go if exactly the nodes `fenced` carry our fence."""
        return self._landing(pod, fenced.tobytes(), self.placement.state)

    def _predict(self, pod: Pod, fences: bytes, _state: int) -> Landing:
        attempt = self._attempt(pod, np.frombuffer(fences, np.bool_))
        feasible = self._feasible(attempt)
        found = np.flatnonzero(feasible)
        scores, nodes = np.zeros(len(feasible), np.int64), np.zeros_like(feasible)
        if not len(found):
            return Landing(feasible, scores, nodes, sampled=False)
        if keys := pod.annotations.get(TIGHTEST_FIT):
            slots = self.placement.slots(requests(pod)) * (self.open_to(pod) & self.placement.ready)
            nodes = tightest_fit(self.placement, slots, keys.split())
            # Pinned to a node that the scheduler refuses, it would wait for ever.
            sure = feasible[nodes].all()
            return Landing(feasible & sure, scores, nodes & sure, sampled=False)
        ranking, samples = self._rank(attempt, found), self._samples(attempt, found)
        scores[found] = ranking.totals
        promised = self.placement.index.get(pod.nominated_node)
        if promised is not None and feasible[promised]:  # taken without any scoring
            nodes[promised] = True
            return Landing(feasible, scores, nodes, sampled=False)
        nodes[found] = ranking.unbeaten(samples)
        if len(maybe := self._may_fit(attempt, feasible)) > len(found):
            ranking = self._rank(attempt, maybe)
            nodes[maybe] |= ranking.unbeaten(self._samples(attempt, maybe), feasible[maybe])
        return Landing(feasible, scores, nodes, sampled=samples is not None)

    def _may_fit(self, attempt: Attempt, feasible: Mask) -> Positions:
        """The feasible nodes, and those where it depends on which devices replacements got."""
        devices = self.placement.devices
        if devices and (fit := devices.fit(attempt.pod)) and (fit.possibly & ~fit.surely).any():
            feasible = self._feasible(attempt, ["DynamicResources"]) & fit.possibly
        return np.flatnonzero(feasible)

    def rivals(self, pod: Pod, fenced: Mask, unwanted: Mask) -> Mask:
        """The unwanted nodes to fence so that none is in the landing set. Verify with `landing`.

        Where fences cannot help, the nodes that remain a risk are among them, fenced or not.
        """
        rivals = np.zeros_like(unwanted)
        landing = self.landing(pod, fenced)
        if not (landing.nodes & unwanted).any():
            return rivals
        attempt, found = self._attempt(pod), np.flatnonzero(landing.feasible)
        samples = self._samples(attempt, found)
        # Fences rescale the score of every soft taint, so new ones can bring up further rivals.
        for _ in range(_FENCING_ROUNDS):
            attempt.fenced = fenced | rivals
            risks = self._rank(attempt, found).unbeaten(samples, ~unwanted[found]) & unwanted[found]
            rivals[found[risks]] = True
            if not (rivals & ~attempt.fenced).any():
                break
        return rivals | landing.nodes & unwanted

    def _rank(self, attempt: Attempt, found: Positions) -> Ranking:
        """Ranks the nodes. A score is worked out once for all candidates with equal arguments."""
        name, candidates = attempt.pod.spec.scheduler_name, []
        name = name if name in self._profiles else DEFAULT_SCHEDULER
        scores: dict[Hashable, Score] = {}
        for profile in (each[name] for each in self._candidates if name in each):
            own, weighted = dataclasses.replace(attempt, profile=profile), []
            for plugin, weight in profile.weights.items():
                if (key := (plugin, profile.arguments_of(plugin))) not in scores:
                    scores[key] = _SCORES[plugin](own, found)
                weighted.append((weight, scores[key]))
            candidates.append(weighted)
        return Ranking(len(found), *candidates)

    def _attempt(self, pod: Pod, fenced: Mask | None = None) -> Attempt:
        check_cutoff()
        nominees: dict[int, list[Pod]] = {}
        for other in self.placement.nominated():
            position = self.placement.index.get(other.nominated_node)
            outranked = other.spec.priority < pod.spec.priority
            if position is not None and not outranked and other.key != pod.key:
                nominees.setdefault(position, []).append(other)
        profile = self._profiles.get(pod.spec.scheduler_name) or self._profiles[DEFAULT_SCHEDULER]
        return Attempt(self.placement, profile, pod, nominees, fenced)

    def _feasible(self, attempt: Attempt, ignoring: Collection[str] = ()) -> Mask:
        if any(name in _STATIC for name in ignoring):
            return self._passing(attempt, _FILTERS.keys() - ignoring)
        return self.open_to(attempt.pod) & self._passing(attempt, _DYNAMIC.keys() - ignoring)

    def _passing_static(self, namespace: str, essentials: PodSpec) -> Mask:
        return self._passing(self._attempt(Pod(namespace, "", essentials)), _STATIC)

    def _passing(self, attempt: Attempt, plugins: Collection[str]) -> Mask:
        rejected = self.placement.nowhere()
        for _, objections in _objections(attempt, plugins):
            for _, nodes in objections:
                rejected |= nodes
        return ~rejected

    def _samples(self, attempt: Attempt, found: Positions) -> Samples | None:
        zones, listed = self.placement.shared(list_zones), len(self.placement.nodes)
        if (named := node_affinity.named_nodes(attempt)) is not None:
            zones, listed = np.zeros_like(zones), int(named.sum())  # a list in no order at all
        size = sample_size(listed, attempt.profile.percentage)
        if len(found) <= size:
            return None
        return Samples(zones, found, size, attempt.profile.parallelism)


def _objections(attempt: Attempt, plugins: Collection[str]) -> Iterator[tuple[str, Objections]]:
    """Those of the named plugins that the profile runs, in the scheduler's order."""
    running = [name for name in attempt.profile.filters if name in plugins]
    yield from ((name, early(attempt)) for name, early in _EARLY if name in running)
    yield from ((name, _FILTERS[name](attempt)) for name in running)
