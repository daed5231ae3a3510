"""What a victim's controller would make today."""

from dataclasses import replace

import pytest

from rebalance.controllers.replacement import Replacements
from rebalance.model.requests import requests
from rebalance.policy.schema import Policy
from tests.controllers.predicting import find, limit_range, predicted, template_of
from tests.harness.objects import LONG_AGO, REVISION, Cluster, container, spread, tolerating
from tests.inputs import from_objects

BARE = {"name": "main", "image": "app:1"}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.node("a")
    return cluster


def test_alike_victims_share_one_spec_and_get_names_that_no_real_pod_has(cluster):
    cluster.app("web", ["a", "a"], kind="Deployment")
    snapshot = from_objects(cluster.objects)
    replacements = Replacements(snapshot, Policy())
    first, second = map(replacements.of, snapshot.pods)
    assert (first.pod.name, second.pod.name) == ("web-0+", "web-1+")
    assert first.pod.spec is second.pod.spec is snapshot.pods[0].spec
    assert first.pod.owner == snapshot.pods[0].owner
    assert (first.pod.waiting, first.pod.ready, first.overlaps) == (True, False, True)


def test_what_admission_injected_is_kept(cluster):
    for pod in cluster.app("web", ["a", "a"]):
        pod["spec"]["initContainers"] = [container("proxy", 0.5, restartPolicy="Always")]
        pod["spec"] |= {"tolerations": [tolerating("spot")], "nodeSelector": {"pool": "x"}}
        pod["spec"]["containers"] = [container(cpu=2)]
        pod["metadata"]["labels"]["mesh"] = "on"
    made = predicted(cluster).pod
    assert requests(made)["cpu"] == 2500
    assert [each.key for each in made.spec.tolerations] == ["spot"]
    assert (made.spec.node_selector, made.labels["mesh"]) == ({"pool": "x"}, "on")


def test_a_label_that_one_pod_got_later_is_lost(cluster):
    cluster.app("web", ["a", "a"])[0]["metadata"]["labels"]["role"] = "leader"
    assert predicted(cluster).pod.labels == {"app": "web"}


def test_an_edited_template_has_the_last_word(cluster):
    cluster.app("web", ["a"], nodeSelector={"pool": "old"}, topologySpreadConstraints=[spread("a")])
    template_of(cluster).update(
        containers=[container(cpu=3)],
        nodeSelector={"other": "new"},
        topologySpreadConstraints=[spread("web", maxSkew=2, matchLabelKeys=["app", "absent"])],
    )
    made = predicted(cluster).pod
    assert (requests(made)["cpu"], made.spec.node_selector) == (3000, {"other": "new"})
    assert [(each.max_skew, str(each.selector)) for each in made.spec.spread] == [(2, "app=web")]


@pytest.mark.parametrize(("today", "cpu"), [("250m", 250), ("4", 4000), (None, None)])
def test_a_limit_range_default_is_todays_and_not_the_victims(cluster, today, cpu):
    (pod,) = cluster.app("web", ["a"], containers=[BARE])
    pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1"}}
    said = "LimitRanger plugin set: cpu request for container main"
    pod["metadata"]["annotations"] = {"kubernetes.io/limit-ranger": said}
    if today:
        limit_range(cluster, defaultRequest={"cpu": today})
    assert requests(predicted(cluster).pod).get("cpu") == cpu


@pytest.mark.parametrize(
    ("kind", "limits", "why"),
    [
        ("Container", {"min": {"cpu": "2"}}, "container main must request at least 2 cpu"),
        ("Container", {"default": {"cpu": "500m"}}, "requests more cpu than its limit"),
        ("Pod", {"max": {"memory": "4Gi"}}, "the pod must have a limit of at most 4Gi memory"),
        (
            "Container",
            {"default": {"cpu": "3"}, "maxLimitRequestRatio": {"cpu": "2"}},
            "at most 2 times its request",
        ),
    ],
)
def test_a_limit_range_made_since_can_refuse_the_replacement(cluster, kind, limits, why):
    cluster.app("web", ["a"])
    limit_range(cluster, kind, **limits)
    refused = predicted(cluster)
    assert (refused.code, refused.subject) == ("not_admitted", "shop/web-0")
    assert why in refused.message


