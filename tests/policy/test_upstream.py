"""Upstream's policy is translated, with a notice or an error wherever we differ."""

import pytest
import yaml

from rebalance.explanation.plans import make_plan
from rebalance.goals.registry import check_goals
from rebalance.model.errors import InputError
from rebalance.policy.reading import load_policy
from rebalance.policy.upstream.plugins import PLUGINS
from tests.harness.objects import Cluster, spread
from tests.inputs import from_objects

SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
PERCENTAGES = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50.5}}


def profile(plugin, args=None, **evictor):
    configs = [{"name": plugin, "args": args}, {"name": "DefaultEvictor", "args": evictor}]
    point = PLUGINS[plugin].point if plugin in PLUGINS else "balance"
    return {"name": "p", "pluginConfig": configs, "plugins": {point: {"enabled": [plugin]}}}


def upstream(*profiles, **keys):
    head = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    return head | keys | {"profiles": list(profiles)}


@pytest.fixture
def load(tmp_path):
    def load(document):
        (tmp_path / "up.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        loaded = load_policy(tmp_path / "up.yaml")
        with loaded.locating():
            check_goals(loaded.policy)
        return loaded

    return load


# fmt: off
TRANSLATIONS = [
    (SPREAD, None, {"spread": {"constraints": ["DoNotSchedule"], "preferences": False}}),
    (SPREAD, {"includeSoftConstraints": True},
     {"spread": {"constraints": ["DoNotSchedule", "ScheduleAnyway"], "preferences": False}}),
    ("RemoveDuplicates", {"excludeOwnerKinds": ["Job"], "namespaces": {"exclude": ["a"]}},
     {"duplicates": {"excludeOwnerKinds": ["Job"], "select": {"excludeNamespaces": ["a"]}}}),
    ("RemovePodsViolatingInterPodAntiAffinity", {"labelSelector": {"matchLabels": {"a": "b"}}},
     {"antiAffinity": {"select": {"labels": "a=b"}}}),
    ("RemovePodsViolatingNodeTaints", {"excludedTaints": ["a=b"], "includePreferNoSchedule": True},
     {"taints": {"excluded": ["a=b"], "includePreferNoSchedule": True}}),
    ("RemovePodsViolatingNodeAffinity",
     {"nodeAffinityType": ["preferredDuringSchedulingIgnoredDuringExecution"]},
     {"nodeAffinity": {"required": False, "preferred": True}}),
    ("PodLifeTime", {"maxPodLifeTimeSeconds": 90_000, "ownerKinds": {"exclude": ["Job"]}},
     {"lifetime": {"maxAge": "1d1h", "excludeOwnerKinds": ["Job"]}}),
    ("PodLifeTime", {"conditions": [{"reason": "X", "minTimeSinceLastTransitionSeconds": 60}]},
     {"lifetime": {"maxAge": "0s", "conditions": [{"reason": "X", "minAge": "1m"}]}}),
    ("RemovePodsHavingTooManyRestarts", {"podRestartThreshold": 5, "states": ["Running"]},
     {"restarts": {"minRestarts": 5, "states": ["Running"]}}),
    ("RemoveFailedPods", {"exitCodes": [1], "includingInitContainers": True},
     {"failed": {"minAge": "1h", "exitCodes": [1], "includeInitContainers": True}}),
    ("RemoveFailedPods", {"minPodLifetimeSeconds": 0}, {"failed": {"minAge": "0s"}}),
    ("HighNodeUtilization",
     {"thresholds": {"pods": 9}, "numberOfNodes": 2,
      "evictionModes": ["OnlyThresholdingResources"]},
     {"packing": {"low": {"pods": 9}, "minUnderusedNodes": 3, "onlyRequesting": True}}),
    ("LowNodeUtilization",
     PERCENTAGES | {"metricsUtilization": {"metricsServer": True}, "evictionLimits": {"node": 2}},
     {"load": {"low": {"cpu": 20}, "high": {"cpu": 50.5}, "source": "metrics",
               "maxEvictionsPerNode": 2}}),
]
# fmt: on


@pytest.mark.parametrize(("plugin", "args", "goals"), TRANSLATIONS)
def test_each_plugin_becomes_its_goal(load, plugin, args, goals):
    assert load(upstream(profile(plugin, args))).policy.goals == goals


def test_a_prometheus_query_and_its_server_are_translated(load):
    args = {
        "thresholds": {"MetricResource": 30},
        "targetThresholds": {"MetricResource": 70},
        "metricsUtilization": {"source": "Prometheus", "prometheus": {"query": "load"}},
    }
    providers = [{"source": "Prometheus", "prometheus": {"url": "http://127.0.0.1:9090"}}]
    policy = load(upstream(profile("LowNodeUtilization", args), metricsProviders=providers)).policy
    assert (policy.goals["load"]["low"], policy.goals["load"]["query"]) == ({"query": 30}, "load")
    assert policy.prometheus.url == "http://127.0.0.1:9090"


def test_limits_and_filters_become_budgets_and_a_selection(load):
    expression = {"key": "tier", "operator": "NotIn", "values": ["db", "cache"]}
    filtered = profile(
        SPREAD,
        labelSelector={"matchExpressions": [expression]},
        nodeSelector="spot",
        priorityThreshold={"value": 0},
        minPodAge="5m",
        minReplicas=2,
    )
    loaded = load(upstream(filtered, nodeSelector="pool=a", maxNoOfPodsToEvictTotal=0))
    select = loaded.policy.select
    assert (select.labels, select.node_labels) == ("tier notin (cache,db)", "pool=a,spot")
    assert (select.priority_below, select.min_age, select.min_replicas) == (0, 300, 2)
    assert loaded.policy.budgets.total == 0
    assert any("perNode is 8, perNamespace is 10" in each for each in loaded.notices)


def test_old_and_new_spellings_give_the_same_protections(load):
    old = profile(SPREAD, evictLocalStoragePods=True, ignorePvcPods=True, ignorePodsWithoutPDB=True)
    lists = {
        "defaultDisabled": ["PodsWithLocalStorage"],
        "extraEnabled": ["PodsWithPVC", "PodsWithoutPDB"],
    }
    protect = load(upstream(old)).policy.protect
    assert protect == load(upstream(profile(SPREAD, podProtections=lists))).policy.protect
    assert not protect.local_storage
    assert protect.persistent_volume_claims
    assert protect.without_pdb


def test_each_profile_keeps_its_own_evictor(load):
    profiles = profile(SPREAD, minReplicas=3), profile("RemoveDuplicates", ignorePvcPods=True)
    goals = load(upstream(*profiles)).policy.goals
    assert (goals["spread"]["select"], goals["duplicates"].get("select")) == (
        {"minReplicas": 3},
        None,
    )
    assert [goal["protect"]["persistentVolumeClaims"] for goal in goals.values()] == [False, True]


def test_profiles_that_differ_only_in_namespaces_become_one_goal(load):
    profiles = [profile(SPREAD, {"namespaces": {"include": [name]}}) for name in "ba"]
    assert load(upstream(*profiles)).policy.goals["spread"]["select"] == {"namespaces": ["a", "b"]}


def test_it_is_found_in_a_config_map_and_in_helm_values(load):
    bare = upstream(profile(SPREAD), maxNoOfPodsToEvictTotal=3)
    config_map = {"kind": "ConfigMap", "metadata": {}, "data": {"p": yaml.safe_dump(bare)}}
    body = {key: bare[key] for key in ("profiles", "maxNoOfPodsToEvictTotal")}
    values = {"kind": "CronJob", "cmdOptions": {"dry-run": True}, "deschedulerPolicy": body}
    release = {"kind": "HelmRelease", "metadata": {}, "spec": {"values": values}}
    for wrapped in (config_map, {"kind": "List", "items": [config_map]}, values, release):
        assert load(wrapped).policy == load(bare).policy
    assert "--execute does evict" in load(values).notices[0]


@pytest.mark.parametrize(
    ("evictor", "notice"),
    [
        ({}, "nodeFit is off"),
        ({"evictDaemonSetPods": True}, "a DaemonSet's pods are never evicted"),
        ({"noEvictionPolicy": "Preferred"}, "prefer-no-eviction protects a pod"),
        (
            {"evictSystemCriticalPods": True, "priorityThreshold": {"name": "a"}},
            "Threshold applies",
        ),
    ],
)
def test_where_we_are_safer_there_is_a_notice(load, evictor, notice):
    assert notice in "\n".join(load(upstream(profile(SPREAD, **evictor))).notices)
    assert notice not in "\n".join(load(upstream(profile(SPREAD, nodeFit=True))).notices)


def test_a_plugin_that_is_configured_but_not_enabled_is_off_with_a_notice(load):
    only_spread = profile(SPREAD)
    only_spread["pluginConfig"].append({"name": "RemoveDuplicates"})
    loaded = load(upstream(only_spread))
    assert list(loaded.policy.goals) == ["spread"]
    assert "RemoveDuplicates: it is configured but not enabled, so it is off" in loaded.notices


TOKEN = [{"source": "Prometheus", "prometheus": {"url": "http://127.0.0.1", "authToken": {}}}]
QUERIED = {
    "thresholds": {"MetricResource": 30},
    "targetThresholds": {"MetricResource": 70},
    "metricsUtilization": {"source": "Prometheus", "prometheus": {"query": "load"}},
}


def test_a_prometheus_token_that_no_plugin_needs_is_left_out_with_a_notice(load):
    notices = load(upstream(profile(SPREAD), metricsProviders=TOKEN)).notices
    assert any(each.startswith("authToken: it is left out") for each in notices)


def aged(hours, *namespaces):
    args = {"maxPodLifeTimeSeconds": hours * 3600, "namespaces": {"include": list(namespaces)}}
    return profile("PodLifeTime", args)


def affinity(when):
    types = [f"{when}DuringSchedulingIgnoredDuringExecution"]
    return profile("RemovePodsViolatingNodeAffinity", {"nodeAffinityType": types})


@pytest.mark.parametrize(
    ("first", "second", "settings"),
    [
        (aged(2, "a"), aged(1, "a"), {"maxAge": "1h", "select": {"namespaces": ["a"]}}),
        (aged(2, "a"), aged(1), {"maxAge": "1h"}),
        (affinity("required"), affinity("preferred"), {"required": True, "preferred": True}),
        (
            profile(SPREAD),
            profile(SPREAD, {"constraints": ["ScheduleAnyway"]}),
            {"constraints": ["DoNotSchedule", "ScheduleAnyway"], "preferences": False},
        ),
    ],
)
def test_one_plugin_in_two_profiles_takes_the_pods_of_both(load, first, second, settings):
    assert list(load(upstream(first, second)).policy.goals.values()) == [settings]


ERRORS = {
    "no one set of settings evicts what the two do": upstream(aged(1, "a"), aged(2, "b")),
    r"line 8: profiles\[0\].pluginConfig\[0\].args.constraint: unknown key; did you mean": upstream(
        profile(SPREAD, {"constraint": []})
    ),
    "the plugin Homemade cannot be honoured": upstream(profile("Homemade")),
    "gracePeriodSeconds: it cannot be honoured": upstream(profile(SPREAD), gracePeriodSeconds=0),
    "authToken: it cannot be honoured": upstream(
        profile("LowNodeUtilization", QUERIED), metricsProviders=TOKEN
    ),
    "includingEphemeralContainers cannot be honoured": upstream(
        profile("PodLifeTime", {"includingEphemeralContainers": True})
    ),
    "the key podRestartThreshold is missing": upstream(profile("RemovePodsHavingTooManyRestarts")),
    "podProtections or the older": upstream(
        profile(SPREAD, ignorePvcPods=True, podProtections={"extraEnabled": ["PodsWithPVC"]})
    ),
    r"also runs in profiles\[0\]": upstream(profile(SPREAD), profile(SPREAD, minReplicas=2)),
    "PodLifeTime belongs under deschedule": upstream(
        {"plugins": {"balance": {"enabled": ["PodLifeTime"]}}}
    ),
    "as translated: line 7: goals.load: `low` must not be above `high`": upstream(
        profile("LowNodeUtilization", PERCENTAGES | {"thresholds": {"cpu": 60}})
    ),
    "no plugin is enabled": upstream(),
    "this is a descheduler/v1alpha1 policy": {"deschedulerPolicy": {"strategies": {}}},
    "helm get values --all": {"deschedulerPolicy": {"maxNoOfPodsToEvictTotal": 3}},
}


@pytest.mark.parametrize("message", ERRORS)
def test_what_cannot_be_honoured_is_an_error_that_names_it(load, message):
    with pytest.raises(InputError, match=rf"up\.yaml.*{message}"):
        load(ERRORS[message])


def test_a_translated_policy_moves_only_the_pods_that_upstream_would_consider(load):
    cluster = Cluster()
    cluster.node("a", zone="a")
    cluster.node("b", zone="b")
    for name, namespace, hard in [
        ("web", "shop", True),
        ("soft", "shop", False),
        ("db", "x", True),
    ]:
        rule = spread(name, hard=hard)
        cluster.app(name, ["a", "a"], namespace=namespace, topologySpreadConstraints=[rule])
    policy = load(upstream(profile(SPREAD, {"namespaces": {"exclude": ["x"]}}))).policy
    plan = make_plan(from_objects(cluster.as_list()["items"]), policy)
    assert [(move.workload, move.target) for move in plan.moves] == [("shop/web", "b")]


@pytest.mark.parametrize(("allowed", "victims"), [(False, []), (True, ["shop/bare-0"])])
def test_a_failed_bare_pod_goes_only_with_evict_failed_bare_pods(load, allowed, victims):
    cluster = Cluster()
    cluster.node("a")
    cluster.app("bare", ["a"], kind=None)[0]["status"] = {"phase": "Failed"}
    policy = load(upstream(profile("RemoveFailedPods", evictFailedBarePods=allowed))).policy
    plan = make_plan(from_objects(cluster.as_list()["items"]), policy)
    assert [move.pod for move in plan.moves] == victims
