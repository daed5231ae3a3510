"""The optional kinds of Kueue and of the gang schedulers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from rebalance.model import kueue
from rebalance.model.conventions import gangs
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.wire import kueue_queues as queues
from rebalance.snapshot.wire import kueue_workloads as workloads
from rebalance.snapshot.wire.base import Object, Shared


def _of_kueue(
    kind: str,
    wire: type[Object],
    convert: Callable[[Any, Shared], Any],
    *,
    namespaced: bool = False,
) -> Kind:
    place = (kind, kueue.GROUP, f"{kind.lower()}s")
    versions = ("v1beta2", "v1beta1")
    return Kind(
        *place, wire, convert, "kueue", queues.gather, namespaced, optional=True, versions=versions
    )


def _pod_group(system: str, group: str, *versions: str) -> Kind:
    place, convert = ("PodGroup", group, "podgroups"), partial(queues.pod_group, system)
    return Kind(
        *place, queues.WirePodGroup, convert, "pod_groups", tuple, optional=True, versions=versions
    )


WORKLOAD = _of_kueue("Workload", workloads.WireWorkload, workloads.workload, namespaced=True)
ADMISSION_CHECK = _of_kueue("AdmissionCheck", queues.WireCheck, queues.admission_check)
KUEUE_KINDS = (
    WORKLOAD,
    _of_kueue("ClusterQueue", queues.WireQueue, queues.cluster_queue),
    _of_kueue("Cohort", queues.WireCohort, queues.cohort),
    _of_kueue("LocalQueue", queues.WireQueue, queues.local_queue, namespaced=True),
    _of_kueue("ResourceFlavor", queues.WireFlavor, queues.flavor),
    ADMISSION_CHECK,
    replace(
        _of_kueue("Topology", queues.WireTopology, queues.topology),
        plural="topologies",
        versions=("v1beta2", "v1beta1", "v1alpha1"),
    ),
)
POD_GROUP_KINDS = (
    _pod_group(gangs.COSCHEDULING, "scheduling.x-k8s.io", "v1alpha1"),
    _pod_group(gangs.VOLCANO, "scheduling.volcano.sh", "v1beta1"),
    _pod_group(gangs.KAI, "scheduling.run.ai", "v2alpha2"),
    _pod_group(gangs.KUBERNETES, "scheduling.k8s.io", "v1beta1", "v1alpha3", "v1alpha2"),
)
