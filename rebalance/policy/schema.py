"""The policy's keys and defaults. Every key is optional."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from rebalance.policy.scheduling import SchedulerConfig
from rebalance.policy.values import Duration, Section

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class Budgets(Section, frozen=True):
    total: Count = 20
    per_node: Count = 8
    per_namespace: Count = 10
    per_cluster_queue: Count | None = None
    per_day: Count | None = None


class Protect(Section, frozen=True):
    """The protections that a policy may lift."""

    system_critical: bool = True
    kube_system: bool = True
    local_storage: bool = True
    persistent_volume_claims: bool = True
    jobs: bool = True
    degraded: bool = True
    rollouts: bool = True
    upgrades: bool = True
    opt_outs: bool = True
    without_pdb: bool = False


class Select(Section, frozen=True):
    """Who may be evicted. It never limits what is counted. Selectors are in kubectl's syntax."""

    namespaces: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()
    labels: str = ""
    namespace_labels: str = ""
    node_labels: str = ""
    priority_below: int | str | None = None  # a value, or the name of a PriorityClass
    min_age: Duration = Duration(0)
    min_replicas: Count = 0


class Gpus(Section, frozen=True):
    resources: tuple[str, ...] = ()  # counted as GPUs, besides the well-known names
    model_labels: tuple[str, ...] = ()  # tried before the well-known labels
    allow_model_change: bool = True
    hourly_prices: dict[str, Annotated[float, Meta(ge=0)]] = {}  # by model or resource name


class Window(Section, frozen=True):
    start: str  # HH:MM
    end: str  # HH:MM; at or before the start, it is on the next day
    days: tuple[Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], ...] = ()
    time_zone: str = "UTC"


class HealthQuery(Section, frozen=True):
    name: str
    query: str
    max: float | None = None
    min: float | None = None


class Prometheus(Section, frozen=True):
    url: str = ""
    token_file: str = ""
    ca_file: str = ""


class Guards(Section, frozen=True):
    namespace: str = "kube-system"  # of the Lease and of the memory between runs
    name: str = "rebalance"
    wave_size: Positive = 10
    max_fences: Count = 200
    ready_timeout: Duration = Duration(300)
    deadline: Duration | None = None
    cooldown: Duration = Duration(3600)
    plan_lifetime: Duration = Duration(3600)
    windows: tuple[Window, ...] = ()
    health: tuple[HealthQuery, ...] = ()


class Admit(Section, frozen=True):
    max_wait: Duration = Duration(1800)
    backoff: Duration = Duration(60)
    max_backoff: Duration = Duration(3600)


def _default_goals() -> dict[str, dict[str, Any]]:
    return {"pending": {}, "spread": {}, "gpuFragmentation": {}}


class Policy(Section, frozen=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Policy"] = "Policy"
    # Each goal's file declares its own settings; any goal also takes `select` and `protect`.
    goals: dict[str, dict[str, Any]] = field(default_factory=_default_goals)
    budgets: Budgets = Budgets()
    protect: Protect = Protect()
    select: Select = Select()
    also_select: tuple[Select, ...] = ()  # each must hold too; -n and -l add one
    steering: Literal["fence", "none"] = "fence"
    scheduler: SchedulerConfig = SchedulerConfig()
    owners: tuple[str, ...] = ()  # other kinds that recreate their pods, as Kind or Kind.group
    gpus: Gpus = field(default_factory=Gpus)
    guards: Guards = Guards()
    prometheus: Prometheus = Prometheus()
    admit: Admit = Admit()
