"""The pods that manifests would create, as demand."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.controllers.admission import admit
from rebalance.controllers.daemon_sets import daemon_template
from rebalance.controllers.injected_tolerations import InjectedTolerations
from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.new_claims import NewClaims, Unpredictable
from rebalance.demand.waiters import Demand, Waiter, over_quota
from rebalance.kubelet.node_needs import Unmet, unmet_needs_of_waiting
from rebalance.model.base import PODS
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.device_claims import with_device_amounts
from rebalance.model.errors import InputError
from rebalance.model.pods import Owner, Pod, Simulated
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.quantities import format_resources
from rebalance.model.values.selectors import NodeTerm, Requirement
from rebalance.model.values.wording import listed
from rebalance.placement.arrays import Mask
from rebalance.placement.cutoff import check_cutoff
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.kueue_topology import narrowed
from rebalance.scheduler.node_rules import NodeRules
from rebalance.snapshot.manifests import Manifest
from rebalance.snapshot.submitted.own_objects import as_applied, own_objects
from rebalance.snapshot.submitted.pod_sets import PodSet
from rebalance.snapshot.wire.base import Shared
from rebalance.snapshot.wire.specs import WireTemplate, template

_NAMED = 5


class _Admitted(NamedTuple):
    pod_set: PodSet
    pod: Pod | Blocker
    pods: int


class NewPods:
    """The file's own objects count for its pods alone: they do not exist for the cluster's."""

    def __init__(self, placement: Placement, manifests: Sequence[Manifest]) -> None:
        self._placement = placement
        own = own_objects(each.document for each in manifests)
        self._applied = as_applied(self._placement.snapshot, own)
        self._claims = NewClaims(self._placement, own)
        self.workloads = [each for each in manifests if each.makes_pods]
        self._admitted = {id(each): list(self._admit_all(each)) for each in self.workloads}

    def count(self, manifest: Manifest) -> int:
        return sum(each.pods for each in self._admitted[id(manifest)])

    def of(self, manifest: Manifest) -> list[Pod] | Blocker:
        pods: list[Pod] = []
        for pod_set, admitted, count in self._admitted[id(manifest)]:
            if isinstance(admitted, Blocker):
                return admitted
            spec = self._claims.with_devices(manifest.namespace, admitted.spec)
            pod = with_device_amounts(self._applied, replace(admitted, spec=spec))
            if blocked := self._obstacle(manifest, pod_set, pod, count):
                return blocked
            try:
                specs = self._claims.with_volumes(
                    manifest.namespace, manifest.name, pod.spec, pod_set, count
                )
            except Unpredictable as error:
                return blocker(Code.VOLUME_UNPREDICTABLE, manifest.key, str(error))
            for spec in specs:
                check_cutoff()
                name = f"{manifest.name}/{manifest.kind.lower()}-{len(pods)}"
                pods.append(replace(pod, name=name, spec=spec))
        return over_quota(self._placement, manifest.key, pods) or pods

    def _admit_all(self, manifest: Manifest) -> Iterator[_Admitted]:
        try:
            pod_sets = manifest.pod_sets_with(self._applied.training_runtimes)
        except InputError as error:  # the runtime has gone or changed since the plan was made
            refused = blocker(Code.NOT_ADMITTED, manifest.key, str(error), "restore the runtime")
            yield _Admitted(PodSet(WireTemplate()), refused, 0)
            return
        for pod_set in pod_sets:
            check_cutoff()
            pod, count = self._admit(manifest, pod_set), pod_set.count
            if isinstance(pod, Pod):
                count = int(self._daemon_nodes(pod).sum()) if pod_set.on_every_node else count
                self._claims.note_users(manifest.namespace, pod.spec, count)
            yield _Admitted(pod_set, pod, count)

    def _admit(self, manifest: Manifest, pod_set: PodSet) -> Pod | Blocker:
        made = template(pod_set.template, Shared())
        if made.node:  # the scheduler is bypassed, but that node's kubelet still needs the room
            named = NodeTerm(fields=(Requirement("metadata.name", "In", (made.node,)),))
            made = replace(made, spec=replace(made.spec, required_nodes=(named,)))
        owner = Owner("Job", f"{manifest.name}/")  # no real name has a slash
        if pod_set.on_every_node:
            made, owner = daemon_template(made, manifest.name), replace(owner, kind="DaemonSet")
        pod = admit(self._applied, manifest.namespace, manifest.name, made, owner)
        if isinstance(pod, Blocker):
            return pod
        spec = pod.spec
        if not pod_set.on_every_node:  # a DaemonSet's nodes are chosen before admission
            spec = self._placement.shared(InjectedTolerations).added_to(spec)
        return replace(pod, spec=spec, simulated=Simulated("manifest", manifest.key))

    def _daemon_nodes(self, pod: Pod) -> Mask:
        rules = self._placement.shared(NodeRules)
        nodes: Mask = rules.selected(pod.spec) & rules.tolerable(pod.spec.tolerations)
        return nodes

    def _obstacle(
        self, manifest: Manifest, pod_set: PodSet, pod: Pod, count: int
    ) -> Blocker | None:
        if key := pod_set.exclusive_topology:
            message = f"each group of its pods wants a {key} to itself, which is not modelled"
            return blocker(
                Code.UNMODELLED_PLUGIN, manifest.key, message, "make its room with a drain"
            )
        if pod_set.on_every_node:
            return self._daemon_obstacle(manifest, pod)
        if count > (most := int(self._placement.allocatable(PODS).sum())) > 0:
            message = f"it has {count:,} pods, and the nodes can run {most:,}"
            return blocker(Code.SHORT_OF_CAPACITY, manifest.key, message, "add nodes")
        return None

    def _daemon_obstacle(self, manifest: Manifest, pod: Pod) -> Blocker | None:
        """Names the nodes on which no eviction would start the pod."""
        placement, nodes = self._placement, self._daemon_nodes(pod)
        if not nodes.any():
            message = "no node has the labels that it selects and only taints that it tolerates"
            remedy = "change its nodeSelector, its affinity or its tolerations"
            return blocker(Code.HELD_BY_CONSTRAINT, manifest.key, message, remedy)
        asked = format_resources(requests(pod))
        causes: list[Unmet] = [
            (
                ~placement.large_enough(requests(pod)),
                Code.SHORT_OF_CAPACITY,
                f"too small for {asked}",
            ),
            *unmet_needs_of_waiting(placement, replace(pod, spec=replace(pod.spec, claims=()))),
        ]
        for lacking, code, reason in causes:
            if names := list(compress(placement.index, nodes & lacking)):
                message = f"its pod could not start on a node {reason}: {listed(names, _NAMED)}"
                remedy = "keep it off such nodes with a nodeSelector, or change what it asks for"
                return blocker(code, manifest.key, message, remedy)
        return None


def require_runtimes(snapshot: Snapshot, manifests: Sequence[Manifest]) -> None:
    """Raises InputError unless the pods of every TrainJob can be read."""
    if train_jobs := [each for each in manifests if each.train_job]:
        applied = as_applied(snapshot, own_objects(each.document for each in manifests))
        for manifest in train_jobs:
            manifest.pod_sets_with(applied.training_runtimes)


def most_pods(snapshot: Snapshot, manifests: Sequence[Manifest]) -> list[int]:
    """For each workload, the most pods that it could have. None has to be built for this."""
    runtimes = as_applied(snapshot, own_objects(m.document for m in manifests)).training_runtimes
    most = []
    for manifest in (each for each in manifests if each.makes_pods):
        most.append(0)
        with suppress(InputError):  # a TrainJob whose runtime has gone makes no pods
            for each in manifest.pod_sets_with(runtimes):
                most[-1] += len(snapshot.nodes) if each.on_every_node else each.count
    return most


def new_waiter(scheduler: Scheduler, subject: str, manifests: Sequence[Manifest]) -> Waiter:
    """One waiter for all the manifests, since they are served together or not at all."""
    snapshot, new = scheduler.placement.snapshot, NewPods(scheduler.placement, manifests)
    pods, blocked = list[Pod](), None
    for manifest in new.workloads:
        made = new.of(manifest)
        if isinstance(made, Blocker):
            blocked = blocked or made
        else:
            kinds = {pod.spec: pod for pod in made}.values()
            blocked = blocked or next(filter(None, map(scheduler.unmodelled, kinds)), None)
            pods += made
    if taken := snapshot.reserved(subject=subject):
        others = NodeTerm(fields=tuple(Requirement("metadata.name", "NotIn", (n,)) for n in taken))
        elsewhere = cache(lambda spec: narrowed(spec, others))
        pods = [p if belongs_to_node(p) else replace(p, spec=elsewhere(p.spec)) for p in pods]
    priority = min((pod.spec.priority for pod in pods), default=0)
    names = frozenset([subject])
    demand = Demand(subject, tuple(pods), priority, snapshot.taken_at, exists=False, names=names)
    return Waiter(demand, blocked and blocked.replace(subject=subject))
