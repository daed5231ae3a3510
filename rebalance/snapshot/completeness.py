"""Whether a dump shows the whole cluster. Pods that it leaves out make their nodes look empty."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from rebalance.model.snapshot import Snapshot
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import KINDS
from rebalance.snapshot.wire.base import Shared

_REQUIRED = [kind for kind in KINDS if not kind.optional]
_BUILT_IN_NAMESPACES = {"default", "kube-node-lease", "kube-public", "kube-system"}
# kubectl lists one kind after another, so a few pods come and go in between.
_CHURN_SHARE, _CHURN_PODS = 0.1, 2

FULL_DUMP = f"kubectl get {','.join(kind.plural for kind in _REQUIRED)} -A -o json"


def assessed(snapshot: Snapshot, listed: Collection[Kind], shared: Shared, gap: str) -> Snapshot:
    """With what the dump lacks filled in. `gap` is what its files showed to be missing."""
    missing = tuple(kind.kind for kind in _REQUIRED if kind not in listed)
    partial = gap or next(_evidence(snapshot, shared), "")
    assumptions = []
    if missing:
        assumptions.append(_without(snapshot, missing))
    namespaces = {pod.namespace for pod in snapshot.pods}
    if len(namespaces) == 1 and not partial:
        assumptions.append(f"no pod runs outside {min(namespaces)}, as the dump shows none")
    if partial or assumptions:
        assumptions.append(f"for a full dump, run `rebalance snapshot` or `{FULL_DUMP}`")
    return replace(snapshot, missing_kinds=missing, partial=partial, assumptions=tuple(assumptions))


def _without(snapshot: Snapshot, missing: tuple[str, ...]) -> str:
    owners = sorted({pod.owner.kind for pod in snapshot.pods if pod.owner}.intersection(missing))
    others = [kind for kind in missing if kind not in owners]
    parts = []
    if owners:
        parts.append(f"no {', '.join(owners)}, so a replacement is taken to be like its victim")
    if others:
        parts.append(f"no {', '.join(others)}, so the cluster is taken to have none")
    return f"the dump has {'; and '.join(parts)}"


def _evidence(snapshot: Snapshot, shared: Shared) -> Iterator[str]:
    if not snapshot.nodes:
        yield "the dump has no nodes"
    if not snapshot.pods:
        yield "the dump has no pods"
    nodes = {node.name for node in snapshot.nodes} | {""}
    for pod in snapshot.pods:
        if pod.node not in nodes and not (pod.finished or pod.terminating):
            yield f"{pod.key} runs on {pod.node}, which the dump lacks"
    namespaces = {pod.namespace for pod in snapshot.pods}
    yield from _pods_of_controllers(snapshot, shared, namespaces)
    if len(namespaces) == 1:
        yield from _other_namespaces(snapshot, shared, min(namespaces))
    if shared.real_kubelets and "kube-system" not in namespaces:
        kinds = {pod.owner.kind for pod in snapshot.pods if pod.owner}
        if kinds.isdisjoint({"DaemonSet", "Node"}):
            yield "the dump has no pod of kube-system or of a DaemonSet, which real nodes run"


def _pods_of_controllers(snapshot: Snapshot, shared: Shared, namespaces: set[str]) -> Iterator[str]:
    present = Counter(
        (pod.owner.kind, pod.namespace, pod.owner.name) for pod in snapshot.pods if pod.owner
    )
    absent = 0
    for key, workload in snapshot.workloads.items():
        reported = shared.reported_pods.get(key)
        wants_pods = workload.kind not in ("Job", "DaemonSet") and not workload.failure
        expected = workload.replicas * wants_pods if reported is None else reported
        if expected and workload.namespace not in namespaces:
            yield f"{workload.kind} {workload.key} has pods, but the dump has none in its namespace"
        if reported and workload.kind != "Deployment":
            absent += max(0, reported - present[key])
    if absent > max(_CHURN_PODS, _CHURN_SHARE * len(snapshot.pods)):
        yield f"the dump lacks {absent} pods that its controllers count"


def _other_namespaces(snapshot: Snapshot, shared: Shared, only: str) -> Iterator[str]:
    if shared.real_kubelets:
        yield f"all the dump's pods are in {only}, and real nodes run others too"
    others = sorted(snapshot.namespaces.keys() - _BUILT_IN_NAMESPACES - {only})
    # Every cluster has a Service in `default`, so a dump with Services shows if -A was used.
    elsewhere = shared.service_namespaces | {each.namespace for each in snapshot.workloads.values()}
    if others and elsewhere <= {only}:
        yield f"the dump has the namespace {others[0]}, but objects only from {only}"
