"""A DeschedulerPolicy as one of ours. What cannot be honoured is a PolicyError, never dropped."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rebalance.files.nulls import without_nulls
from rebalance.files.yaml_text import Place
from rebalance.policy.decoding import PolicyError, decode_section, format_place
from rebalance.policy.migration import decode_policy
from rebalance.policy.schema import Budgets, Policy
from rebalance.policy.upstream import evictor
from rebalance.policy.upstream.ignored_keys import without_ignored_keys
from rebalance.policy.upstream.merging import merged_goal
from rebalance.policy.upstream.plugins import PodLifeTime, Utilization, given
from rebalance.policy.upstream.profiles import Enabled, ProfileReader
from rebalance.policy.upstream.schema import API_VERSION, DeschedulerPolicy
from rebalance.policy.writing import to_data

_ALWAYS = (
    (
        "unlike upstream, these stay: pods of kube-system, of Jobs with no checkpoint, of degraded "
        "or updating workloads and of unknown owners, and pods that opt out in any tool's words "
        "(see `protect`)"
    ),
    'descheduler.alpha.kubernetes.io/evict lifts no protection; rebalance/evict: "true" does',
)


class Translation(NamedTuple):
    policy: Policy
    notices: tuple[str, ...]
    origins: dict[Place, Place]  # where in upstream's policy each of our goals came from


def translate(raw: dict[str, Any]) -> Translation:
    raw, notices = without_nulls(raw), list(_ALWAYS)
    only_strategies = "strategies" in raw and not raw.get("profiles")
    if only_strategies or raw.get("apiVersion") == "descheduler/v1alpha1":
        cause = (
            f"this is a descheduler/v1alpha1 policy; rewrite it with the profiles of {API_VERSION}"
        )
        raise PolicyError("strategies" if "strategies" in raw else "apiVersion", cause)
    upstream = decode_section(without_ignored_keys(raw, notices), DeschedulerPolicy)
    if upstream.grace_period_seconds is not None:
        cause = "it cannot be honoured, since each pod gets its own grace period; remove it"
        raise PolicyError("gracePeriodSeconds", cause)
    enabled = [
        each
        for index, profile in enumerate(upstream.profiles)
        for each in ProfileReader(profile, ("profiles", index), notices).enabled()
    ]
    if not enabled:
        raise PolicyError("profiles", "no plugin is enabled, so there is nothing to do")

    shared = all(each.evictor == enabled[0].evictor for each in enabled)
    everywhere = given(nodeLabels=upstream.node_selector)
    data = {
        "goals": _goals(upstream, enabled, shared),
        "budgets": _budgets(upstream, notices),
        "select": _both(everywhere, evictor.select(enabled[0].evictor) if shared else {}),
        "protect": evictor.protect(enabled[0].evictor) if shared else {},
        "prometheus": _prometheus(upstream, enabled, notices),
    }
    notices += _other_notices(upstream, enabled)
    origins: dict[Place, Place] = {("goals", each.plugin.goal): each.place for each in enabled}
    return Translation(decode_policy(data), tuple(dict.fromkeys(notices)), origins)


def _goals(upstream: DeschedulerPolicy, enabled: list[Enabled], shared: bool) -> dict[str, Any]:
    goals: dict[str, dict[str, Any]] = {}
    for each in enabled:
        settings, goal = each.plugin.settings(), each.plugin.goal
        if isinstance(each.plugin, Utilization):
            settings |= given(nodeLabels=upstream.node_selector)
        select = _both({} if shared else evictor.select(each.evictor), each.plugin.select())
        protect = {} if shared else evictor.protect(each.evictor)
        if _would_clear_succeeded(each):
            protect["finishedBarePods"] = True
        settings |= given(select=select, protect=protect)
        merged = merged_goal(goals[goal], settings) if goal in goals else settings
        if merged is None:
            first = next(other for other in enabled if other.plugin.goal == goal)
            raise PolicyError(
                each.place,
                f"{each.name} also runs in {format_place(first.place[:2])}, and no one set of "
                "settings evicts what the two do; put the profiles in separate files, and run each",
            )
        goals[goal] = merged
    return goals


def _would_clear_succeeded(each: Enabled) -> bool:
    """Whether succeeded bare pods would go too, where upstream lets only failed ones go."""
    if not isinstance(each.plugin, PodLifeTime) or each.plugin.states == ("Failed",):
        return False
    return not evictor.protect(each.evictor)["finishedBarePods"]


def _both(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Two selections as one. The only keys that they can share are label selectors."""
    joined = {key: f"{first[key]},{second[key]}" for key in first if key in second}
    return first | second | joined


def _budgets(upstream: DeschedulerPolicy, notices: list[str]) -> dict[str, int]:
    limits = {
        "total": upstream.max_no_of_pods_to_evict_total,
        "perNode": upstream.max_no_of_pods_to_evict_per_node,
        "perNamespace": upstream.max_no_of_pods_to_evict_per_namespace,
    }
    defaults = to_data(Budgets())
    if unset := [f"{key} is {defaults[key]}" for key, most in limits.items() if most is None]:
        notices.append(f"where upstream has no limit, our budgets do: {', '.join(unset)}")
    return {key: most for key, most in limits.items() if most is not None}


def _prometheus(
    upstream: DeschedulerPolicy, enabled: list[Enabled], notices: list[str]
) -> dict[str, str]:
    asking = [each for each in enabled if each.plugin.settings().get("source") == "prometheus"]
    for index, provider in enumerate(upstream.metrics_providers):
        if provider.source != "Prometheus":
            continue
        if provider.prometheus.auth_token is None:
            notices.append(
                "Prometheus is not sent the service account's token (prometheus.tokenFile)"
            )
        elif asking:
            raise PolicyError(
                ("metricsProviders", index, "prometheus", "authToken"),
                "it cannot be honoured, since Secrets are never read; remove it, save the output "
                "of `rebalance policy show`, and set prometheus.tokenFile there",
            )
        else:
            notices.append("authToken: it is left out, as no enabled plugin asks Prometheus")
        return {"url": provider.prometheus.url}
    if asking:
        raise PolicyError(asking[0].place, "its query needs a Prometheus in metricsProviders")
    return {}


def _other_notices(upstream: DeschedulerPolicy, enabled: list[Enabled]) -> Iterator[str]:
    if upstream.eviction_failure_event_notification:
        yield "evictionFailureEventNotification: a refused eviction is in the run's report instead"
    if upstream.node_selector:
        yield "nodeSelector limits the nodes that pods are taken from; pods on all nodes count"
    if any(map(_would_clear_succeeded, enabled)):
        yield "PodLifeTime: finished pods without an owner stay, unless `states` is just [Failed]"
