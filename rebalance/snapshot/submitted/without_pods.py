"""The kinds that are known to make no pods. Any other may, since an operator can do anything."""

from typing import Any

# fmt: off
# The groups without a dot have the workloads too, so their kinds are named one by one.
_BUILT_IN = {
    "Binding", "ConfigMap", "ControllerRevision", "Endpoints", "Event", "HorizontalPodAutoscaler",
    "Ingress", "LimitRange", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim",
    "PodDisruptionBudget", "ResourceQuota", "Secret", "Service", "ServiceAccount",
}
# Each stands for its subdomains too.
_GROUPS = (
    "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io",
    "authorization.k8s.io", "autoscaling.k8s.io", "certificates.k8s.io", "coordination.k8s.io",
    "discovery.k8s.io", "apiserver.k8s.io", "networking.k8s.io", "node.k8s.io", "resource.k8s.io",
    "scheduling.k8s.io", "storage.k8s.io",
    "kueue.x-k8s.io", "scheduling.x-k8s.io", "networking.x-k8s.io",
    "secrets-store.csi.x-k8s.io", "scheduling.volcano.sh", "topology.volcano.sh",
    "scheduling.run.ai", "resource.nvidia.com", "cert-manager.io", "external-secrets.io",
    "networking.istio.io", "security.istio.io", "telemetry.istio.io", "linkerd.io", "cilium.io",
    "projectcalico.org", "traefik.io", "projectcontour.io", "konghq.com", "k8s.cni.cncf.io",
    "kyverno.io", "gatekeeper.sh", "karpenter.sh", "karpenter.k8s.aws", "elbv2.k8s.aws",
    "networking.gke.io", "monitoring.googleapis.com", "security.openshift.io",
    "image.openshift.io",
)
_KINDS = {
    ("ScaledObject", "keda.sh"), ("Probe", "monitoring.coreos.com"), ("Task", "tekton.dev"),
    ("Pipeline", "tekton.dev"), ("Topology", "kai.scheduler"), ("PodDefault", "kubeflow.org"),
    ("ServingRuntime", "serving.kserve.io"), ("ClusterServingRuntime", "serving.kserve.io"),
}
# By convention, a kind whose name ends so only configures something, unless it names an image.
_ENDINGS = (
    "Authentication", "Binding", "Certificate", "Class", "Config", "Dashboard", "Monitor",
    "Parameters", "Policy", "Role", "Route", "Rule", "Secret",
)
# fmt: on


def makes_no_pods(kind: str, group: str, document: dict[str, Any]) -> bool:
    if "." not in group and kind in _BUILT_IN:
        return True
    if (kind, group) in _KINDS or any(f".{group}".endswith(f".{each}") for each in _GROUPS):
        return True
    return kind.endswith("Template") or (kind.endswith(_ENDINGS) and not names_image(document))


def names_image(value: Any) -> bool:
    """Whether a real image is named anywhere inside, and not an admission policy's pattern."""
    if isinstance(value, dict):
        is_real = isinstance(image := value.get("image"), str) and "*" not in image
        return is_real or names_image(list(value.values()))
    return isinstance(value, list) and any(map(names_image, value))
