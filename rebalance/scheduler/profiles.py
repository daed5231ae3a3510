"""Which plugins a scheduler's profile runs, with what weights and arguments."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import msgspec

from rebalance.model.pods import DEFAULT_SCHEDULER, PreferredNodeTerm, SpreadConstraint
from rebalance.model.values.selectors import NodeTerm, Requirement
from rebalance.policy import scheduling
from rebalance.policy.scheduling import Plugins, PluginSet, ProfileConfig, SchedulerConfig

_FILTERS = (
    "NodeUnschedulable",
    "NodeName",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
    "DynamicResources",
)
_WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "NodeResourcesFit": 1,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
    "DynamicResources": 2,
}
# Built in, and without a say in where a pod that we predict lands.
_BYSTANDERS = (
    "SchedulingGates",
    "PrioritySort",
    "DefaultPreemption",
    "DefaultBinder",
    "NodeDeclaredFeatures",
    "EBSLimits",
    "GCEPDLimits",
    "AzureDiskLimits",
)
_DEFAULTS = dict.fromkeys(_FILTERS + _BYSTANDERS, 1) | _WEIGHTS
BUILT_IN_PLUGINS = frozenset(_DEFAULTS)
_NEED_NO_PREPARATION = {
    "Filter": {"NodeUnschedulable", "NodeName", "TaintToleration"},
    "Score": {"ImageLocality", "NodeResourcesFit", "NodeAffinity", "DynamicResources"},
}


@dataclass(frozen=True, eq=False)
class Profile:
    filters: tuple[str, ...]  # in the order they run
    weights: Mapping[str, int]  # by score plugin
    percentage: int  # of nodes to score; 0 leaves it to the cluster's size
    parallelism: int
    fit: scheduling.FitArgs
    balance: scheduling.BalanceArgs
    pod_affinity: scheduling.PodAffinityArgs
    default_spread: tuple[SpreadConstraint, ...] | None  # None: the system's
    required_nodes: tuple[NodeTerm, ...] | None  # addedAffinity
    preferred_nodes: tuple[PreferredNodeTerm, ...]
    extenders: tuple[scheduling.Extender, ...]
    unmodelled: str  # why none of its pods can be predicted, if that is so

    def arguments_of(self, plugin: str) -> Hashable:
        """All of the profile that this plugin's score depends on."""
        return {
            "NodeResourcesFit": self.fit,
            "NodeResourcesBalancedAllocation": self.balance,
            "PodTopologySpread": self.default_spread,
            "InterPodAffinity": self.pod_affinity,
            "NodeAffinity": self.preferred_nodes,
        }.get(plugin)


def profiles_of(config: SchedulerConfig) -> dict[str, Profile]:
    """The profiles by scheduler name. If the config has only others, the default is stock."""
    default = _resolve(ProfileConfig(), SchedulerConfig() if config.profiles else config)
    given = {each.scheduler_name: _resolve(each, config) for each in config.profiles}
    return {DEFAULT_SCHEDULER: default} | given


def _resolve(given: ProfileConfig, config: SchedulerConfig) -> Profile:
    plugins = given.plugins
    filters = [name for name in _running(plugins, plugins.filter) if name in _FILTERS]
    weights = {n: w for n, w in _running(plugins, plugins.score).items() if n in _WEIGHTS}
    added = given.arguments(scheduling.NodeAffinityArgs).added_affinity
    required = added.required_during_scheduling_ignored_during_execution
    spread = given.arguments(scheduling.SpreadArgs)
    listed = tuple(map(_constraint, spread.default_constraints))
    percentage = given.percentage_of_nodes_to_score
    return Profile(
        filters=tuple(filters),
        weights=weights,
        percentage=config.percentage_of_nodes_to_score if percentage is None else percentage,
        parallelism=config.parallelism,
        fit=config.node_resources_fit or given.arguments(scheduling.FitArgs),
        balance=given.arguments(scheduling.BalanceArgs),
        pod_affinity=given.arguments(scheduling.PodAffinityArgs),
        default_spread=listed if spread.defaulting_type == "List" else None,
        required_nodes=tuple(map(_term, required.node_selector_terms)) if required else None,
        preferred_nodes=tuple(
            PreferredNodeTerm(each.weight, _term(each.preference))
            for each in added.preferred_during_scheduling_ignored_during_execution
        ),
        extenders=config.extenders,
        unmodelled=_unmodelled(plugins, filters, list(weights)),
    )


def _running(plugins: Plugins, point: PluginSet) -> dict[str, int]:
    """The plugins that an extension point runs if they implement it, in order, with weights."""
    everywhere = _without(_DEFAULTS, plugins.multi_point) | _enabled(plugins.multi_point)
    inherited, own = _without(everywhere, point), _enabled(point)
    overriding = {name: weight for name, weight in own.items() if name in inherited}
    return overriding | inherited | own


def _enabled(point: PluginSet) -> dict[str, int]:
    return {plugin.name: plugin.weight or 1 for plugin in point.enabled}


def _without(weights: Mapping[str, int], point: PluginSet) -> dict[str, int]:
    disabled = {plugin.name for plugin in point.disabled}
    return {name: weight for name, weight in weights.items() if not disabled & {name, "*"}}


def _unmodelled(plugins: Plugins, filters: list[str], scores: list[str]) -> str:
    for point in msgspec.structs.astuple(plugins):
        for name in _enabled(point):
            if name not in _DEFAULTS:
                return f"runs the plugin {name}"
    steps = (("Filter", filters, plugins.pre_filter), ("Score", scores, plugins.pre_score))
    for step, names, preparation in steps:
        for name in names:
            if name not in {*_running(plugins, preparation), *_NEED_NO_PREPARATION[step]}:
                return f"runs {name}'s {step} without its Pre{step}"
    if "NodeAffinity" not in filters and "NodeAffinity" in _running(plugins, plugins.pre_filter):
        return "runs NodeAffinity's PreFilter without its Filter"
    return ""


def _term(term: scheduling.NodeSelectorTerm) -> NodeTerm:
    expressions, fields = (
        tuple(Requirement(each.key, each.operator, each.values) for each in requirements)
        for requirements in (term.match_expressions, term.match_fields)
    )
    return NodeTerm(expressions, fields)


def _constraint(given: scheduling.DefaultConstraint) -> SpreadConstraint:
    return SpreadConstraint(
        given.topology_key,
        given.max_skew,
        hard=given.when_unsatisfiable == "DoNotSchedule",
        min_domains=given.min_domains,
        honor_affinity=given.node_affinity_policy == "Honor",
        honor_taints=given.node_taints_policy == "Honor",
    )
