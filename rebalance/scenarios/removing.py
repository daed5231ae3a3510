"""A snapshot without some nodes, and with the pods that controllers would then make."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.controllers.owners import belongs_to_node, is_replaced_at_once
from rebalance.controllers.quota import quota_refusal
from rebalance.controllers.replacement import Replacements
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.device_claims import without_pods
from rebalance.model.nodes import Node, Taint
from rebalance.model.pods import Owner, Pod, PodSpec, Simulated
from rebalance.model.snapshot import Snapshot
from rebalance.model.what_if import LostPod, WhatIf
from rebalance.model.workloads import Pdb
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.protection.jobs import is_job_pod, job_failure
from rebalance.protection.pdbs import PdbIndex

UNREACHABLE = Taint("node.kubernetes.io/unreachable", "NoSchedule")
# Such a pod is reported as lost, and its room is counted too.
_MAY_RETURN = (Code.UNKNOWN_OWNER, Code.TEMPLATE_GATED, Code.TEMPLATE_UNKNOWN, Code.QUOTA_EXCEEDED)


class Removal(NamedTuple):
    snapshot: Snapshot
    victims: Mapping[str, Pod]  # by the key of the pod that now waits in the place of each
    gone: Sequence[Pod]  # every pod that has ended, but for the nodes' own
    lost: Sequence[LostPod]


class Remover:
    """Takes nodes out of one snapshot, as often as it is asked."""

    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._snapshot, self.placement = snapshot, Placement(snapshot)
        self._replacements = Replacements(snapshot, policy)
        self._refusals: dict[tuple[str, PodSpec, PodSpec], Blocker | None] = {}

    def without(self, names: Collection[str], *, stay_dead: bool = False) -> Removal:
        """With `stay_dead`, the Node objects remain, unreachable, and only their pods go."""
        names = frozenset(names)
        removal = self.ending([pod for pod in self._snapshot.pods if pod.node in names])
        left = removal.snapshot
        nodes = [_dead(node) if node.name in names else node for node in left.nodes]
        what_if = replace(
            left.what_if or WhatIf(),
            removed_nodes=tuple(sorted(names)),
            made_again=len(removal.victims),
            lost_pods=tuple(removal.lost),
        )
        edited = dataclasses.replace(
            left,
            nodes=tuple(node for node in nodes if stay_dead or node.name not in names),
            node_leases=tuple(each for each in left.node_leases if each.name not in names),
            attachments=tuple(each for each in left.attachments if each.node not in names),
            resource_slices=tuple(s for s in left.resource_slices if s.node not in names),
            what_if=what_if,
        )
        return removal._replace(snapshot=edited)

    def ending(self, pods: Sequence[Pod]) -> Removal:
        """These pods go, and every node stays."""
        gone, keys = [p for p in pods if is_missed(self._snapshot, p)], {pod.key for pod in pods}
        made, lost = self._made_again(gone)
        ended = [pod for key in lost if key not in keys and (pod := self.placement.pod(key))]
        left = without_pods(self._snapshot, [*pods, *ended])
        edited = dataclasses.replace(
            left,
            pods=tuple(sorted([*left.pods, *made.values()], key=lambda p: (p.namespace, p.name))),
            pdbs=self._pdbs_without(gone + ended),
        )
        victims = {made[pod.key].key: pod for pod in gone if pod.key in made}
        return Removal(edited, victims, gone + ended, list(lost.values()))

    def _made_again(self, gone: Sequence[Pod]) -> tuple[dict[str, Pod], dict[str, LostPod]]:
        """By the old pod's key, its replacement, and why there may be none."""
        made, lost = {}, {each.pod: each for each in self._of_failed_jobs(gone)}
        for pod in (each for each in gone if each.key not in lost):
            found = self._replacements.of(pod)
            if not isinstance(found, Blocker):
                # It is as old as its victim, so that no goal waits for it to have waited.
                new = replace(found.pod, phase="Pending", ready=False, created=pod.created)
                if refused := self._quota_refusal(new, pod):
                    lost[pod.key] = _lost(pod, refused)
                if not refused or refused.code in _MAY_RETURN:
                    made[pod.key] = new
            else:
                lost[pod.key] = _lost(pod, found)
                if found.code in _MAY_RETURN:
                    made[pod.key] = unbound_like(pod, f"{pod.name}+", pod.spec)
        return made, lost

    def _quota_refusal(self, new: Pod, victim: Pod) -> Blocker | None:
        """A quota stops counting a pod once its grace period has passed, even on a dead node."""
        if victim.namespace not in self._snapshot.quotas:
            return None
        if (key := (victim.namespace, new.spec, victim.spec)) not in self._refusals:
            self._refusals[key] = quota_refusal(self.placement, new, victim, overlaps=False)
        return self._refusals[key]

    def _of_failed_jobs(self, gone: Sequence[Pod]) -> Iterator[LostPod]:
        """A Job that runs out of retries ends, and so do its pods on other nodes."""
        by_job: defaultdict[tuple[str, Owner], list[Pod]] = defaultdict(list)
        for pod in gone:
            if pod.owner and is_job_pod(pod) and self._snapshot.workload(pod.namespace, pod.owner):
                by_job[pod.namespace, pod.owner].append(pod)
        for (namespace, owner), pods in by_job.items():
            if why := job_failure(self.placement, pods[0], at_least=len(pods)):
                failure = blocker(Code.JOB_WOULD_FAIL, "", why.replace("an eviction", "the loss"))
                members = self.placement.owned_by(namespace, owner)
                yield from (_lost(pod, failure) for pod in members)

    def _pdbs_without(self, gone: Sequence[Pod]) -> dict[str, tuple[Pdb, ...]]:
        index, fewer = self.placement.shared(PdbIndex), defaultdict[str, int](int)
        for pod in gone if self._snapshot.pdbs else ():
            for pdb in index.covering(pod):
                fewer[pdb.key] += pod.ready and not pod.terminating

        def reduced(pdb: Pdb) -> Pdb:
            return replace(
                pdb,
                current_healthy=max(0, pdb.current_healthy - fewer[pdb.key]),
                disruptions_allowed=max(0, pdb.disruptions_allowed - fewer[pdb.key]),
            )

        return {name: tuple(map(reduced, pdbs)) for name, pdbs in self._snapshot.pdbs.items()}


def is_missed(snapshot: Snapshot, pod: Pod) -> bool:
    """Whether its end leaves a gap. A terminating pod has mostly been replaced already."""
    is_replaced = pod.terminating and is_replaced_at_once(snapshot, pod)
    return not (pod.finished or pod.own or pod.detached or is_replaced or belongs_to_node(pod))


def unbound_like(pod: Pod, name: str, spec: PodSpec) -> Pod:
    return Pod(
        namespace=pod.namespace,
        name=name,
        spec=spec,
        labels=pod.labels,
        annotations=pod.annotations,
        owner=pod.owner,
        phase="Pending",
        ready=False,
        created=pod.created,
        simulated=Simulated("victim", pod.key),
    )


def _dead(node: Node) -> Node:
    return replace(node, ready=False, taints=(*node.taints, UNREACHABLE))


def _lost(pod: Pod, why: Blocker) -> LostPod:
    also = "; room is counted for it in case it returns" if why.code in _MAY_RETURN else ""
    return LostPod(pod.key, pod.node, why.code, why.message + also)
