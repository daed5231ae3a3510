"""All that redaction leaves as it is. Anyone may add a key under any domain, so each is listed."""

import re

from rebalance.controllers import replacement
from rebalance.model import base, kueue
from rebalance.model.admission import BUILT_IN_PRIORITIES
from rebalance.model.conventions import gangs, job_kinds, node_problems, platforms, well_known
from rebalance.model.gpus import resources, shares, sharing, strength
from rebalance.model.gpus.shares import SHARE_RESOURCES
from rebalance.model.nodes import FENCE_KEY
from rebalance.model.pods import DEFAULT_SCHEDULER, SURGE_LABEL, TEMPLATE_HASH
from rebalance.model.suspensions import SUSPENSION_RECORD
from rebalance.model.volumes import NO_PROVISIONER
from rebalance.protection import disruption, markers
from rebalance.scheduler.candidates import OPENSHIFT_PROFILES
from rebalance.scheduler.plugins.node_volume_limits import MIGRATED_PLUGINS
from rebalance.scheduler.profiles import BUILT_IN_PLUGINS
from rebalance.snapshot import annotations

_ROLES = (*well_known.COORDINATORS, well_known.VIRTUAL_NODE_LABEL)

NAMES = frozenset(
    {
        *("", "0.0.0.0", "kube-system", DEFAULT_SCHEDULER, *BUILT_IN_PRIORITIES),
        *(kueue.OUR_CONTROLLER, kueue.MULTIKUEUE_CONTROLLER, kueue.PROVISIONING_CONTROLLER),
        *well_known.MESH_VOLUMES,
        *(gangs.COMPUTE_DOMAIN_CLASS, job_kinds.ON_STOP, gangs.RAY_WORKER[1]),
        *platforms.AUTOSCALER_NAMES,
        *(*resources.DRA_DRIVERS, "mig.nvidia.com"),  # also the names of their device classes
        *(platforms.GKE_SCHEDULER, "upstream", "cluster", *OPENSHIFT_PROFILES),
        *well_known.SPOT_LABELS.values(),
        *(value for _, value in _ROLES),
        *MIGRATED_PLUGINS,
        *SHARE_RESOURCES,
        NO_PROVISIONER,
        *MIGRATED_PLUGINS.values(),
    }
)

KEYS = frozenset(
    {
        *(*well_known.COMPONENT_LABELS, "app.kubernetes.io/instance"),
        *(TEMPLATE_HASH, SURGE_LABEL),
        *("metadata.name", "CriticalAddonsOnly", "nvidia.com/gpu", "nvidia.com/gpu.present"),
        *("node.kubernetes.io/unschedulable", "node.kubernetes.io/unreachable"),
        *(*well_known.CONTROL_PLANE_LABELS, FENCE_KEY),
        *(base.HOSTNAME, base.ZONE, base.REGION, base.BETA_ZONE, base.BETA_REGION),
        *(base.NAMESPACE_NAME, well_known.INSTANCE_TYPE, well_known.VIRTUAL_NODE_TAINT),
        *(f"{beta}{key}" for key in (well_known.OS, well_known.ARCH) for beta in ("", "beta.")),
        well_known.WINDOWS_BUILD,
        *well_known.SPOT_LABELS,
        platforms.KARPENTER_POOL,
        *platforms.PLATFORM_LABELS,
        *well_known.STARTUP_TAINTS,
        *well_known.LEAVING_TAINTS,
        *(key for key, _ in _ROLES),
        *("batch.kubernetes.io/job-name", "ray.io/group"),
        *("volcano.sh/job-name", "volcano.sh/task-spec"),
        *annotations.KEYS,
        *gangs.NAME_KEYS,
        *gangs.COUNT_KEYS,
        *resources.MODEL_LABELS,
        *shares.SHARE_RESOURCES,  # a node's taint may be named after its resource
        *sharing.KEYS,
        *strength.KEYS,
        *kueue.KEYS,
        *(job_kinds.CHECKPOINT, SUSPENSION_RECORD),
        *markers.KEYS,
        *disruption.COST_KEYS,
        *replacement.IDENTITY_LABELS,
    }
)

