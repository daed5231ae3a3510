"""The policy's `scheduler` key: the body of a KubeSchedulerConfiguration."""

from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from rebalance.model.pods import DEFAULT_SCHEDULER
from rebalance.policy.values import Contains, LabelKey, Positive, ResourceName, Section, Word

_Percent = Annotated[int, Meta(ge=0, le=100)]
_Args = TypeVar("_Args", bound="Args")


class Args(Section, frozen=True):
    """One plugin's arguments. A scheduler that prints its own configuration adds these two."""

    api_version: str = ""
    kind: str = ""


class ResourceWeight(Section, frozen=True):
    name: ResourceName
    weight: _Percent = 1  # 0 also means 1


class ShapePoint(Section, frozen=True):
    utilization: _Percent = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class Ratio(Section, frozen=True):
    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("utilization must rise from each point of the shape to the next")


class ScoringStrategy(Section, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceWeight, ...] = ()  # empty: cpu and memory
    requested_to_capacity_ratio: Ratio | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise ValueError("RequestedToCapacityRatio needs requestedToCapacityRatio.shape")


class FitArgs(Args, frozen=True):
    ignored_resources: tuple[ResourceName, ...] = ()
    ignored_resource_groups: tuple[Annotated[str, Contains.DOMAIN], ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy()


class BalanceArgs(Args, frozen=True):
    resources: tuple[ResourceWeight, ...] = ()  # empty: cpu and memory


class DefaultConstraint(Section, frozen=True):
    max_skew: Positive
    topology_key: LabelKey
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: Positive = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[LabelKey, ...] = ()  # the scheduler accepts these, and then drops them


class SpreadArgs(Args, frozen=True):
    default_constraints: tuple[DefaultConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type == "System":
            raise ValueError("defaultConstraints need defaultingType: List")


class PodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: _Percent = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class NodeRequirement(Section, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class NodeSelectorTerm(Section, frozen=True):
    match_expressions: tuple[NodeRequirement, ...] = ()
    match_fields: tuple[NodeRequirement, ...] = ()


class NodeSelector(Section, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodePreference(Section, frozen=True):
    weight: _Percent
    preference: NodeSelectorTerm


class AddedAffinity(Section, frozen=True):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: tuple[NodePreference, ...] = ()


class NodeAffinityArgs(Args, frozen=True):
    added_affinity: AddedAffinity = AddedAffinity()


# The arguments of the other built-in plugins have no bearing on a pod that we predict.
ARGUMENTS: dict[str, type[Args]] = {
    "NodeResourcesFit": FitArgs,
    "NodeResourcesBalancedAllocation": BalanceArgs,
    "PodTopologySpread": SpreadArgs,
    "InterPodAffinity": PodAffinityArgs,
    "NodeAffinity": NodeAffinityArgs,
}


class PluginConfig(Section, frozen=True):
    name: Word
    args: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.name in ARGUMENTS:
            try:
                msgspec.convert(self.args or {}, ARGUMENTS[self.name])
            except msgspec.ValidationError as error:
                cause = str(error).replace(" - at `$", " in `args")
                raise ValueError(f"{self.name}: {cause}") from None


class Plugin(Section, frozen=True):
    name: Word
    weight: Annotated[int, Meta(ge=0, lt=2**31)] = 0  # 0 means 1, not the plugin's usual weight


class PluginSet(Section, frozen=True):
    enabled: tuple[Plugin, ...] = ()
    disabled: tuple[Plugin, ...] = ()


class Plugins(Section, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()


class ProfileConfig(Section, frozen=True):
    scheduler_name: str = DEFAULT_SCHEDULER
    percentage_of_nodes_to_score: _Percent | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()

    def __post_init__(self) -> None:
        _refuse_repeats("pluginConfig", [each.name for each in self.plugin_config])

    def arguments(self, kind: type[_Args]) -> _Args:
        given = (each.args for each in self.plugin_config if ARGUMENTS.get(each.name) is kind)
        return msgspec.convert(next(given, None) or {}, kind)


class ManagedResource(Section, frozen=True):
    name: ResourceName
    ignored_by_scheduler: bool = False


class Extender(msgspec.Struct, frozen=True, rename="camel"):
    """Which pods an extender sees. Its other keys, which may have secrets, are dropped."""

    managed_resources: tuple[ManagedResource, ...] = ()  # empty: every pod


class SchedulerConfig(Section, frozen=True):
    profiles: tuple[ProfileConfig, ...] = ()
    percentage_of_nodes_to_score: _Percent = 0
    parallelism: Positive = 16
    extenders: tuple[Extender, ...] = ()
    node_resources_fit: FitArgs | None = None  # as EKS describes its scheduler

    # Accepted so that a real file can be pasted whole. None of these affects placement.
    api_version: Literal["kubescheduler.config.k8s.io/v1"] = "kubescheduler.config.k8s.io/v1"
    kind: Literal["KubeSchedulerConfiguration"] = "KubeSchedulerConfiguration"
    client_connection: dict[str, Any] | None = None
    leader_election: dict[str, Any] | None = None
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    pod_initial_backoff_seconds: int = 1
    pod_max_backoff_seconds: int = 10
    delay_cache_until_active: bool = False

    def __post_init__(self) -> None:
        if self.profiles and self.node_resources_fit:
            raise ValueError("give profiles or nodeResourcesFit, not both")
        _refuse_repeats("profiles", [each.scheduler_name for each in self.profiles])


def _refuse_repeats(where: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{where} names {name} more than once")
