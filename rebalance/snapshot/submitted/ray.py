"""KubeRay's RayCluster, RayJob and RayService, at the size with which they start."""

from collections.abc import Iterator

from msgspec import field

from rebalance.snapshot.submitted.pod_sets import Count, PodSet, Submitted, labelled, with_spec
from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.specs import Requirements, Spec, WireContainer, WireTemplate

# What KubeRay gives the containers that it adds.
_AUTOSCALER = Requirements({"cpu": "500m", "memory": "512Mi"}, {"cpu": "500m", "memory": "512Mi"})
_SUBMITTER = Requirements({"cpu": "500m", "memory": "200Mi"}, {"cpu": "1", "memory": "1Gi"})


class Group(Wire):
    template: WireTemplate = field(default_factory=WireTemplate)
    group_name: str = ""
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: Count = 2**31 - 1
    num_of_hosts: Count = 1
    suspend: bool = False


class AutoscalerOptions(Wire):
    resources: Requirements | None = None


class ClusterSpec(Wire):
    head_group_spec: Group = field(default_factory=Group)
    worker_group_specs: tuple[Group, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions = field(default_factory=AutoscalerOptions)


class RayCluster(Submitted):
    spec: ClusterSpec = field(default_factory=ClusterSpec)


class JobSpec(Wire):
    ray_cluster_spec: ClusterSpec = field(default_factory=ClusterSpec)
    cluster_selector: dict[str, str] = {}
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: WireTemplate | None = None


class RayJob(Submitted):
    spec: JobSpec = field(default_factory=JobSpec)


class ServiceSpec(Wire):
    ray_cluster_config: ClusterSpec = field(default_factory=ClusterSpec)


class RayService(Submitted):
    spec: ServiceSpec = field(default_factory=ServiceSpec)


def ray_cluster(wire: RayCluster, name: str) -> Iterator[PodSet]:
    return _cluster(wire.spec, name)


def ray_service(wire: RayService, name: str) -> Iterator[PodSet]:
    return _cluster(wire.spec.ray_cluster_config, name)


def ray_job(wire: RayJob, name: str) -> Iterator[PodSet]:
    spec, submitter = wire.spec, WireContainer("ray-job-submitter", resources=_SUBMITTER)
    if not spec.cluster_selector:  # which names a cluster that runs already
        sidecars = (submitter,) if spec.submission_mode == "SidecarMode" else ()
        yield from _cluster(spec.ray_cluster_spec, name, *sidecars)
    if spec.submission_mode == "K8sJobMode":
        plain = WireTemplate(spec=Spec(containers=(submitter,)))
        yield PodSet(spec.submitter_pod_template or plain, name="submitter")


def _cluster(spec: ClusterSpec, name: str, *sidecars: WireContainer) -> Iterator[PodSet]:
    def marked(template: WireTemplate, role: str, group: str) -> WireTemplate:
        labels = {"ray.io/cluster": name, "ray.io/node-type": role, "ray.io/group": group}
        return labelled(template, labels)

    head = spec.head_group_spec.template
    if spec.enable_in_tree_autoscaling:
        resources = spec.autoscaler_options.resources or _AUTOSCALER
        sidecars += (WireContainer("autoscaler", resources=resources),)
    if head.spec.containers:
        head = with_spec(head, containers=head.spec.containers + sidecars)
    yield PodSet(marked(head, "head", "headgroup"), name="head")
    for group in spec.worker_group_specs:
        replicas = min(max(group.replicas, group.min_replicas), group.max_replicas)
        count = 0 if group.suspend else replicas * group.num_of_hosts
        yield PodSet(marked(group.template, "worker", group.group_name), count, group.group_name)
