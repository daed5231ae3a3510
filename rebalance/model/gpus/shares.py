"""Resources that ask for a share of a GPU, on nodes that may also advertise it as a whole one.

KAI and Run:ai need none: a reservation pod requests each GPU that their fractions share.
"""

from rebalance.model.base import Resources

_ANY_AMOUNT = 1 << 62
# The most of each resource that one GPU serves.
_PER_GPU = {
    "volcano.sh/vgpu-number": 1,
    "volcano.sh/vgpu-memory": _ANY_AMOUNT,
    "volcano.sh/vgpu-cores": _ANY_AMOUNT,
    "volcano.sh/gpu-memory": _ANY_AMOUNT,
    "aliyun.com/gpu-count": 1,
    "aliyun.com/gpu-mem": _ANY_AMOUNT,
    "koordinator.sh/gpu": 100,
    "koordinator.sh/gpu-core": 100,
    "koordinator.sh/gpu-memory-ratio": 100,
    "koordinator.sh/gpu-memory": _ANY_AMOUNT,
    "koordinator.sh/gpu-shared": 1,
}
SHARE_RESOURCES = frozenset(_PER_GPU)


def gpus_touched(asked: Resources) -> int:
    """On how many GPUs a pod with these requests has a share."""
    shares = SHARE_RESOURCES.intersection(asked)
    return max((-(-asked[name] // _PER_GPU[name]) for name in shares), default=0)
