"""The table of kinds. Listing, watching, reading, saving and redacting all follow it."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

from rebalance.snapshot.job_owners import JOB_OWNER_KINDS, by_kind_and_key
from rebalance.snapshot.kind import Kind, by, by_key, by_name, by_namespace
from rebalance.snapshot.kueue import KUEUE_KINDS, POD_GROUP_KINDS, WORKLOAD
from rebalance.snapshot.submitted.training_runtimes import RUNTIME_KINDS
from rebalance.snapshot.wire import (
    admission,
    devices,
    leases,
    nodes,
    platforms,
    pods,
    usage,
    volumes,
    workloads,
)
from rebalance.snapshot.wire.base import Object, Shared, api_group
from rebalance.snapshot.wire.network_policies import WireNetworkPolicy, network_policy

_STORAGE = "storage.k8s.io"
_amounts_by_key = by(attrgetter("key"), attrgetter("amounts"))
_cluster_wide = partial(Kind, namespaced=False)
_measured = partial(Kind, optional=True, versions=("v1", "v1beta1"))
_optional = partial(Kind, namespaced=False, optional=True)


def _controller(
    kind: str,
    group: str,
    wire: type[Object] = workloads.WireController,
    convert: Callable[[Any, Shared], Any] | None = None,
) -> Kind:
    convert = convert or partial(workloads.workload, kind)
    return Kind(kind, group, f"{kind.lower()}s", wire, convert, "workloads", by_kind_and_key)


# fmt: off
NODE = _cluster_wide(
    "Node", "", "nodes", nodes.WireNode, nodes.node, "nodes", nodes.with_drivers)
POD = Kind(
    "Pod", "", "pods", pods.WirePod, pods.pod, "pods", tuple)
JOB = _controller("Job", "batch", workloads.Job, workloads.job)
# Every node renews its own six times a minute, which is too often to watch.
NAMESPACE = _cluster_wide(
    "Namespace", "", "namespaces", Object, admission.namespace, "namespaces", by_name
)
NODE_LEASE = Kind(
    "Lease", "coordination.k8s.io", "leases", leases.WireLease, leases.node_lease,
    "node_leases", tuple, optional=True, namespace=leases.NAMESPACE, watched=False)

_DRA = "resource.k8s.io"
_of_dra = partial(_optional, versions=("v1", "v1beta2"))
DEVICE_KINDS = (
    _of_dra(
        "ResourceSlice", _DRA, "resourceslices",
        devices.WireSlice, devices.resource_slice, "resource_slices", tuple),
    _of_dra(
        "DeviceClass", _DRA, "deviceclasses",
        devices.WireClass, devices.device_class, "device_classes", by_name),
    _of_dra(
        "ResourceClaim", _DRA, "resourceclaims", devices.WireResourceClaim,
        devices.claim, "resource_claims", by_key, namespaced=True),
    _of_dra(
        "ResourceClaimTemplate", _DRA, "resourceclaimtemplates", devices.WireClaimTemplate,
        devices.claim_template, "claim_templates", by_key, namespaced=True),
    _optional(
        "DeviceTaintRule", _DRA, "devicetaintrules", devices.WireTaintRule, devices.taint_rule,
        "device_taint_rules", tuple, versions=("v1", "v1beta2", "v1alpha3")),
)

KINDS: tuple[Kind, ...] = (
    NODE,
    POD,
    NODE_LEASE,
    NAMESPACE,
    _controller("Deployment", "apps", workloads.Deployment, workloads.deployment),
    _controller("ReplicaSet", "apps"),
    _controller("StatefulSet", "apps", workloads.StatefulSet, workloads.stateful_set),
    _controller("DaemonSet", "apps"),
    _controller("ReplicationController", "", workloads.ReplicationController),
    JOB,
    *JOB_OWNER_KINDS,
    Kind(
        "PodDisruptionBudget", "policy", "poddisruptionbudgets",
        workloads.WirePdb, workloads.pdb, "pdbs", by_namespace()),
    Kind(
        "Service", "", "services", workloads.WireService, workloads.service,
        "services", by_namespace(lambda service: [service.selector])),
    Kind(
        "ResourceQuota", "", "resourcequotas",
        admission.WireQuota, admission.quota, "quotas", by_namespace()),
    Kind(
        "LimitRange", "", "limitranges", admission.WireLimitRange, admission.limit_range,
        "limits", by_namespace(attrgetter("limits"))),
    _cluster_wide(
        "PriorityClass", "scheduling.k8s.io", "priorityclasses",
        admission.WirePriorityClass, admission.priority_class, "priority_classes", by_name),
    _cluster_wide(
        "RuntimeClass", "node.k8s.io", "runtimeclasses",
        admission.WireRuntimeClass, admission.runtime_class, "runtime_classes", by_name),
    Kind(
        "PersistentVolumeClaim", "", "persistentvolumeclaims",
        volumes.WireClaim, volumes.claim, "claims", by_key),
    _cluster_wide(
        "PersistentVolume", "", "persistentvolumes",
        volumes.WireVolume, volumes.volume, "volumes", by_name),
    _cluster_wide(
        "StorageClass", _STORAGE, "storageclasses",
        volumes.WireStorageClass, volumes.storage_class, "storage_classes", by_name),
    _cluster_wide(
        "CSINode", _STORAGE, "csinodes",
        nodes.CsiNode, nodes.node_drivers, "nodes", nodes.with_drivers),
    _cluster_wide(
        "VolumeAttachment", _STORAGE, "volumeattachments",
        volumes.WireAttachment, volumes.attachment, "attachments", tuple),
    Kind(
        "NetworkPolicy", "networking.k8s.io", "networkpolicies", WireNetworkPolicy,
        network_policy, "network_policies", tuple, optional=True),
    _optional(
        "CSIDriver", _STORAGE, "csidrivers",
        volumes.WireDriver, volumes.csi_driver, "csi_drivers", by_name),
    _optional(
        "SchedulerConfiguration", "aks.azure.com", "schedulerconfigurations",
        platforms.WireScheduler, platforms.of_aks, "published_schedulers", tuple,
        versions=("v1alpha1",)),
    _optional(
        "Scheduler", "config.openshift.io", "schedulers",
        platforms.WireScheduler, platforms.of_openshift, "published_schedulers", tuple),
    *DEVICE_KINDS,
    *KUEUE_KINDS,
    *POD_GROUP_KINDS,
    *RUNTIME_KINDS,
)

# These cannot be watched, and are listed only for a goal that asks for measured usage.
NODE_METRICS = _measured(
    "NodeMetrics", "metrics.k8s.io", "nodes",
    usage.NodeMetrics, usage.node_usage, "node_usage", _amounts_by_key, namespaced=False)
POD_METRICS = _measured(
    "PodMetrics", "metrics.k8s.io", "pods",
    usage.PodMetrics, usage.pod_usage, "pod_usage", _amounts_by_key)
# fmt: on

ALL_KINDS = (*KINDS, NODE_METRICS, POD_METRICS)
SUSPENSION_KINDS = (JOB, *JOB_OWNER_KINDS, WORKLOAD)  # what is suspended, and the owners below it


def find_kind(kind: str, api_version: str) -> Kind | None:
    """The kind so named; None for one that we do not read, such as another group's Service."""
    for each in ALL_KINDS:
        if each.kind == kind and (not api_version or each.group == api_group(api_version)):
            # Earlier versions of DRA have other fields, which would read as empty.
            is_earlier = each.group == _DRA and api_version.rpartition("/")[2] not in each.versions
            return None if api_version and is_earlier else each
    return None
