"""What a snapshot tells of the platform that runs the cluster, and of its autoscaler."""

from rebalance.model.conventions.well_known import AUTOSCALER_TAINTS, INSTANCE_TYPE
from rebalance.model.nodes import Node
from rebalance.model.snapshot import Snapshot

EKS, GKE, AKS, OPENSHIFT = "EKS", "GKE", "AKS", "OpenShift"
GKE_SCHEDULER = "gke.io/optimize-utilization-scheduler"
# OpenShift first, since it also runs on those clouds.
PLATFORM_LABELS = {
    "node.openshift.io/os_id": OPENSHIFT,
    "cloud.google.com/gke-nodepool": GKE,
    "kubernetes.azure.com/cluster": AKS,
    "kubernetes.azure.com/agentpool": AKS,
    "eks.amazonaws.com/nodegroup": EKS,
    "eks.amazonaws.com/compute-type": EKS,
    "alpha.eksctl.io/cluster-name": EKS,
    "karpenter.k8s.aws/instance-family": EKS,
}
KARPENTER, CLUSTER_AUTOSCALER = "Karpenter", "cluster-autoscaler"
KARPENTER_POOL = "karpenter.sh/nodepool"
POOL_LABELS = (
    KARPENTER_POOL,
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "eks.amazonaws.com/nodegroup",
    INSTANCE_TYPE,
)
KEPT_BY = {
    KARPENTER: "karpenter.sh/do-not-disrupt",
    CLUSTER_AUTOSCALER: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
}
# As its manifests, its chart and OpenShift call it.
AUTOSCALER_NAMES = frozenset(
    {CLUSTER_AUTOSCALER, f"{CLUSTER_AUTOSCALER}-default"}
    | {f"{cloud}-{CLUSTER_AUTOSCALER}" for cloud in ("aws", "azure", "gce", "clusterapi")}
)


def platform_of(snapshot: Snapshot) -> str:
    """The platform, as its objects, its nodes' labels or its pods show. Empty if none tells."""
    for published in snapshot.published_schedulers:
        return published.platform
    keys = {key for node in snapshot.nodes for key in node.labels}
    for key, platform in PLATFORM_LABELS.items():
        if key in keys:
            return platform
    schedulers = {pod.spec.scheduler_name for pod in snapshot.pod_index.examples}
    return GKE if GKE_SCHEDULER in schedulers else ""


def autoscalers(snapshot: Snapshot) -> dict[str, str]:
    """By node, the autoscaler that would remove it once it is empty.

    A managed cluster-autoscaler runs out of sight, and shows only when it marks a node.
    """
    general = CLUSTER_AUTOSCALER if _has_cluster_autoscaler(snapshot) else ""

    def of(node: Node) -> str:
        name = KARPENTER if KARPENTER_POOL in node.labels else general
        return "" if name and node.annotations.get(KEPT_BY[name]) == "true" else name

    return {node.name: name for node in snapshot.nodes if (name := of(node))}


def _has_cluster_autoscaler(snapshot: Snapshot) -> bool:
    marked = (taint.key in AUTOSCALER_TAINTS for node in snapshot.nodes for taint in node.taints)
    running = (each for each in snapshot.workloads.values() if each.replicas)
    names = (
        name
        for each in running
        for name in (each.name, each.labels.get("app"), each.labels.get("app.kubernetes.io/name"))
    )
    return any(marked) or not AUTOSCALER_NAMES.isdisjoint(names)
