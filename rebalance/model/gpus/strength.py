"""What node labels and DRA attributes tell of a GPU, and whether another could stand in for it."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from rebalance.model.base import Labels
from rebalance.model.conventions.well_known import INSTANCE_TYPE
from rebalance.model.devices import Device
from rebalance.model.gpus import resources as gpus
from rebalance.model.gpus.sharing import GKE_PARTITION, MIG, Sharing, label_prefix, sharing
from rebalance.model.nodes import Node
from rebalance.model.pods import PodSpec

Figure = tuple[int, ...]  # an amount, or the parts of a version
Figures = tuple[tuple[str, Figure], ...]
"""One quantity by its source, the best first. Sources round differently, so they are not mixed."""

# The compute capability of the clouds' names for GPUs, and the GiB of memory where the name tells.
CLOUD_GPUS: dict[str, tuple[Figure, int]] = {
    "nvidia-tesla-p4": ((6, 1), 8),
    "nvidia-tesla-p100": ((6, 0), 16),
    "nvidia-tesla-v100": ((7, 0), 16),
    "nvidia-tesla-t4": ((7, 5), 16),
    "nvidia-tesla-a100": ((8, 0), 40),
    "nvidia-a100-80gb": ((8, 0), 80),
    "nvidia-l4": ((8, 9), 24),
    "nvidia-h100-80gb": ((9, 0), 80),
    "nvidia-h100-mega-80gb": ((9, 0), 80),
    "nvidia-h200-141gb": ((9, 0), 141),
    "v100": ((7, 0), 0),
    "t4": ((7, 5), 0),
    "a100": ((8, 0), 0),
    "a10g": ((8, 6), 0),
    "l4": ((8, 9), 0),
    "l40s": ((8, 9), 0),
    "h100": ((9, 0), 0),
    "h200": ((9, 0), 0),
}
GKE_DRIVERS = {"default": 1, "latest": 2}

_VENDORS = (
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "eks.amazonaws.com/instance-gpu-manufacturer",
    "karpenter.azure.com/sku-gpu-manufacturer",
)
_FAMILIES = (
    *("nvidia.com/gpu.family", "amd.com/gpu.family", "beta.amd.com/gpu.family"),
    "gpu.intel.com/family",
)
_OTHER_NAMES = (
    *(GKE_PARTITION, "amd.com/gpu.device-id", "beta.amd.com/gpu.device-id"),
    *("gpu.nvidia.com/class", "accelerator"),
    *_FAMILIES,
    *_VENDORS,
)
# Under one such name there are several sizes of GPU, which only the instance type tells apart.
_BROAD_NAMES = frozenset(
    {gpus.AZURE_NAME, gpus.EKS_NAME, "accelerator", "type", *_FAMILIES, *_VENDORS}
)
_MEMORY = (
    *("gpu.nvidia.com/vram", "amd.com/gpu.vram", "beta.amd.com/gpu.vram"),
    *("karpenter.k8s.aws/instance-gpu-memory", "eks.amazonaws.com/instance-gpu-memory"),
)
_COMPUTE = ("nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor")
_DRIVERS = (
    *("nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver-version.full"),
    "nvidia.com/cuda.driver.major",
    *("cloud.google.com/cuda.driver-version.major", "amd.com/gpu.driver-version"),
)
_GKE_DRIVER = "cloud.google.com/gke-gpu-driver-version"
_INSTANCE_TYPES = (INSTANCE_TYPE, "beta.kubernetes.io/instance-type")
NO_INSTANCE_TYPES = frozenset({"k3s", "rke2"})  # these distributions give every node their name
KEYS = frozenset({*_INSTANCE_TYPES, *_OTHER_NAMES, *_MEMORY, *_COMPUTE, *_DRIVERS, _GKE_DRIVER})

DEVICE_NAMES = ("productName", "model", "type", "profile", "partitionProfile")
MIG_TYPE = "mig"
DEVICE_VERSIONS = ("cudaComputeCapability", "driverVersion")

_PARTITION_MEMORY = re.compile(r"g\.([0-9]{1,4})gb")
_NUMBER = re.compile(r"[0-9]{1,18}")
_SAME_MEMORY = 0.99  # GPUs that are sold as one size report slightly different amounts


class Gpu(NamedTuple):
    names: tuple[tuple[str, str], ...]  # by label or attribute
    instance_type: str
    sharing: Sharing
    memory: Figures
    compute: Figures
    driver: Figures

    def is_named_by(self, spec: PodSpec, instead_of: "Gpu") -> bool:
        """Whether the spec asks for this GPU by a name that is neither shared nor a family's."""
        names = {*self.names, (INSTANCE_TYPE, self.instance_type)}
        names -= {*instead_of.names, (INSTANCE_TYPE, instead_of.instance_type)}
        broad = (*_FAMILIES, *_VENDORS)
        return any(value in spec.named_values(key) for key, value in names if key not in broad)


class Strength(IntEnum):
    """How one GPU compares with another whose place it takes."""

    SAME = 0
    NO_WEAKER = 1
    UNKNOWN = 2
    WEAKER = 3


