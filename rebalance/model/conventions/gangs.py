"""Gangs: pods that are of use only together, recognised by the markers of whatever runs them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from rebalance.model import kueue
from rebalance.model.base import Namespaced
from rebalance.model.pods import Pod

# The systems that have a PodGroup object.
KUBERNETES, COSCHEDULING, VOLCANO, KAI = "Kubernetes", "coscheduling", "Volcano", "KAI"
COMPUTE_DOMAIN_CLASS = "compute-domain-default-channel.nvidia.com"
RAY_WORKER = ("ray.io/node-type", "worker")
RAY_GROUP = "ray.io/group"
RAY_REPLICA = "ray.io/worker-group-replica-name"  # on the hosts of a replica that has several


class _Marker(NamedTuple):
    """The keys by which one system marks a gang, in a pod's labels or else its annotations."""

    system: str
    name: str
    size: str = ""
    ordinal: str = ""  # tells apart the groups that share a name


_OLD_COSCHEDULING = "pod-group.scheduling.sigs.k8s.io"
_KOORDINATOR = "gang.scheduling.koordinator.sh"
_LWS = "leaderworkerset.sigs.k8s.io"
_MARKERS = (
    _Marker(COSCHEDULING, "scheduling.x-k8s.io/pod-group"),
    _Marker(COSCHEDULING, _OLD_COSCHEDULING),
    _Marker(COSCHEDULING, f"{_OLD_COSCHEDULING}/name", f"{_OLD_COSCHEDULING}/min-available"),
    _Marker("Koordinator", f"{_KOORDINATOR}/name", f"{_KOORDINATOR}/min-available"),
    _Marker(VOLCANO, "scheduling.k8s.io/group-name"),
    _Marker(VOLCANO, "scheduling.volcano.sh/group-name"),
    _Marker(KAI, "pod-group-name"),
    _Marker("Kueue", kueue.POD_GROUP_NAME, kueue.POD_GROUP_SIZE),
    _Marker("LeaderWorkerSet", f"{_LWS}/name", f"{_LWS}/size", f"{_LWS}/group-index"),
    _Marker("JobSet", "jobset.sigs.k8s.io/jobset-name"),
    _Marker("Kubeflow", "training.kubeflow.org/job-name"),
    _Marker("Ray", "ray.io/cluster"),
)
_LWS_GROUP_KEY = f"{_LWS}/group-key"
_LINKED_GANGS = f"{_KOORDINATOR}/groups"  # gangs that Koordinator starts only together
_NAME_KEYS = frozenset(marker.name for marker in _MARKERS)

NAME_KEYS = _NAME_KEYS | {_LINKED_GANGS, _LWS_GROUP_KEY, RAY_REPLICA, RAY_GROUP}
"""Labels and annotations whose value names a gang."""
COUNT_KEYS = frozenset(key for marker in _MARKERS for key in (marker.size, marker.ordinal) if key)
"""Labels and annotations whose value is a number."""


class PodGroup(Namespaced, frozen=True):
    system: str
    min_members: int = 0  # 0 if it does not say


class Gang(Namespaced, frozen=True):
    system: str
    needs: int  # the members that must run together
    present: int  # those that exist and have not failed


_Identity = tuple[str, str, str]  # namespace, name, system


class Gangs:
    """The gangs among some pods. Members are counted when the first marked pod is asked about."""

    def __init__(
        self,
        pods: Iterable[Pod],
        groups: Iterable[PodGroup],
        compute_domains: Collection[tuple[str, str]],
    ) -> None:
        """A ComputeDomain goes by the namespace and name of its one ResourceClaimTemplate."""
        self._pods, self._compute_domains = pods, compute_domains
        self._minimums = {(g.namespace, g.name, g.system): g.min_members for g in groups}

    def of(self, pod: Pod) -> Gang | None:
        """The pod's gang. A group of one is none, and one of no declared size needs all it has."""
        for identity, declared in self._memberships(pod):
            present = len(self._members[identity])
            needs = declared or self._minimums.get(identity) or present
            if needs > 1 or is_linked(pod):
                return Gang(*identity, needs, present)
        return None

    def members(self, gang: Gang) -> list[Pod]:
        """The gang's pods that have not failed."""
        return self._members[gang.namespace, gang.name, gang.system]

    @cached_property
    def _members(self) -> defaultdict[_Identity, list[Pod]]:
        members = defaultdict(list)
        for pod in (each for each in self._pods if each.phase != "Failed"):
            for identity in dict(self._memberships(pod)):
                members[identity].append(pod)
        return members

    def _memberships(self, pod: Pod) -> Iterator[tuple[_Identity, int]]:
        yield from _marked_memberships(pod)
        for claim in pod.spec.device_claims:
            if (pod.namespace, claim.template) in self._compute_domains:
                yield (pod.namespace, claim.template, "NVIDIA ComputeDomain"), 0


def _marked_memberships(pod: Pod) -> Iterator[tuple[_Identity, int]]:
    """Each group that the pod names, with the size that it declares for it, or 0."""
    if pod.spec.scheduling_group:
        yield (pod.namespace, pod.spec.scheduling_group, KUBERNETES), 0
    if _NAME_KEYS.isdisjoint(pod.labels) and _NAME_KEYS.isdisjoint(pod.annotations):
        return
    for marker in _MARKERS:
        if name := _value(pod, marker.name):
            index = _value(pod, marker.ordinal) or _value(pod, _LWS_GROUP_KEY)
            if marker.ordinal and index:
                name = f"{name}-{index}"
            size = _value(pod, marker.size)
            declared = int(size) if size.isdecimal() and len(size) < 10 else 0
            yield (pod.namespace, name, marker.system), declared


def is_linked(pod: Pod) -> bool:
    """Whether Koordinator starts the pod's gang only together with other gangs."""
    return bool(_value(pod, _LINKED_GANGS))


def _value(pod: Pod, key: str) -> str:
    return pod.labels.get(key) or pod.annotations.get(key, "")
