"""The keys of a descheduler/v1alpha2 DeschedulerPolicy, with upstream's defaults."""

from typing import Any, Literal

from msgspec import field

from rebalance.model.values.selector_syntax import parse_selector
from rebalance.model.values.selectors import Requirement, Selector
from rebalance.policy.scheduling import Args
from rebalance.policy.values import Count, Duration, NamespaceName, Section, SelectorText

API_VERSION = "descheduler/v1alpha2"
MetricsSource = Literal["KubernetesMetrics", "Prometheus"]


class Expression(Section, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} takes {'no' if self.values else 'some'} values")


class LabelSelector(Section, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()

    def __post_init__(self) -> None:
        if parse_selector(self.text) != self._selector:
            raise ValueError("it has a key or a value that no label can have")

    @property
    def text(self) -> str:
        return str(self._selector)

    @property
    def _selector(self) -> Selector:
        more = (
            Requirement(each.key, each.operator, tuple(sorted({*each.values})))
            for each in self.match_expressions
        )
        return Selector.of(self.match_labels).narrowed(*more)


class Namespaces(Section, frozen=True):
    include: tuple[NamespaceName, ...] = ()
    exclude: tuple[NamespaceName, ...] = ()


class PriorityThreshold(Section, frozen=True):
    name: str = ""
    value: int | None = None

    def __post_init__(self) -> None:
        if self.name and self.value is not None:
            raise ValueError("give a name or a value, not both")


class ProtectedClass(Section, frozen=True):
    name: str


class ClaimProtection(Section, frozen=True):
    protected_storage_classes: tuple[ProtectedClass, ...] = ()


class ProtectionConfig(Section, frozen=True):
    claims: ClaimProtection = field(default=ClaimProtection(), name="PodsWithPVC")


class PodProtections(Section, frozen=True):
    default_disabled: tuple[
        Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"],
        ...,
    ] = ()
    extra_enabled: tuple[
        Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"], ...
    ] = ()
    config: ProtectionConfig = ProtectionConfig()


class EvictorArgs(Args, frozen=True):
    node_selector: SelectorText = ""
    label_selector: LabelSelector = field(default_factory=LabelSelector)
    namespace_label_selector: LabelSelector = field(default_factory=LabelSelector)
    priority_threshold: PriorityThreshold = PriorityThreshold()
    node_fit: bool = False
    min_replicas: Count = 0
    min_pod_age: Duration = Duration(0)
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: PodProtections = PodProtections()
    # The spellings from before podProtections.
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")


class PluginNames(Section, frozen=True):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()


class ExtensionPoints(Section, frozen=True):
    deschedule: PluginNames = PluginNames()
    balance: PluginNames = PluginNames()
    presort: PluginNames = PluginNames()
    sort: PluginNames = PluginNames()
    filter: PluginNames = PluginNames()
    preevictionfilter: PluginNames = PluginNames()
    pre_eviction_filter: PluginNames = PluginNames()  # as many policies spell it


class ConfiguredPlugin(Section, frozen=True):
    name: str
    args: dict[str, Any] = {}


class DeschedulerProfile(Section, frozen=True):
    name: str = ""
    plugin_config: tuple[ConfiguredPlugin, ...] = ()
    plugins: ExtensionPoints = ExtensionPoints()


class MetricsCollector(Section, frozen=True):
    enabled: bool = False


class PrometheusServer(Section, frozen=True):
    url: str = ""
    auth_token: dict[str, Any] | None = None


class MetricsProvider(Section, frozen=True):
    source: MetricsSource
    prometheus: PrometheusServer = PrometheusServer()


class DeschedulerPolicy(Section, frozen=True):
    api_version: Literal["descheduler/v1alpha2"] = "descheduler/v1alpha2"
    kind: Literal["DeschedulerPolicy"] = "DeschedulerPolicy"
    profiles: tuple[DeschedulerProfile, ...] = ()
    node_selector: SelectorText = ""
    max_no_of_pods_to_evict_total: Count | None = None
    max_no_of_pods_to_evict_per_node: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    eviction_failure_event_notification: bool = False
    metrics_collector: MetricsCollector = MetricsCollector()
    metrics_providers: tuple[MetricsProvider, ...] = ()
    grace_period_seconds: int | None = None
