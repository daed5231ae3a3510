"""DefaultEvictor's arguments as `select` and `protect`."""

from collections.abc import Iterator
from typing import Any

from rebalance.model.values.durations import format_duration
from rebalance.policy.upstream.plugins import given
from rebalance.policy.upstream.schema import EvictorArgs


def select(args: EvictorArgs) -> dict[str, Any]:
    threshold = args.priority_threshold
    keys = given(
        labels=args.label_selector.text,
        namespaceLabels=args.namespace_label_selector.text,
        nodeLabels=args.node_selector,
        minAge=args.min_pod_age and format_duration(args.min_pod_age),
        minReplicas=args.min_replicas,
        priorityBelow=threshold.name,
    )
    return keys if threshold.value is None else keys | {"priorityBelow": threshold.value}


def protect(args: EvictorArgs) -> dict[str, bool]:
    lifted, added = _lifted(args), _added(args)
    return {
        "systemCritical": "SystemCriticalPods" not in lifted,
        "localStorage": "PodsWithLocalStorage" not in lifted,
        "finishedBarePods": "FailedBarePods" not in lifted,
        "persistentVolumeClaims": "PodsWithPVC" in added,
        "resourceClaims": "PodsWithResourceClaims" in added,
        "withoutPdb": "PodsWithoutPDB" in added,
    }


def check(args: EvictorArgs) -> None:
    new = args.pod_protections
    if (new.default_disabled or new.extra_enabled) and any(_old_spellings(args)):
        raise ValueError("give podProtections or the older evict... and ignore... keys, not both")


def notices(args: EvictorArgs) -> Iterator[str]:
    lifted = _lifted(args)
    if not args.node_fit:
        yield "nodeFit is off, but a pod is evicted only if its replacement is proven to fit"
    if args.node_selector:
        yield "nodeSelector limits the nodes that pods are taken from, not those that they may fit"
    if args.no_eviction_policy == "Preferred":
        yield "noEvictionPolicy is Preferred, but prefer-no-eviction protects a pod"
    if "DaemonSetPods" in lifted:
        yield "a DaemonSet's pods are never evicted, since they return to the same node"
    if "SystemCriticalPods" in lifted and "priorityBelow" in select(args):
        yield "priorityThreshold applies, though upstream ignores it once critical pods may go"
    if args.pod_protections.config.claims.protected_storage_classes:
        if "PodsWithPVC" in _added(args):
            yield "protectedStorageClasses is widened: a claim of any class protects its pod"
        else:
            yield "protectedStorageClasses has no effect without PodsWithPVC, here as upstream"


def _old_spellings(args: EvictorArgs) -> tuple[set[str], set[str]]:
    lifted = {
        "PodsWithLocalStorage": args.evict_local_storage_pods,
        "DaemonSetPods": args.evict_daemon_set_pods,
        "SystemCriticalPods": args.evict_system_critical_pods,
        "FailedBarePods": args.evict_failed_bare_pods,
    }
    added = {"PodsWithPVC": args.ignore_pvc_pods, "PodsWithoutPDB": args.ignore_pods_without_pdb}
    return {name for name in lifted if lifted[name]}, {name for name in added if added[name]}


def _lifted(args: EvictorArgs) -> set[str]:
    return _old_spellings(args)[0].union(args.pod_protections.default_disabled)


def _added(args: EvictorArgs) -> set[str]:
    return _old_spellings(args)[1].union(args.pod_protections.extra_enabled)
