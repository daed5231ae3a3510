"""The pod that a victim's controller would make today, as the API server would store it."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.controllers import owners
from rebalance.controllers.admission import admit
from rebalance.controllers.inheritance import inherit
from rebalance.controllers.limit_ranges import DEFAULTED
from rebalance.model.base import REGION, ZONE, Frozen, Labels
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import PodSet
from rebalance.model.pods import Owner, Pod, Simulated, Template
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Workload
from rebalance.policy.schema import Policy
from rebalance.scheduler.kueue_topology import as_placed_afresh, is_placed_afresh, readmitted_as

# Labels that a controller gives to one pod, and then to its replacement.
IDENTITY_LABELS = {
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
    owners.REVISION,
}
# From 1.35 these are copied from the node when a pod is bound.
_FROM_NODE = {ZONE, REGION}


class PredictedPod(Frozen, frozen=True):
    pod: Pod  # unbound
    overlaps: bool  # it may be scheduled while the victim still takes up its room


class Replacements:
    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._snapshot = snapshot
        self._owners, self._suspends = policy.owners, policy.jobs.suspend
        self._alike: dict[Hashable, Pod | Blocker] = {}

    def of(self, victim: Pod) -> PredictedPod | Blocker:
        if refused := owners.never_recreated(self._snapshot, self._owners, victim):
            return refused
        workload = owners.controller_of(self._snapshot, victim)
        revision = owners.next_revision(workload, victim) if workload else ""
        defaulted = victim.annotations.get(DEFAULTED)
        queued = self._snapshot.kueue_workload(victim)
        readmitted = readmitted_as(queued, victim) if queued and self._suspends else None
        kind = victim.namespace, victim.owner, victim.spec, victim.labels, revision, defaulted
        made = self._alike.get(kind)
        if made is None:
            made = self._alike[kind] = self._make(victim, workload, revision, readmitted)
        if isinstance(made, Blocker):
            return made.replace(subject=victim.key)
        if readmitted:
            made = as_placed_afresh(self._snapshot, made, readmitted)
        elif queued and is_placed_afresh(self._snapshot, queued):
            made = as_placed_afresh(self._snapshot, made, queued.pod_sets[0])
        name = (
            victim.name if owners.is_stateful(victim) else f"{victim.name}+"
        )  # unlike any real name
        made = replace(made, name=name, simulated=Simulated("victim", victim.key))
        return PredictedPod(made, owners.is_replaced_at_once(self._snapshot, victim))

    def _make(
        self, victim: Pod, workload: Workload | None, revision: str, readmitted: PodSet | None
    ) -> Pod | Blocker:
        if readmitted and workload:  # Kueue takes its gate and its selectors out of the template
            workload = replace(workload, template=readmitted.template)
        template = self._template(victim, workload, revision)
        if isinstance(template, Blocker):
            return template
        upgraded = workload is not None and owners.would_upgrade(workload, victim)
        spec = inherit(self._snapshot, victim, template, upgraded=upgraded)
        labels = self._labels(victim, template, revision)
        submitted = Template(spec, labels, template.annotations)
        made = admit(self._snapshot, victim.namespace, victim.name, submitted, victim.owner)
        if isinstance(made, Pod) and made.spec == victim.spec:
            return replace(made, spec=victim.spec)  # caches then find it by identity
        return made

    def _template(
        self, victim: Pod, workload: Workload | None, revision: str
    ) -> Template | Blocker:
        itself = Template(victim.spec, victim.labels, victim.annotations)
        if workload is None or workload.template is None:
            return itself
        owner = f"{workload.kind} {workload.name}"
        if workload.template.node:
            message = f"the template of {owner} pins its pods to {workload.template.node}"
            return blocker(Code.TEMPLATE_PINNED, victim.key, message)
        if gates := workload.template.spec.scheduling_gates:
            message = f"its replacement would wait behind the scheduling gate {gates[0]}"
            return blocker(Code.TEMPLATE_GATED, victim.key, message)
        if workload.stateful and revision != workload.stateful.update_revision:
            if not owners.would_upgrade(workload, victim):
                return itself
            message = f"{owner} would put it back on revision {revision}, which is not its template"
            return blocker(Code.TEMPLATE_UNKNOWN, victim.key, message)
        return workload.template

    def _labels(self, victim: Pod, template: Template, revision: str) -> Labels:
        """The replacement's labels: the template's, and those injected into all the siblings."""
        labels = dict(template.labels)
        for key, value in victim.labels.items():
            if key in IDENTITY_LABELS or (
                key not in labels and key not in _FROM_NODE and self._is_common(victim, key)
            ):
                labels[key] = value
        if revision:
            labels[owners.REVISION] = revision
        return victim.labels if labels == victim.labels else frozendict(labels)

    def _is_common(self, victim: Pod, key: str) -> bool:
        siblings = self._siblings.get((victim.namespace, victim.owner), ())
        return all(labels.get(key) == victim.labels[key] for labels in siblings)

    @cached_property
    def _siblings(self) -> dict[tuple[str, Owner | None], set[Labels]]:
        siblings: defaultdict[tuple[str, Owner | None], set[Labels]] = defaultdict(set)
        for pod in self._snapshot.pods:
            if pod.owner and owners.is_built_in(pod.owner) and not pod.finished:
                siblings[pod.namespace, pod.owner].add(pod.labels)
        return siblings
