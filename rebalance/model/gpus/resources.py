"""Which resources are GPUs, and which model a node's are."""

import re
from collections.abc import Collection, Sequence

from rebalance.model.nodes import Node

_KNOWN_GPUS = re.compile(
    r"nvidia\.com/(gpu|mig-.+?)(\.shared)?"
    r"|amd\.com/(gpu|[sdtqc]px_nps\d)"
    r"|gpu\.intel\.com/(i915|xe)"
    r"|gpu\.(nvidia|amd|intel)\.com/device"
    r"|habana\.ai/gaudi"
)
DRA_DRIVERS = frozenset({"gpu.nvidia.com", "gpu.amd.com", "gpu.intel.com"})

PRODUCT = "nvidia.com/gpu.product"
GKE_NAME, EKS_NAME = "cloud.google.com/gke-accelerator", "k8s.amazonaws.com/accelerator"
CLOUD_NAMES = (
    GKE_NAME,
    EKS_NAME,
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
)
AZURE_NAME = "karpenter.azure.com/sku-gpu-name"
MODEL_LABELS = (
    PRODUCT,
    "amd.com/gpu.product-name",
    "beta.amd.com/gpu.product-name",
    "gpu.intel.com/product",
    *CLOUD_NAMES,
    AZURE_NAME,
)


def is_gpu(resource: str, also: Collection[str] = ()) -> bool:
    return resource in also or _KNOWN_GPUS.fullmatch(resource) is not None


def may_be_gpu(resource: str) -> bool:
    """Whether it looks like a GPU that no total counts, such as volcano.sh/vgpu-number."""
    return resource.startswith("nvidia.com/") or "gpu" in resource.partition("/")[2]


def gpu_model(node: Node, labels_first: Sequence[str] = ()) -> str:
    """The model of the node's GPUs; empty if no label tells."""
    for key in (*labels_first, *MODEL_LABELS):
        if key in node.labels:
            return node.labels[key]
    return ""
