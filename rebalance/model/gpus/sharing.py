"""Whether the units of a GPU resource on a node are whole GPUs, or slices of shared ones."""

from typing import NamedTuple

from rebalance.model.gpus.resources import PRODUCT
from rebalance.model.nodes import Node

TIME_SLICED, MPS, MIG = "time-sliced", "MPS", "MIG"
NVIDIA_GPU = "nvidia.com/gpu"
STRATEGIES = {"time-slicing": TIME_SLICED, "time-sharing": TIME_SLICED, "mps": MPS}

_GKE_STRATEGY = "cloud.google.com/gke-gpu-sharing-strategy"
_GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
AMD_PARTITION = "amd.com/compute-memory-partition"
_COUNTS = (
    f"{NVIDIA_GPU}.count",
    "cloud.google.com/gke-accelerator-count",
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-count",
    "karpenter.azure.com/sku-gpu-count",
)
KEYS = frozenset({_GKE_STRATEGY, _GKE_CLIENTS, GKE_PARTITION, AMD_PARTITION, *_COUNTS})


class Sharing(NamedTuple):
    partition: str = ""  # MIG, or AMD's name for its mode
    strategy: str = ""  # TIME_SLICED or MPS, by which pods share a GPU or a partition
    replicas: int = 1  # how many do

    @property
    def mode(self) -> str:
        """How the GPU is divided, in words; empty for a whole GPU."""
        return " ".join(filter(None, (self.strategy, self.partition)))


def label_prefix(resource: str) -> str:
    """How the resource's labels start: a MIG profile that is a resource has its own."""
    return resource.removesuffix(".shared") if "/mig-" in resource else NVIDIA_GPU


def sharing(node: Node, resource: str) -> Sharing:
    labels = node.labels
    if resource.startswith("amd.com/"):
        mode = labels.get(AMD_PARTITION, "").lower()
        return Sharing(partition="" if mode.startswith("spx") else mode)
    if not resource.startswith("nvidia.com/"):
        return Sharing()
    prefix = label_prefix(resource)
    product = labels.get(f"{prefix}.product", "")
    is_mig = prefix != NVIDIA_GPU or "-MIG-" in labels.get(PRODUCT, "") or GKE_PARTITION in labels
    partition = MIG if is_mig else ""
    if node.allocatable.get(f"{resource}.shared"):  # the shared ones go by that name
        return Sharing(partition)
    named = labels.get(f"{prefix}.sharing-strategy") or labels.get(_GKE_STRATEGY, "")
    strategy = STRATEGIES.get(named.lower(), "")
    replicas = _number(labels.get(f"{prefix}.replicas") or labels.get(_GKE_CLIENTS))
    if not (replicas or is_mig):
        gpus = next(filter(None, (_number(labels.get(key)) for key in _COUNTS)), 0)
        replicas = node.allocatable.get(resource, 0) // gpus if gpus else 0
    # The strategy's label is the whole node's, and may be meant for another of its resources.
    stated = strategy and labels.get(f"{prefix}.replicas") != "1"
    if stated or replicas > 1 or product.endswith("-SHARED") or resource.endswith(".shared"):
        return Sharing(partition, strategy or TIME_SLICED, max(replicas, 1))
    return Sharing(partition)


def slice_kind(node: Node, resource: str) -> str:
    """How the GPUs are sliced, if asking for several does not get that many of what is named."""
    found = sharing(node, resource)
    names_a_partition = not resource.endswith("/gpu")
    return "" if names_a_partition and not found.strategy else found.mode


def _number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else 0
