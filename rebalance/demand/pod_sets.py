"""The pods that a Kueue Workload will have, built from its pod sets before they exist."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.controllers.admission import admit
from rebalance.model import kueue
from rebalance.model.base import NO_LABELS
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import KueueWorkload, PodSet
from rebalance.model.nodes import Toleration
from rebalance.model.pods import Owner, Pod, Simulated
from rebalance.model.snapshot import Snapshot
from rebalance.scheduler.kueue_topology import SAME_DOMAIN, domain_key, within_topology


def awaited(snapshot: Snapshot) -> list[Pod]:
    """The pods to come of Workloads that are admitted, or that our check has passed."""
    promised = [w for w in snapshot.kueue.workloads.values() if is_promised(snapshot, w)]
    present = pods_by_workload(snapshot, snapshot.pods) if promised else {}
    placed = (_in_known_flavors(snapshot, each) for each in promised)
    built = (pods_to_come(snapshot, each, present.get(each.key, ())) for each in placed)
    return [pod for pods in built if not isinstance(pods, Blocker) for pod in pods]


def _in_known_flavors(snapshot: Snapshot, workload: KueueWorkload) -> KueueWorkload:
    """The Workload without unread flavors. Its pods still need room, so they tolerate all."""

    def known(pod_set: PodSet) -> PodSet:
        flavors = tuple(name for name in pod_set.flavors if name in snapshot.kueue.flavors)
        if flavors == pod_set.flavors:
            return pod_set
        spec = replace(pod_set.template.spec, tolerations=(Toleration(operator="Exists"),))
        return replace(pod_set, flavors=flavors, template=replace(pod_set.template, spec=spec))

    return replace(workload, pod_sets=tuple(map(known, workload.pod_sets)))


def is_promised(snapshot: Snapshot, workload: KueueWorkload) -> bool:
    """Whether its pods are sure to come. PodsReady stays true after an eviction, so is no guide."""
    if not workload.has_quota or snapshot.kueue.runs_elsewhere(workload):
        return False
    if workload.pods_ready and workload.is_owned_by_pods:
        return False
    if any(check.state in (kueue.RETRY, kueue.REJECTED) for check in workload.checks):
        return False
    ours = snapshot.kueue.our_checks(workload)
    return workload.admitted or any(check.state == kueue.READY for check in ours)


def released_pods(workload: KueueWorkload, present: Iterable[Pod]) -> list[Pod]:
    """The present pods that are free to run on the quota that the Workload has now.

    A pod that Kueue gates does not show its flavor yet, so one built from its pod set stands for
    it. Before admission only built pods count: any others are left from an earlier admission, and
    only an elastic job keeps those.
    """
    return [
        pod
        for pod in present
        if kueue.GATES.isdisjoint(pod.spec.scheduling_gates)
        and (workload.admitted or workload.elastic or is_built(pod, workload))
    ]


def is_built(pod: Pod, workload: KueueWorkload) -> bool:
    """Whether a simulation made the pod from one of this Workload's pod sets."""
    return pod.simulated == Simulated("pod set", workload.key)


def pods_to_come(
    snapshot: Snapshot, workload: KueueWorkload, present: Sequence[Pod]
) -> tuple[Pod, ...] | Blocker:
    """The pods of a Workload with quota that are not among its `present` pods."""
    released = released_pods(workload, present)
    if len(released) >= workload.size:
        return ()
    pods: list[Pod] = []
    for pod_set in workload.pod_sets:
        have = [
            pod
            for pod in released
            if len(workload.pod_sets) == 1 or pod.labels.get(kueue.POD_SET_NAME) == pod_set.name
        ]
        if len(have) < pod_set.count:
            example = example_pod(snapshot, workload, pod_set, pod_set.flavors)
            if isinstance(example, Blocker):
                return example
            pods += _missing(example, pod_set, have)
    return tuple(pods)


def example_pod(
    snapshot: Snapshot, workload: KueueWorkload, pod_set: PodSet, flavors: Sequence[str]
) -> Pod | Blocker:
    """A pod of the set, as Kueue would start it in these flavors and the API server admit it."""
    template = pod_set.template
    selector, tolerations = dict(template.spec.node_selector), list(template.spec.tolerations)
    for name in flavors:
        flavor = snapshot.kueue.flavors.get(name)
        if flavor is None:
            message = f"its ResourceFlavor {name} is not in the snapshot"
            return blocker(Code.KUEUE_UNKNOWN, workload.subject, message)
        selector |= flavor.node_labels
        tolerations += flavor.tolerations
    spec = replace(
        template.spec,
        node_selector=frozendict(selector),
        tolerations=tuple(dict.fromkeys(tolerations)),
        scheduling_gates=tuple(g for g in template.spec.scheduling_gates if g not in kueue.GATES),
    )
    annotations = {**template.annotations, kueue.WORKLOAD_NAME: workload.name}
    if not pod_set.domains and (levels := snapshot.kueue.levels_of(flavors)):
        spec = within_topology(spec, levels)
        if pod_set.required_level in levels and pod_set.count > 1:
            annotations[SAME_DOMAIN] = domain_key(levels, pod_set.required_level)
    template = replace(
        template,
        spec=spec,
        labels=frozendict({**template.labels, kueue.POD_SET_NAME: pod_set.name}),
        annotations=frozendict(annotations),
    )
    job = workload.job
    owner = job if job and job.kind != "Pod" else None
    # No real pod has a slash in its name.
    pod = admit(snapshot, workload.namespace, f"{workload.name}/{pod_set.name}", template, owner)
    if isinstance(pod, Blocker):
        return pod.replace(subject=workload.subject)
    return replace(pod, created=workload.created, simulated=Simulated("pod set", workload.key))


def _missing(example: Pod, pod_set: PodSet, have: Sequence[Pod]) -> Iterator[Pod]:
    """The pods that the set lacks, each in an assigned domain that is short of a pod."""

    def pinned(labels: Mapping[str, str]) -> Pod:
        selector = frozendict({**example.spec.node_selector, **labels})
        return replace(example, spec=replace(example.spec, node_selector=selector))

    levels = list(pod_set.domains[0].node_labels) if pod_set.domains else []
    there = Counter(tuple(map(pod.spec.node_selector.get, levels)) for pod in have)
    assigned = (
        repeat(pinned(each.node_labels), each.count - there[tuple(each.node_labels.values())])
        for each in pod_set.domains
    )
    pods = chain(chain.from_iterable(assigned), repeat(pinned(NO_LABELS)))
    for index, pod in zip(range(len(have), pod_set.count), pods, strict=False):
        yield replace(pod, name=f"{example.name}-{index}")


def pods_by_workload(snapshot: Snapshot, pods: Iterable[Pod]) -> Mapping[str, list[Pod]]:
    """The pods that are not on their way out, by the key of their Workload."""
    if not snapshot.kueue.workloads:
        return {}
    found = defaultdict(list)
    unqueued = set[tuple[str, Owner]]()  # owners already looked up, since most have no Workload
    for pod in pods:
        is_marked = kueue.WORKLOAD_NAME in pod.annotations or kueue.MANAGED in pod.labels
        plain = None if is_marked else pod.owner
        if (pod.namespace, plain) in unqueued or not pod.active:
            continue
        if workload := snapshot.kueue_workload(pod):
            found[workload.key].append(pod)
        elif plain:
            unqueued.add((pod.namespace, plain))
    return found
