"""Labels, taints and volume names by which other projects say what a node or a pod is."""

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CONTROL_PLANE_LABELS = tuple(
    f"node-role.kubernetes.io/{role}"
    for role in ("control-plane", "master", "controlplane", "etcd")
)
# The pod labels that say what program a pod runs, the narrowest first.
COMPONENT_LABELS = ("longhorn.io/component", "app", "app.kubernetes.io/name", "k8s-app")

SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "cloud.google.com/gke-provisioning": "spot",
    "kubernetes.azure.com/scalesetpriority": "spot",
    "kubernetes.azure.com/priority": "spot",
    "node.kubernetes.io/lifecycle": "spot",
    "machine.openshift.io/interruptible-instance": "",
    "node-role.kubernetes.io/spot-worker": "true",
    "node-lifecycle": "spot",
    "lifecycle": "Ec2Spot",
    "spotinst.io/node-lifecycle": "spot",
    "scheduling.cast.ai/spot": "true",
    "oci.oraclecloud.com/oke-is-preemptible": "true",
}

VIRTUAL_NODE_LABEL = ("type", "virtual-kubelet")
VIRTUAL_NODE_TAINT = "virtual-kubelet.io/provider"

# A new node carries these until its kubelet, its network or its storage driver is up.
STARTUP_TAINTS = frozenset(
    {
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cluster.x-k8s.io/uninitialized",
        "karpenter.sh/unregistered",
        "node.cilium.io/agent-not-ready",
        "ebs.csi.aws.com/agent-not-ready",
        "efs.csi.aws.com/agent-not-ready",
    }
)
STARTUP_TAINT_DOMAINS = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)

# The emptyDirs that a service mesh injects, and fills again in each new pod.
MESH_VOLUMES = frozenset(
    {
        "workload-socket",
        "credential-socket",
        "workload-certs",
        "istio-envoy",
        "istio-data",
        "linkerd-proxy-init-xtables-lock",
        "linkerd-identity-end-entity",
        "consul-connect-inject-data",
    }
)

# Pods that keep the state of a whole job, which ends with them.
COORDINATORS = {
    ("ray.io/node-type", "head"): "the head of a Ray cluster",
    ("spark-role", "driver"): "the driver of a Spark application",
    ("dask.org/component", "scheduler"): "the scheduler of a Dask cluster",
}

# From 1.37, whoever manages a node says with these that its pods will have to leave.
CLOSING_CONDITIONS = frozenset(
    {
        "GracefulNodeShutdownInProgress",
        "DrainInProgress",
        "Drained",
        "MaintenancePlanned",
        "MaintenanceInProgress",
    }
)

AUTOSCALER_TAINTS = {"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"}
# An autoscaler or the cloud is removing a node that has one of these, or is likely to.
LEAVING_TAINTS = frozenset(
    {
        *AUTOSCALER_TAINTS,
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption",  # its name before Karpenter 1.0
        "node.cloudprovider.kubernetes.io/shutdown",
        "node.kubernetes.io/out-of-service",
        "cloud.google.com/impending-node-termination",
        "aws-node-termination-handler/spot-itn",
        "aws-node-termination-handler/asg-lifecycle-termination",
        "aws-node-termination-handler/scheduled-maintenance",
        "aws-node-termination-handler/rebalance-recommendation",
    }
)


def is_startup_taint(key: str) -> bool:
    return key in STARTUP_TAINTS or key.startswith(STARTUP_TAINT_DOMAINS)
