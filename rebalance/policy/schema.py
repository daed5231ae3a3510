"""The policy's keys, with their defaults. Every key is optional."""

import re
from typing import Annotated, Any, Final, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, field

from rebalance.model.nodes import name_number
from rebalance.model.values.urls import Url
from rebalance.policy import values
from rebalance.policy.presets import PresetName
from rebalance.policy.scheduling import SchedulerConfig

API_VERSION: Final = "rebalance/v2"


def _check_time_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (ValueError, LookupError, OSError) as error:
        raise ValueError(f"{name!r:.80} is not a time zone, such as Europe/Berlin") from error


def _check_url(url: str) -> None:
    if not re.fullmatch(r"(?:https?://\S+)?", url):  # not quoted, as it may have a password
        raise ValueError("it is not a URL that starts with http or https")
    if url and not Url(url).address:
        raise ValueError("it has no host, or its port is not a number")
    if why := Url(url).ambiguity:
        raise ValueError(why)


def _check_positive(seconds: float) -> None:
    if not seconds:
        raise ValueError("it must be longer than 0s")


_Clock = Annotated[
    str,
    values.matching("(?:[01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", "a time, such as 22:00"),
    values.Contains.NO_NAME,
]
_Wait = Annotated[values.Duration, values.Validator(_check_positive)]
_Owner = Annotated[
    str,
    values.matching(
        r"[A-Z][A-Za-z0-9]*(?:\.[-a-z0-9.]+)?", "a kind, such as CloneSet.apps.kruise.io"
    ),
    values.Contains.OWNER,
]


class Budgets(values.Section, frozen=True):
    total: values.Count = 20
    per_node: values.Count = 8
    per_namespace: values.Count = 10
    per_cluster_queue: values.Count | None = None
    per_day: values.Count | None = None
    lost_gpu_hours: Annotated[float, Meta(ge=0)] | None = None  # the work that one run may lose


class Protect(values.Section, frozen=True):
    """The protections that a policy may lift."""

    system_critical: bool = True
    kube_system: bool = True
    local_storage: bool | Literal["data"] = "data"
    persistent_volume_claims: bool | Literal["exclusive"] = "exclusive"
    only_replica: bool = True
    on_demand: bool = True
    stateful_sets: bool = True
    jobs: bool = True
    degraded: bool = True
    rollouts: bool = True
    upgrades: bool = True
    opt_outs: bool = True
    without_pdb: bool = False
    resource_claims: bool = False
    finished_bare_pods: bool = False


class Jobs(values.Section, frozen=True):
    # The most time since its last checkpoint that a job may lose, unless `protect.jobs` is off.
    max_lost_work: values.Duration = values.Duration(900)
    suspend: bool = False  # a job is suspended and resumed, where it can be, and not evicted


class Select(values.Section, frozen=True):
    """Who may be evicted. It never limits what is counted. Selectors are in kubectl's syntax."""

    namespaces: tuple[values.NamespaceName, ...] = ()
    exclude_namespaces: tuple[values.NamespaceName, ...] = ()
    labels: values.SelectorText = ""
    namespace_labels: values.SelectorText = ""
    node_labels: values.SelectorText = ""
    priority_below: int | str | None = None  # a value, or the name of a PriorityClass
    min_age: values.Duration = values.Duration(0)
    min_replicas: values.Count = 0


class Gpus(values.Section, frozen=True):
    resources: tuple[values.ResourceName, ...] = ()  # counted as GPUs, besides the well-known names
    model_labels: tuple[values.LabelKey, ...] = ()  # tried before the well-known labels
    allow_model_change: bool | Literal["any"] = True  # true: only to a GPU known to be no weaker
    hourly_prices: dict[
        Annotated[str, values.Contains.MODEL_OR_RESOURCE], Annotated[float, Meta(ge=0)]
    ] = {}  # by model or resource name


class Window(values.Section, frozen=True):
    start: _Clock
    end: _Clock  # at or before the start, it is on the next day
    days: tuple[Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], ...] = ()
    time_zone: Annotated[str, values.Validator(_check_time_zone), values.Contains.NO_NAME] = "UTC"


class HealthQuery(values.Section, frozen=True):
    name: str
    query: str
    max: float | None = None
    min: float | None = None

    def __post_init__(self) -> None:
        if self.max is None and self.min is None:
            raise ValueError("a health query needs a max or a min")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError("min is above max, so the query could never pass")


class Prometheus(values.Section, frozen=True):
    url: Annotated[Url, values.Validator(_check_url), values.Contains.NO_NAME] = Url()
    token_file: str = ""
    ca_file: str = ""


class Guards(values.Section, frozen=True):
    namespace: values.NamespaceName = "kube-system"  # of the Lease and of the memory between runs
    name: Annotated[str, values.matching("[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?", "a valid name")] = (
        "rebalance"
    )
    wave_size: values.Positive = 10
    max_fences: values.Count = 2000
    ready_timeout: _Wait | Literal["auto"] = "auto"
    settle: values.Duration = values.Duration(30)  # how long a replacement must stay Ready
    deadline: values.Duration | None = None
    cooldown: values.Duration = values.Duration(3600)
    plan_lifetime: _Wait = values.Duration(3600)
    windows: tuple[Window, ...] = ()
    health: tuple[HealthQuery, ...] = ()

    @property
    def installation(self) -> int:
        """The number that marks the fences and surges of the runs that share this Lease."""
        is_default = (self.namespace, self.name) == (Guards().namespace, Guards().name)
        return 0 if is_default else name_number(f"{self.namespace}/{self.name}")


class Admit(values.Section, frozen=True):
    max_wait: values.Duration = values.Duration(1800)
    backoff: values.Duration = values.Duration(60)
    max_backoff: values.Duration = values.Duration(3600)


class KueueSettings(values.Section, frozen=True):
    recovery_timeout: values.Duration = values.Duration(
        1800
    )  # of waitForPodsReady, which no API tells


def default_goals() -> dict[str, dict[str, Any]]:
    return {"pending": {}, "spread": {}, "gpuFragmentation": {}}


class Policy(values.Section, frozen=True):
    api_version: Literal["rebalance/v1", "rebalance/v2"] = API_VERSION  # v1 is migrated on reading
    kind: Literal["Policy"] = "Policy"
    # Each goal's file declares its own settings; any goal also takes `select` and `protect`.
    goals: dict[str, dict[str, Any]] = field(default_factory=default_goals)
    budgets: Budgets = Budgets()
    protect: Protect = Protect()
    jobs: Jobs = Jobs()
    select: Select = Select()
    also_select: tuple[Select, ...] = ()  # a victim must match each; overrides add one
    steering: Literal["fence", "none"] = "fence"
    surge: Literal["never", "needed", "always"] = "never"
    scheduler: SchedulerConfig | PresetName = SchedulerConfig()
    scheduler_candidates: tuple[PresetName, ...] = ()  # empty: those of the platform
    owners: tuple[_Owner, ...] = ()  # other kinds that recreate their pods
    gpus: Gpus = field(default_factory=Gpus)
    guards: Guards = Guards()
    prometheus: Prometheus = Prometheus()
    admit: Admit = Admit()
    kueue: KueueSettings = KueueSettings()

    @property
    def describes_scheduler(self) -> bool:
        return self.scheduler != SchedulerConfig()

    def __post_init__(self) -> None:
        if self.scheduler_candidates and self.describes_scheduler:
            raise ValueError("give scheduler or schedulerCandidates, not both")
        if self.guards.health and not self.prometheus.url:
            raise ValueError("guards.health needs prometheus.url")
