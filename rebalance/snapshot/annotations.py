"""The annotations that some rule reads. All others are dropped, since they may have secrets."""

from functools import lru_cache

from rebalance.model.conventions.gangs import COUNT_KEYS, NAME_KEYS
from rebalance.model.gpus.sharing import HAMI_REGISTER

KEYS = frozenset(
    {
        "batch.kubernetes.io/job-completion-index",
        "batch.kubernetes.io/job-index-failure-count",
        "controller.kubernetes.io/pod-deletion-cost",
        "deployment.kubernetes.io/revision",
        "gpu-fraction",
        "gpu-memory",
        HAMI_REGISTER,
        "kubernetes.io/config.mirror",
        "kubernetes.io/config.source",
        "kubernetes.io/limit-ranger",
        "pv.kubernetes.io/bind-completed",
        "runai-gpu-group",
        "scheduler.alpha.kubernetes.io/node-selector",
        "scheduling.koordinator.sh/eviction-cost",
        "scheduling.koordinator.sh/soft-eviction",
        "storageclass.kubernetes.io/is-default-class",
        "volume.beta.kubernetes.io/storage-class",
        "volume.kubernetes.io/selected-node",
    }
)
_PREFIXES = (
    "cluster-autoscaler.kubernetes.io/",
    "descheduler.alpha.kubernetes.io/",
    "gang.scheduling.koordinator.sh/",
    "kai.scheduler/",
    "karpenter.sh/",
    "kueue.x-k8s.io/",
    "quota.scheduling.koordinator.sh/",
    "rebalance/",
    "volcano.sh/",
)


@lru_cache(4096)
def is_read(key: str) -> bool:
    return key in KEYS | NAME_KEYS | COUNT_KEYS or key.startswith(_PREFIXES)


def only_read(annotations: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if is_read(key)}
