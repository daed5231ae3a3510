"""Units: the pods that are stopped together, and the job that they belong to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from rebalance.demand.pod_sets import pods_by_workload
from rebalance.model.conventions.gangs import RAY_REPLICA, RAY_WORKER, Gang
from rebalance.model.conventions.job_kinds import job_kind
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Owner, Pod
from rebalance.placement.placement import Placement
from rebalance.protection.markers import opts_in


@dataclass(frozen=True, eq=False)
class Unit:
    """A gang, or a job's pod that can stop by itself."""

    name: str  # such as "Job ml/train"
    members: tuple[Pod, ...]  # those that have not finished, sorted by name
    size: int  # how many it needs
    job: Owner | None  # the one job of which these are all the pods
    queued: KueueWorkload | None
    marked: Gang | None = None

    @property
    def is_pinned(self) -> bool:
        """Whether Kueue's topology-aware scheduling has placed it, and would place it again."""
        queued = self.queued
        return bool(
            queued and not queued.is_owned_by_pods and any(s.domains for s in queued.pod_sets)
        )

    @property
    def is_gang(self) -> bool:
        """Whether it is moved as a gang. A pinned pod is a gang of one, as no fence steers it."""
        return bool(self.marked) or max(self.size, len(self.members)) > 1 or self.is_pinned


def is_lone_ray_worker(pod: Pod) -> bool:
    """Whether it is a Ray worker that consents to go, and takes no other host with it."""
    return RAY_WORKER in pod.labels.items() and RAY_REPLICA not in pod.labels and opts_in(pod)


class Units:
    """The units of a placement as it is at each call. Get it with `placement.shared(Units)`."""

    def __init__(self, placement: Placement) -> None:
        self._placement, self._snapshot = placement, placement.snapshot
        self._job_above = cache(self._highest_job)
        self._state = -1
        self._known: dict[str, Unit | None] = {}

    def job_of(self, pod: Pod) -> Owner | None:
        """The highest job above the pod: its TrainJob rather than its JobSet or its Job."""
        job = self._job_above(pod.namespace, pod.owner)
        return None if job is None or is_lone_ray_worker(pod) else job

    def of(self, pod: Pod) -> Unit | None:
        """None for a pod that is neither a job's nor a gang's."""
        if self._state != self._placement.state:
            self._state, self._known = self._placement.state, {}
        if pod.key not in self._known:
            self._known[pod.key] = unit = self._find(pod)
            if unit and unit.job and unit.is_gang:
                kin = (each for each in unit.members if not is_lone_ray_worker(each))
                self._known |= dict.fromkeys((each.key for each in kin), unit)
        return self._known[pod.key]

    def gang_of(self, pod: Pod) -> Unit | None:
        unit = self.of(pod)
        return unit if unit and unit.is_gang else None

    def with_members(self, pods: Iterable[Pod]) -> list[Pod]:
        """The pods, and every other member of their gangs."""
        found: dict[str, Pod] = {}
        for pod in (each for each in pods if each.key not in found):
            gang = self.gang_of(pod)
            found |= {each.key: each for each in (gang.members if gang else (pod,))}
        return list(found.values())

    def pods_of(self, namespace: str, owner: Owner) -> Iterator[Pod]:
        """The pods of the owner and of the controllers below it."""
        below = [owner]
        for each in below:
            yield from self._placement.owned_by(namespace, each)
            children = self._children.get((namespace, each.kind, each.name), ())
            below += [child for child in children if child not in below]

    def _find(self, pod: Pod) -> Unit | None:
        snapshot = self._snapshot
        if is_lone_ray_worker(pod):
            return None
        job, marked = None if pod.finished else self.job_of(pod), snapshot.gangs.of(pod)
        queued = snapshot.kueue_workload(pod)
        size = max(marked.needs if marked else 1, queued.size if queued else 1)
        if not (job or marked or size > 1):
            return None
        peers = snapshot.gangs.members(marked) if marked else []
        peers = [*peers, *(self._queued_pods.get(queued.key, ()) if queued else ())]
        members = {each.key: each for p in peers if (each := self._placement.pod(p.key))}
        members[pod.key] = pod
        if job and (own := self._whole_job(pod.namespace, job, members, size)):
            members = own
        else:
            job = None  # it is a part of a job, or of several
        if job:
            name = f"{job.kind} {pod.namespace}/{job.name}"
        elif marked:
            name = f"{marked.system} gang {marked.key}"
        else:
            name = f"Workload {queued.key}" if queued else pod.key
        ordered = tuple(members[key] for key in sorted(members))
        done = sum(each.phase == "Succeeded" for each in peers)
        return Unit(name, ordered, size - done, job, queued, marked)

    def _whole_job(
        self, namespace: str, job: Owner, members: Mapping[str, Pod], size: int
    ) -> dict[str, Pod]:
        """All the job's pods, if these members stop with those and with no others."""
        controller = self._snapshot.workload(namespace, job)
        is_ring = controller and controller.job and controller.job.is_ring
        is_together = is_ring or size > 1 or job.kind != "Job"
        if not is_together and controller and controller.replicas > 1:
            return {}
        own = {each.key: each for each in self.pods_of(namespace, job)}
        is_whole = members.keys() <= own.keys() if is_together else members.keys() == own.keys()
        return own if is_whole else {}

    def _highest_job(self, namespace: str, owner: Owner | None) -> Owner | None:
        jobs = [each for each in self._snapshot.owners_from(namespace, owner) if job_kind(each)]
        return jobs[-1] if jobs else None

    @cached_property
    def _children(self) -> dict[tuple[str, str, str], list[Owner]]:
        children = defaultdict(list)
        for each in self._snapshot.workloads.values():
            if (above := each.owner) and job_kind(above):
                key = each.namespace, above.kind, above.name
                children[key].append(Owner(each.kind, each.name, each.uid))
        return children

    @cached_property
    def _queued_pods(self) -> dict[str, list[Pod]]:
        return dict(pods_by_workload(self._snapshot, self._snapshot.pods))