def test_the_priority_is_the_classs_value_today(cluster):
    cluster.app("web", ["a"], **cluster.priority_class("high", 100))
    cluster.app("plain", ["a"])
    cluster.find("PriorityClass", "high")["value"] = 7
    cluster.priority_class("usual", 3, globalDefault=True, preemptionPolicy="Never")
    assert predicted(cluster).pod.spec.priority == 7
    plain = predicted(cluster, "plain-0").pod.spec
    assert (plain.priority, plain.priority_class, plain.may_preempt) == (3, "usual", False)
    cluster.objects.remove(cluster.find("PriorityClass", "high"))
    assert "PriorityClass high does not exist" in predicted(cluster).message


def test_a_dump_without_owners_or_classes_predicts_from_the_victim(cluster):
    cluster.app("web", ["a"], priorityClassName="high", priority=9, runtimeClassName="kata")
    whole = from_objects(cluster.objects)
    dump = replace(whole, workloads={}, missing_kinds=("ReplicaSet", "RuntimeClass"))
    victim = find(dump, "web-0")
    assert Replacements(dump, Policy()).of(victim).pod.spec == victim.spec


def test_a_terminating_namespace_takes_no_new_pod(cluster):
    cluster.app("web", ["a"])
    cluster.namespace("shop")["metadata"]["deletionTimestamp"] = LONG_AGO
    assert "is being deleted" in predicted(cluster).message


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ({"nodeName": "a"}, "template_pinned"),
        ({"schedulingGates": [{"name": "g"}]}, "template_gated"),
    ],
)
def test_a_template_that_keeps_the_scheduler_out_is_a_blocker(cluster, edit, code):
    cluster.app("web", ["a"])
    template_of(cluster).update(edit)
    assert predicted(cluster).code == code


def test_a_stateful_sets_pod_returns_as_itself_once_the_victim_is_gone(cluster):
    cluster.app("db", ["a", "a"], kind="StatefulSet", claim_zones="aa")
    made = predicted(cluster, "db-1")
    assert (made.pod.name, made.pod.spec.claims, made.overlaps) == ("db-1", ("data-db-1",), False)
    assert made.pod.labels["apps.kubernetes.io/pod-index"] == "1"


def test_a_partition_decides_which_revision_a_stateful_pod_returns_on(cluster):
    strategy = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}}
    pods = cluster.app("db", ["a"] * 3, kind="StatefulSet", owner=strategy)
    cluster.find("StatefulSet", "db")["status"]["updateRevision"] = "db-new"
    template_of(cluster, "StatefulSet", "db")["containers"] = [container(cpu=5)]
    pods[1]["metadata"]["labels"][REVISION] = "db-new"
    assert requests(predicted(cluster, "db-0").pod)["cpu"] == 1000
    assert predicted(cluster, "db-1").code == "template_unknown"
    upgraded = predicted(cluster, "db-2").pod
    assert (requests(upgraded)["cpu"], upgraded.labels[REVISION]) == (5000, "db-new")


@pytest.mark.parametrize(("policy", "overlaps"), [("TerminatingOrFailed", True), ("Failed", False)])
def test_a_jobs_replacement_policy_decides_the_overlap(cluster, policy, overlaps):
    cluster.app("web", ["a"], kind="Job", owner={"podReplacementPolicy": policy})
    assert predicted(cluster).overlaps is overlaps


def test_another_kind_is_trusted_only_when_the_policy_names_it(cluster):
    (pod,) = cluster.app("web", ["a"], kind=None)
    owner = {"apiVersion": "apps.kruise.io/v1", "kind": "CloneSet", "name": "web", "uid": "1"}
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    assert "add CloneSet.apps.kruise.io to `owners`" in predicted(cluster).remedy
    assert predicted(cluster, owners=("CloneSet.other.io",)).code == "unknown_owner"
    for name in ("CloneSet", "CloneSet.apps.kruise.io"):
        assert requests(predicted(cluster, owners=(name,)).pod)["cpu"] == 1000
