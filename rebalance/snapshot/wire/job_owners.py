"""The owners that operators put above a job's pods, as far as suspending them goes."""

from msgspec import field

from rebalance.model.conventions.job_kinds import CHECKPOINT
from rebalance.model.suspensions import SUSPENSION_RECORD, SuspensionRecord
from rebalance.model.workloads import Workload
from rebalance.snapshot.wire.base import Object, Shared, Wire
from rebalance.snapshot.wire.workloads import OnCondition, ending


class RunPolicy(Wire):
    suspend: bool = False


class OwnerSpec(Wire):
    suspend: bool = False
    run_policy: RunPolicy | None = None
    shutdown_after_job_finishes: bool = False
    cluster_selector: dict[str, str] = {}


class OwnerStatus(Wire):
    conditions: list[OnCondition] = []
    job_deployment_status: str = ""  # a RayJob's


class WireJobOwner(Object):
    spec: OwnerSpec = field(default_factory=OwnerSpec)
    status: OwnerStatus = field(default_factory=OwnerStatus)


def job_owner(kind: str, wire: WireJobOwner, shared: Shared) -> Workload:
    metadata, spec, status = wire.metadata, wire.spec, wire.status
    status.conditions = [each for each in status.conditions if each.status == "True"]
    suspended = spec.suspend or bool(spec.run_policy and spec.run_policy.suspend)
    is_ray_job = kind == "RayJob"
    keeps_cluster = spec.cluster_selector or not spec.shutdown_after_job_finishes
    return Workload(
        kind=kind,
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        owner=shared.owner(metadata.owner_references),
        labels=shared.labels(metadata.labels),
        replicas=0,
        terminating=metadata.deletion_timestamp is not None,
        checkpoint=metadata.annotations.get(CHECKPOINT, ""),
        suspended=suspended,
        suspending=is_ray_job and suspended and status.job_deployment_status != "Suspended",
        may_suspend=not (is_ray_job and keeps_cluster),
        suspension=SuspensionRecord.parse(metadata.annotations.get(SUSPENSION_RECORD)),
        ended=ending([status.job_deployment_status, *(each.type for each in status.conditions)]),
    )