def gpu_of_node(node: Node, resource: str, model_labels: Sequence[str]) -> Gpu:
    labels = node.labels
    keys = (*model_labels, *gpus.MODEL_LABELS, *_OTHER_NAMES)
    cloud = [CLOUD_GPUS[labels[k]][0] for k in gpus.CLOUD_NAMES if labels.get(k) in CLOUD_GPUS]
    types = (labels[key] for key in _INSTANCE_TYPES if key in labels)
    compute = _figure(".".join(labels.get(key, "") for key in _COMPUTE))
    compute = (*compute, 0)[:2] if compute else ()
    majors = (_figure(labels.get(key, ""))[:1] for key in _DRIVERS)
    channel = GKE_DRIVERS.get(labels.get(_GKE_DRIVER, ""))
    return Gpu(
        names=tuple((key, labels[key]) for key in keys if key in labels),
        instance_type=next((each for each in types if each not in NO_INSTANCE_TYPES), ""),
        sharing=sharing(node, resource),
        memory=_labelled(labels, (f"{label_prefix(resource)}.memory", *_MEMORY))
        + _known([("GKE", _gke_memory(labels))]),
        compute=_known(("", each) for each in (compute, *cloud)),
        driver=_known([*(("", each) for each in majors), ("GKE", (channel,) if channel else ())]),
    )


def _gke_memory(labels: Labels) -> Figure:
    if GKE_PARTITION in labels:
        return tuple(map(int, _PARTITION_MEMORY.findall(labels[GKE_PARTITION])[:1]))
    _, gibibytes = CLOUD_GPUS.get(labels.get(gpus.GKE_NAME, ""), ((), 0))
    return (gibibytes,) if gibibytes else ()


def gpu_of_device(device: Device, node: Node, model_labels: Sequence[str]) -> Gpu:
    """A DRA device as a GPU. The node's labels add what its attributes leave out."""
    driver, of_node = device.id[0], gpu_of_node(node, "", model_labels)

    def attribute(name: str) -> str:
        return str(device.attributes.get(f"{driver}/{name}", ("", ""))[1])

    names = tuple((name, value) for name in DEVICE_NAMES if (value := attribute(name)))
    partition = MIG if attribute("type") == MIG_TYPE else ""
    memory = device.capacities.get(f"{driver}/memory")
    compute, version = (_figure(attribute(name)) for name in DEVICE_VERSIONS)
    return of_node._replace(
        names=names + of_node.names,
        sharing=Sharing(partition, "shared" if device.shared else ""),
        memory=_known([("DRA", (memory.value,) if memory else ())]) + of_node.memory,
        compute=_known([("", compute[:2])]) + of_node.compute,
        driver=_known([("", version[:1])]) + of_node.driver,
    )


def compare(old: Gpu, new: Gpu) -> tuple[Strength, str]:
    """The new GPU's strength against the old, with a reason that completes "a node ..."."""
    if old.sharing.mode != new.sharing.mode:
        return Strength.WEAKER, f"whose GPUs are {new.sharing.mode or 'whole, and not slices'}"
    if new.sharing.replicas > old.sharing.replicas:
        return Strength.WEAKER, "whose GPUs are shared by more pods"
    same = _is_same_model(old, new)
    memory, compute = _paired(old.memory, new.memory), _paired(old.compute, new.compute)
    if memory and memory[1][0] < memory[0][0] * _SAME_MEMORY:
        return Strength.WEAKER, "whose GPUs have less memory"
    if compute and compute[1] < compute[0]:
        return Strength.WEAKER, "whose GPUs have a lower compute capability"
    if (driver := _paired(old.driver, new.driver)) and driver[1] < driver[0]:
        return Strength.WEAKER, "whose GPU driver is older"
    if same and not (memory and memory[1][0] * _SAME_MEMORY > memory[0][0]):
        return Strength.SAME, ""
    if same or (memory and compute):
        return Strength.NO_WEAKER, "which has another GPU model"
    return Strength.UNKNOWN, "which has another GPU model, not known to be as strong"


def _is_same_model(old: Gpu, new: Gpu) -> bool:
    ours, theirs = dict(old.names), dict(new.names)
    shared = ours.keys() & theirs.keys()
    if any(_unshared(ours[key]) != _unshared(theirs[key]) for key in shared):
        return False
    if shared - _BROAD_NAMES:
        return True
    told_apart = (ours.keys() ^ theirs.keys()) and not old.instance_type
    return old.instance_type == new.instance_type and not told_apart


def _unshared(name: str) -> str:
    return name.removesuffix("-SHARED")


def _paired(old: Figures, new: Figures) -> tuple[Figure, Figure] | None:
    pairs = ((a, b) for source, a in old for other, b in new if source == other)
    return next(pairs, None)


def _labelled(labels: Labels, keys: Iterable[str]) -> Figures:
    return _known((key, _figure(labels.get(key, ""))[:1]) for key in keys)


def _known(figures: Iterable[tuple[str, Figure]]) -> Figures:
    return tuple(each for each in figures if each[1])


def _figure(text: str) -> Figure:
    """The numbers of a text that starts with one, such as 192G or 570.86.15."""
    return tuple(map(int, _NUMBER.findall(text))) if _NUMBER.match(text) else ()
