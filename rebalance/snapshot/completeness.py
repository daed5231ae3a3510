"""Whether a dump shows the whole cluster. Pods that it leaves out make their nodes look empty."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from rebalance.model.pods import Owner
from rebalance.model.snapshot import Snapshot
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kinds import KINDS

_REQUIRED = [kind for kind in KINDS if not kind.optional]
_ALWAYS_SERVED = {"Lease", "NetworkPolicy", "CSIDriver"}  # though a dump without them is accepted
# fmt: off
SHORT_NAMES = {
    "Node": "no", "Pod": "po", "Namespace": "ns", "Deployment": "deploy", "ReplicaSet": "rs",
    "StatefulSet": "sts", "DaemonSet": "ds", "ReplicationController": "rc", "Service": "svc",
    "PodDisruptionBudget": "pdb", "ResourceQuota": "quota", "LimitRange": "limits",
    "PriorityClass": "pc", "PersistentVolumeClaim": "pvc", "PersistentVolume": "pv",
    "StorageClass": "sc",
}
# fmt: on
_CONTROLLERS = {kind.kind for kind in KINDS if kind.into == "workloads"}
_STORAGE = {
    *("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode", "VolumeAttachment")
}
BUILT_IN_NAMESPACES = {"default", "kube-node-lease", "kube-public", "kube-system"}
# kubectl lists one kind after another, so a few pods come and go in between.
_CHURN_SHARE, _CHURN_PODS = 0.1, 2

FULL_DUMP = "kubectl get -A -o json " + ",".join(
    SHORT_NAMES.get(kind.kind, kind.plural)
    for kind in KINDS
    if not kind.optional or kind.kind in _ALWAYS_SERVED
)
FULL_DUMP_ADVICE = f"for a full dump, run `rebalance snapshot` or `{FULL_DUMP}`"


def assessed(snapshot: Snapshot, builder: SnapshotBuilder, gap: str) -> Snapshot:
    """The snapshot, marked with what its dump lacks. `gap` is what the files showed of that."""
    dump = _Dump(snapshot, builder)
    partial = gap or next(dump.evidence(), "")
    assumptions, doubt = list(dump.without_kinds()), ""
    if dump.only and not partial:
        assumptions.append(f"no pod runs outside {dump.only}, as the dump shows none")
        doubt = "" if dump.spans_namespaces else assumptions[-1]
    if partial or assumptions:
        assumptions.append(FULL_DUMP_ADVICE)
    return replace(
        snapshot,
        from_dump=True,
        missing_kinds=dump.missing,
        partial=partial,
        doubt=doubt,
        assumptions=tuple(assumptions),
    )


class _Dump:
    def __init__(self, snapshot: Snapshot, builder: SnapshotBuilder) -> None:
        self._snapshot, self._shared = snapshot, builder.shared
        self._pods: Counter[tuple[str, Owner | None]] = Counter(
            map(attrgetter("namespace", "owner"), snapshot.pods)
        )
        self._namespaces = {namespace for namespace, _ in self._pods}
        self._owner_kinds = {owner.kind for _, owner in self._pods if owner}
        self.missing = tuple(kind.kind for kind in _REQUIRED if kind not in builder.listed)
        self.only = min(self._namespaces) if len(self._namespaces) == 1 else ""
        # Any object of a second namespace shows that kubectl was given -A.
        self.spans_namespaces = not self.only or len(builder.inhabited()) > 1

    def without_kinds(self) -> Iterator[str]:
        """What is assumed of the missing kinds, but for those that nothing would refer to."""
        owners = [kind for kind in self.missing if kind in self._owner_kinds]
        if owners:
            yield f"a replacement is like its victim, as the dump has no {', '.join(owners)}"
        if "Namespace" in self.missing:
            yield "no namespace opts out, as the dump has no Namespace"
        said = {"Node", "Pod", "Namespace", *owners, *self._unused_kinds()}
        if others := [kind for kind in self.missing if kind not in said]:
            yield f"no {', '.join(others)} applies, as the dump has none"

    def _unused_kinds(self) -> set[str]:
        workloads = self._snapshot.workloads.values()
        specs = {*map(attrgetter("spec"), self._snapshot.pods)}
        specs |= {each.template.spec for each in workloads if each.template}
        unused = _CONTROLLERS - {each.owner.kind for each in workloads if each.owner}
        if not any(spec.claims or spec.ephemeral_volumes or spec.inline_disks for spec in specs):
            unused |= _STORAGE
        if not any(spec.runtime_class for spec in specs):
            unused.add("RuntimeClass")
        return unused

    def evidence(self) -> Iterator[str]:
        """The signs that pods or nodes are missing."""
        snapshot = self._snapshot
        if not snapshot.nodes:
            yield "the dump has no nodes"
        if not snapshot.pods:
            yield "the dump has no pods"
        absent = {*map(attrgetter("node"), snapshot.pods)} - {n.name for n in snapshot.nodes} - {""}
        if absent:
            for pod in snapshot.pods:
                if pod.node in absent and pod.active:
                    yield f"{pod.key} runs on {pod.node}, which the dump lacks"
        yield from self._counted_pods()
        if self.only:
            yield from self._other_namespaces()
        system = "kube-system" in self._namespaces or self._owner_kinds & {"DaemonSet", "Node"}
        if self._shared.real_kubelets and not system:
            yield "the dump has no pod of kube-system or of a DaemonSet, which real nodes run"

    def _counted_pods(self) -> Iterator[str]:
        snapshot, absent = self._snapshot, 0
        lacking = "has pods, but the dump has none in its namespace"
        present = Counter[tuple[str, str, str]]()
        for (namespace, owner), count in self._pods.items():
            if owner:
                present[owner.kind, namespace, owner.name] += count
        for key, workload in snapshot.workloads.items():
            reported = self._shared.reported_pods.get(key)
            wants_pods = workload.kind not in ("Job", "DaemonSet") and not workload.failure
            has_pods = wants_pods and workload.replicas if reported is None else reported
            if has_pods and workload.namespace not in self._namespaces:
                yield f"{workload.kind} {workload.key} {lacking}"
            if reported and workload.kind != "Deployment":
                absent += max(0, reported - present[key])
        for namespace in sorted(snapshot.pdbs.keys() - self._namespaces):
            for pdb in snapshot.pdbs[namespace]:
                if pdb.current_healthy:
                    yield f"PodDisruptionBudget {pdb.key} {lacking}"
        if absent > max(_CHURN_PODS, _CHURN_SHARE * len(snapshot.pods)):
            yield f"the dump lacks {absent} pods that its controllers count"

    def _other_namespaces(self) -> Iterator[str]:
        only, listed = self.only, self._snapshot.namespaces
        if self._shared.real_kubelets:
            yield f"all the dump's pods are in {only}, and real nodes run others too"
        if self.spans_namespaces:
            return
        if not listed:
            yield f"the dump has objects only from {only}, and does not list the namespaces"
        # Every cluster has a Service in `default`, which -A would have shown.
        maybe_empty = BUILT_IN_NAMESPACES - (set() if "Service" in self.missing else {"default"})
        for other in sorted(listed.keys() - maybe_empty - {only}):
            yield f"the dump has the namespace {other}, but objects only from {only}"
