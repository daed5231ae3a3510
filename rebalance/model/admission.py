"""What the API server consults when it admits a new pod."""

from rebalance.model.base import NO_LABELS, NO_RESOURCES, Frozen, Labels, Namespaced, Resources
from rebalance.model.nodes import Toleration
from rebalance.model.values.selectors import Requirement

BUILT_IN_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}


class Namespace(Frozen, frozen=True):
    name: str
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS
    terminating: bool = False


class Quota(Namespaced, frozen=True):
    """A ResourceQuota, by names such as requests.cpu. Any that ends in cpu is in millicores."""

    hard: Resources = NO_RESOURCES
    used: Resources = NO_RESOURCES
    scopes: tuple[Requirement, ...] = ()  # the key is the scope's name; a plain scope is Exists


class Limit(Namespaced, frozen=True):
    """One item of a LimitRange."""

    type: str  # Container or Pod
    minimum: Resources = NO_RESOURCES
    maximum: Resources = NO_RESOURCES
    default_limits: Resources = NO_RESOURCES
    default_requests: Resources = NO_RESOURCES
    max_ratio_millis: Resources = NO_RESOURCES


class PriorityClass(Frozen, frozen=True):
    name: str
    value: int
    global_default: bool = False
    may_preempt: bool = True


class RuntimeClass(Frozen, frozen=True):
    name: str
    overhead: Resources = NO_RESOURCES
    node_selector: Labels = NO_LABELS
    tolerations: tuple[Toleration, ...] = ()
