"""Whether the units of a GPU resource on a node are whole GPUs, or slices of shared ones."""

import re
from typing import NamedTuple

from rebalance.model.gpus.resources import PRODUCT
from rebalance.model.nodes import Node

TIME_SLICED, MPS, MIG, FRACTIONAL = "time-sliced", "MPS", "MIG", "fractional"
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
HAMI_REGISTER = "hami.io/node-nvidia-register"  # an annotation that lists the node's GPUs


class Sharing(NamedTuple):
    partition: str = ""  # MIG, or AMD's name for its mode
    strategy: str = ""  # TIME_SLICED, MPS or FRACTIONAL, by which pods share a GPU or partition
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
    if resource == NVIDIA_GPU and (registered := registered_gpus(node)):
        advertised = max(node.capacity.get(resource, 0), node.allocatable.get(resource, 0))
        if advertised // registered > 1:
            return Sharing(partition, FRACTIONAL, advertised // registered)
    named = labels.get(f"{prefix}.sharing-strategy") or labels.get(_GKE_STRATEGY, "")
    strategy = STRATEGIES.get(named.lower(), "")
    replicas = _number(labels.get(f"{prefix}.replicas") or labels.get(_GKE_CLIENTS))
    if not (replicas or is_mig):
        gpus = labelled_gpus(node)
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


def labelled_gpus(node: Node) -> int:
    """The node's physical GPUs by its labels, or 0 if none tells."""
    # Under MIG's single strategy, NVIDIA's own label counts the partitions.
    keys = _COUNTS[1:] if "-MIG-" in node.labels.get(PRODUCT, "") else _COUNTS
    return next(filter(None, (_number(node.labels.get(key)) for key in keys)), 0)


def registered_gpus(node: Node) -> int:
    """The physical GPUs that HAMi lists: as JSON objects, or as records between colons.

    Only the punctuation is read, since redaction leaves nothing else.
    """
    text = node.annotations.get(HAMI_REGISTER, "")
    if not text.startswith("["):
        return sum("," in record for record in text.split(":"))
    gpus = depth = 0
    for brace in re.findall("[{}]", text):
        depth += 1 if brace == "{" else -1
        gpus += depth == 0
    return gpus


def _number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else 0
