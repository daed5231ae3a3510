"""The optional kinds above the pods of a job."""

from functools import partial
from operator import attrgetter

from rebalance.model.conventions.job_kinds import JOB, JOB_KINDS
from rebalance.snapshot.kind import Kind, by
from rebalance.snapshot.wire.job_owners import WireJobOwner, job_owner

by_kind_and_key = by(attrgetter("kind", "namespace", "name"))


def _owner(kind: str, group: str, versions: tuple[str, ...]) -> Kind:
    place, convert = (kind, group, f"{kind.lower()}s"), partial(job_owner, kind)
    return Kind(
        *place,
        WireJobOwner,
        convert,
        "workloads",
        by_kind_and_key,
        optional=True,
        dispensable=True,
        versions=versions,
    )


JOB_OWNER_KINDS = (
    *(_owner(each.kind, each.group, each.versions) for each in JOB_KINDS if each is not JOB),
    _owner("RayCluster", "ray.io", ("v1",)),  # it stands between a RayJob and its pods
)
