"""Each upstream plugin's arguments, and the goal and settings that they become."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from msgspec import field

from rebalance.model.values.durations import format_duration
from rebalance.policy.scheduling import Args
from rebalance.policy.upstream.schema import LabelSelector, MetricsSource, Namespaces
from rebalance.policy.values import Count, Percentages, Positive, Section

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_AffinityType = Literal[
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
]
_QUERIED = "MetricResource"  # what upstream calls the result of a Prometheus query


class GoalPlugin(Args, frozen=True):
    goal: ClassVar[str]
    point: ClassVar[str] = "deschedule"  # the extension point that enables it

    def settings(self) -> dict[str, Any]:
        return {}

    def select(self) -> dict[str, Any]:
        raise NotImplementedError

    def notices(self) -> Iterator[str]:
        yield from ()


def _select_namespaces(namespaces: Namespaces) -> dict[str, Any]:
    return given(namespaces=namespaces.include, excludeNamespaces=namespaces.exclude)


def given(**settings: Any) -> dict[str, Any]:
    """The settings that are neither empty nor false, which is the default of each of them."""
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in settings.items()
        if value
    }


class InNamespaces(GoalPlugin, frozen=True):
    namespaces: Namespaces = Namespaces()

    def select(self) -> dict[str, Any]:
        return _select_namespaces(self.namespaces)


class Labelled(InNamespaces, frozen=True):
    label_selector: LabelSelector = field(default_factory=LabelSelector)

    def select(self) -> dict[str, Any]:
        return super().select() | given(labels=self.label_selector.text)


class RemoveDuplicates(InNamespaces, frozen=True):
    goal = "duplicates"
    point = "balance"

    exclude_owner_kinds: tuple[str, ...] = ()

    def settings(self) -> dict[str, Any]:
        return given(excludeOwnerKinds=self.exclude_owner_kinds)


class RemovePodsViolatingTopologySpreadConstraint(Labelled, frozen=True):
    goal = "spread"
    point = "balance"

    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool = True
    include_soft_constraints: bool = False  # the spelling from before `constraints`

    def settings(self) -> dict[str, Any]:
        soft = {"ScheduleAnyway"} if self.include_soft_constraints else set()
        return {"constraints": sorted(soft.union(self.constraints or ["DoNotSchedule"]))}

    def notices(self) -> Iterator[str]:
        if not self.topology_balance_node_fit:
            yield "topologyBalanceNodeFit is off, but a pod moves only to where it is proven to fit"


class RemovePodsViolatingInterPodAntiAffinity(Labelled, frozen=True):
    goal = "antiAffinity"


class RemovePodsViolatingNodeTaints(Labelled, frozen=True):
    goal = "taints"

    include_prefer_no_schedule: bool = False
    included_taints: tuple[str, ...] = ()
    excluded_taints: tuple[str, ...] = ()

    def settings(self) -> dict[str, Any]:
        return given(
            includePreferNoSchedule=self.include_prefer_no_schedule,
            included=self.included_taints,
            excluded=self.excluded_taints,
        )


class RemovePodsViolatingNodeAffinity(Labelled, frozen=True, kw_only=True):
    goal = "nodeAffinity"

    node_affinity_type: tuple[_AffinityType, ...]

    def settings(self) -> dict[str, Any]:
        types = {*self.node_affinity_type}
        return {"required": _REQUIRED in types, "preferred": bool(types - {_REQUIRED})}


class OwnerKinds(Section, frozen=True):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class ConditionFilter(Section, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    min_time_since_last_transition_seconds: Count = 0

    def settings(self) -> dict[str, Any]:
        age = self.min_time_since_last_transition_seconds
        return given(
            type=self.type,
            status=self.status,
            reason=self.reason,
            minAge=age and format_duration(age),
        )


class PodLifeTime(Labelled, frozen=True):
    goal = "lifetime"

    max_pod_life_time_seconds: Count = 0
    states: tuple[str, ...] = ()
    conditions: tuple[ConditionFilter, ...] = ()
    exit_codes: tuple[int, ...] = ()
    owner_kinds: OwnerKinds = OwnerKinds()
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False

    def __post_init__(self) -> None:
        if self.including_ephemeral_containers:
            raise ValueError("includingEphemeralContainers cannot be honoured; remove it")

    def settings(self) -> dict[str, Any]:
        return given(
            maxAge=format_duration(self.max_pod_life_time_seconds),
            states=self.states,
            conditions=[each.settings() for each in self.conditions],
            exitCodes=self.exit_codes,
            ownerKinds=self.owner_kinds.include,
            excludeOwnerKinds=self.owner_kinds.exclude,
            includeInitContainers=self.including_init_containers,
        )

    def notices(self) -> Iterator[str]:
        if not (self.states or self.conditions or self.exit_codes):
            yield "finished pods stay unless states, exitCodes or conditions pick them"


class RemovePodsHavingTooManyRestarts(Labelled, frozen=True, kw_only=True):
    goal = "restarts"

    pod_restart_threshold: Positive
    including_init_containers: bool = False
    states: tuple[str, ...] = ()

    def settings(self) -> dict[str, Any]:
        return given(
            minRestarts=self.pod_restart_threshold,
            includeInitContainers=self.including_init_containers,
            states=self.states,
        )

    def notices(self) -> Iterator[str]:
        yield "a workload of several pods, none of them Ready, is left alone"


class RemoveFailedPods(Labelled, frozen=True):
    goal = "failed"

    min_pod_lifetime_seconds: Count = 3600
    reasons: tuple[str, ...] = ()
    exit_codes: tuple[int, ...] = ()
    exclude_owner_kinds: tuple[str, ...] = ()
    including_init_containers: bool = False

    def settings(self) -> dict[str, Any]:
        return given(
            minAge=format_duration(self.min_pod_lifetime_seconds),
            reasons=self.reasons,
            exitCodes=self.exit_codes,
            excludeOwnerKinds=self.exclude_owner_kinds,
            includeInitContainers=self.including_init_containers,
        )

    def notices(self) -> Iterator[str]:
        yield "the failed pods of a Job that still runs are kept"


class Utilization(GoalPlugin, frozen=True, kw_only=True):
    point = "balance"

    thresholds: Percentages
    number_of_nodes: Count = 0
    evictable_namespaces: Namespaces = Namespaces()

    def settings(self) -> dict[str, Any]:
        # Upstream acts only with more underused nodes than numberOfNodes.
        least = self.number_of_nodes and self.number_of_nodes + 1
        return given(low=_percentages(self.thresholds), minUnderusedNodes=least)

    def select(self) -> dict[str, Any]:
        return _select_namespaces(self.evictable_namespaces)


def _percentages(thresholds: dict[str, float]) -> dict[str, float]:
    return {
        "query" if name == _QUERIED else name: int(percent) if percent.is_integer() else percent
        for name, percent in thresholds.items()
    }


class HighNodeUtilization(Utilization, frozen=True, kw_only=True):
    goal = "packing"

    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()

    def settings(self) -> dict[str, Any]:
        return super().settings() | given(onlyRequesting=bool(self.eviction_modes))

    def notices(self) -> Iterator[str]:
        yield "a node is emptied whole or not at all, also when every node is underused"


class PrometheusQuery(Section, frozen=True):
    query: str = ""


class MetricsUtilization(Section, frozen=True):
    source: MetricsSource | None = None
    prometheus: PrometheusQuery = PrometheusQuery()
    metrics_server: bool = False  # the spelling from before `source`


class EvictionLimits(Section, frozen=True):
    node: Positive | None = None


class LowNodeUtilization(Utilization, frozen=True, kw_only=True):
    goal = "load"

    target_thresholds: Percentages
    use_deviation_thresholds: bool = False
    metrics_utilization: MetricsUtilization = MetricsUtilization()
    eviction_limits: EvictionLimits = EvictionLimits()

    def settings(self) -> dict[str, Any]:
        metrics = self.metrics_utilization
        source = "metrics" if metrics.source or metrics.metrics_server else ""
        return super().settings() | given(
            high=_percentages(self.target_thresholds),
            deviation=self.use_deviation_thresholds,
            source="prometheus" if metrics.source == "Prometheus" else source,
            query=metrics.prometheus.query,
            maxEvictionsPerNode=self.eviction_limits.node,
        )

    def notices(self) -> Iterator[str]:
        yield "a pod that would overload the node that it lands on stays where it is"
        if self.use_deviation_thresholds:
            yield "deviation is from the nodes' overall use, not from the mean of their percentages"


PLUGINS: dict[str, type[GoalPlugin]] = {
    each.__name__: each
    for each in (
        HighNodeUtilization,
        LowNodeUtilization,
        PodLifeTime,
        RemoveDuplicates,
        RemoveFailedPods,
        RemovePodsHavingTooManyRestarts,
        RemovePodsViolatingInterPodAntiAffinity,
        RemovePodsViolatingNodeAffinity,
        RemovePodsViolatingNodeTaints,
        RemovePodsViolatingTopologySpreadConstraint,
    )
}