# NVIDIA has these labels for whole GPUs, and again for each MIG profile.
NVIDIA_KEYS = re.compile(
    r"nvidia\.com/(?:gpu|mig-[0-9]+g\.[0-9]+gb)\.(?:product|memory|replicas|sharing-strategy)"
)
_GPU_KEYS = sharing.KEYS | strength.KEYS | {*resources.MODEL_LABELS}
_GPU_WORDS = {
    *sharing.STRATEGIES,
    *strength.CLOUD_GPUS,
    *strength.GKE_DRIVERS,
    *strength.NO_INSTANCE_TYPES,
}
_GPU_FIGURE = re.compile(
    r"[0-9]{1,7}(?:G|(?:\.[0-9]{1,4}){1,3})?|[sdtqc]px_nps[0-9]|[0-9]g\.[0-9]{1,4}gb"
)


def describes_gpu(key: str, value: str) -> bool:
    """Whether a label's value is a word or a figure by which GPUs are compared."""
    is_read = key in _GPU_KEYS or NVIDIA_KEYS.fullmatch(key)
    return bool(is_read and (value in _GPU_WORDS or _GPU_FIGURE.fullmatch(value)))


API_GROUPS = frozenset(
    {
        *("", "apps", "batch", "policy", "storage.k8s.io", "scheduling.k8s.io", "node.k8s.io"),
        "networking.k8s.io",
        *(kueue.GROUP, "jobset.x-k8s.io", "leaderworkerset.x-k8s.io", "ray.io", "kubeflow.org"),
        *(each.group for each in job_kinds.JOB_KINDS),
        *("argoproj.io", "apps.kruise.io", "batch.volcano.sh", "kubevirt.io"),
        *("nvidia.com", "amd.com", "gpu.intel.com", "habana.ai"),  # vendors of GPUs
    }
)

RESOURCES = re.compile(
    r"cpu|memory|pods|storage|ephemeral-storage|hugepages-[0-9]+[KMG]i|query"
    r"|(?:services|secrets|configmaps|persistentvolumeclaims)(?:\.(?:loadbalancers|nodeports))?"
    r"|nvidia\.com/(?:gpu|mig-[0-9]+g\.[0-9]+gb)(?:\.shared)?"
    r"|amd\.com/(?:gpu|[sdtqc]px_nps[0-9])|gpu\.intel\.com/(?:i915|xe)|habana\.ai/gaudi"
    rf"|{'|'.join(map(re.escape, sorted(shares.SHARE_RESOURCES)))}"
)

# Kinds, types, reasons and states. A custom resource or a readiness gate brings words of its own.
WORDS = frozenset(
    {
        *BUILT_IN_PLUGINS,
        *well_known.CLOSING_CONDITIONS,
        *node_problems.REJECTIONS,
        *(kueue.TOPOLOGY_FAILED, *kueue.QUEUED_REASONS),
        *"""
        * Pod Node Container Deployment ReplicaSet ReplicationController StatefulSet DaemonSet Job
        CronJob JobSet LeaderWorkerSet RayCluster RayJob PyTorchJob Rollout CloneSet
        PersistentVolumeClaim RollingUpdate Recreate OnDelete Pending Running Succeeded Failed
        Unknown True False Ready ContainersReady Initialized PodScheduled PodReadyToStartContainers
        PodResizePending DisruptionTarget ReplicaFailure Infeasible Deferred Unschedulable
        SchedulingGated ContainersNotReady ContainerCreating PodInitializing CrashLoopBackOff
        ImagePullBackOff ErrImagePull CreateContainerConfigError Completed Error OOMKilled Evicted
        CreateContainerError RunContainerError ErrImageNeverPull InvalidImageName
        Active Admitted QuotaReserved PodsReady Finished Preempted AdmissionCheck
        DeactivatedDueToAdmissionCheck TrainJob MPIJob Complete FailureTarget SuccessCriteriaMet
        """.split(),  # noqa: SIM905
    }
)
