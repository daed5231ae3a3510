"""A snapshot without some nodes, and with the pods that controllers would then make."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.controllers.owners import belongs_to_node, is_replaced_at_once
from rebalance.controllers.replacement import Replacements
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.device_claims import without_pods
from rebalance.model.nodes import Node, Taint
from rebalance.model.pods import Owner, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.what_if import LostPod, WhatIf
from rebalance.model.workloads import Pdb
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.protection.jobs import is_job_pod, job_failure
from rebalance.protection.pdbs import PdbIndex

UNREACHABLE = Taint("node.kubernetes.io/unreachable", "NoSchedule")


class Removal(NamedTuple):
    snapshot: Snapshot
    victims: Mapping[str, Pod]  # by the key of the pod that now waits in the place of each
    gone: Sequence[Pod]  # every pod that has ended, but for the nodes' own
    lost: Sequence[LostPod]


class Remover:
    """Takes nodes out of one snapshot, as often as it is asked."""

    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._snapshot, self._placement = snapshot, Placement(snapshot)
        self._replacements = Replacements(snapshot, policy)

    def without(self, names: Collection[str], *, stay_dead: bool = False) -> Removal:
        """With `stay_dead`, the Node objects remain, unreachable, and only their pods go."""
        snapshot, names = self._snapshot, frozenset(names)
        there = [pod for pod in snapshot.pods if pod.node in names]
        gone = [pod for pod in there if self._is_missed(pod)]
        made, lost = self._made_again(gone)
        ended = [pod for key in lost if (pod := self._placement.pod(key)) and pod.node not in names]
        left = without_pods(snapshot, there + ended)
        nodes = [_dead(node) if node.name in names else node for node in snapshot.nodes]
        what_if = replace(
            snapshot.what_if or WhatIf(),
            removed_nodes=tuple(sorted(names)),
            made_again=len(made),
            lost_pods=tuple(lost.values()),
        )
        edited = dataclasses.replace(
            left,
            nodes=tuple(node for node in nodes if stay_dead or node.name not in names),
            node_leases=tuple(each for each in snapshot.node_leases if each.name not in names),
            pods=tuple(sorted([*left.pods, *made.values()], key=lambda p: (p.namespace, p.name))),
            pdbs=self._pdbs_without(gone + ended),
            attachments=tuple(each for each in snapshot.attachments if each.node not in names),
            resource_slices=tuple(s for s in snapshot.resource_slices if s.node not in names),
            what_if=what_if,
        )
        victims = {made[pod.key].key: pod for pod in gone if pod.key in made}
        return Removal(edited, victims, gone + ended, what_if.lost_pods)

    def _is_missed(self, pod: Pod) -> bool:
        """A terminating pod has mostly been replaced already."""
        is_replaced = pod.terminating and is_replaced_at_once(self._snapshot, pod)
        return not (pod.finished or pod.own or pod.detached or is_replaced or belongs_to_node(pod))

    def _made_again(self, gone: Sequence[Pod]) -> tuple[dict[str, Pod], dict[str, LostPod]]:
        """By the old pod's key, its replacement, or why there is none."""
        made, lost = {}, {each.pod: each for each in self._of_failed_jobs(gone)}
        for pod in (each for each in gone if each.key not in lost):
            found = self._replacements.of(pod)
            if isinstance(found, Blocker):
                lost[pod.key] = _lost(pod, found)
            else:  # as old as its victim, so that no goal waits for it to have waited
                made[pod.key] = replace(
                    found.pod, phase="Pending", ready=False, created=pod.created
                )
        return made, lost

    def _of_failed_jobs(self, gone: Sequence[Pod]) -> Iterator[LostPod]:
        """A Job that runs out of retries ends, and so do its pods on other nodes."""
        by_job: defaultdict[tuple[str, Owner], list[Pod]] = defaultdict(list)
        for pod in gone:
            if pod.owner and is_job_pod(pod) and self._snapshot.workload(pod.namespace, pod.owner):
                by_job[pod.namespace, pod.owner].append(pod)
        for (namespace, owner), pods in by_job.items():
            if why := job_failure(self._placement, pods[0], at_least=len(pods)):
                failure = blocker(Code.JOB_WOULD_FAIL, "", why.replace("an eviction", "the loss"))
                members = self._placement.owned_by(namespace, owner)
                yield from (_lost(pod, failure) for pod in members)

    def _pdbs_without(self, gone: Sequence[Pod]) -> dict[str, tuple[Pdb, ...]]:
        index, fewer = self._placement.shared(PdbIndex), defaultdict[str, int](int)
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


def _dead(node: Node) -> Node:
    return replace(node, ready=False, taints=(*node.taints, UNREACHABLE))


def _lost(pod: Pod, why: Blocker) -> LostPod:
    return LostPod(pod.key, pod.node, why.code, why.message)
