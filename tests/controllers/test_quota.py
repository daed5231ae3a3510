"""Whether a ResourceQuota admits a replacement."""

import pytest
from msgspec.structs import replace

from rebalance.controllers.quota import quota_refusal
from rebalance.placement.placement import Placement
from tests.controllers.predicting import quota
from tests.harness.objects import GPU, Cluster
from tests.inputs import from_objects


def three_pods(hard, used=None, **spec):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a", gpu=8)] * 3, gpu=1)
    quota(cluster, hard, used, **spec)
    placement = Placement(from_objects(cluster.objects))
    victim = placement.pod("shop/web-0")
    return placement, replace(victim, name="web-0+", node=""), victim


@pytest.mark.parametrize("name", ["pods", "count/pods", "cpu", "requests.cpu", f"requests.{GPU}"])
def test_a_full_quota_refuses_only_a_replacement_that_overlaps_its_victim(name):
    placement, pod, victim = three_pods({name: "3"}, {name: "3"})
    refused = quota_refusal(placement, pod, victim, overlaps=True)
    assert "until the victim is gone" in refused.message
    assert refused.remedy == f"raise {name} in ResourceQuota q by 1"
    assert quota_refusal(placement, pod, victim, overlaps=False) is None


def test_a_quota_lowered_since_refuses_any_replacement():
    placement, pod, victim = three_pods({"cpu": "2"}, {"cpu": "3"})
    assert quota_refusal(placement, pod, victim, overlaps=False).code == "quota_exceeded"


def test_the_answer_is_the_same_once_the_victim_has_left_the_placement():
    placement, pod, victim = three_pods({"cpu": "3"}, {"cpu": "3"})
    placement.remove(victim)
    assert quota_refusal(placement, pod, victim, overlaps=True).code == "quota_exceeded"
    assert quota_refusal(placement, pod, victim, overlaps=False) is None


def headroom(placement, pod, most=5):
    """How many more such pods the quotas admit."""
    with placement.trial():
        for count in range(most):
            another = replace(pod, name=f"another-{count}")
            if quota_refusal(placement, another, None, overlaps=False):
                return count
            placement.add(another)
    return None


@pytest.mark.parametrize("used", [{"cpu": "3"}, None])
def test_headroom_follows_the_placement(used):
    placement, pod, victim = three_pods({"cpu": "5500m"}, used)
    assert headroom(placement, pod) == 2
    with placement.trial():
        placement.add(pod)
        assert headroom(placement, pod) == 1
        placement.add(replace(pod, node="a"))
        assert headroom(placement, pod) == 1
        placement.remove(victim)
        assert headroom(placement, pod) == 2
    assert headroom(placement, pod) == 2


def priority_scope(operator):
    rule = {"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}
    return {"scopeSelector": {"matchExpressions": [rule]}}


@pytest.mark.parametrize(
    ("scope", "admitted"),
    [
        ({"scopes": ["BestEffort"]}, None),
        ({"scopes": ["NotBestEffort", "NotTerminating"]}, 0),
        ({"scopes": ["Terminating"]}, None),
        ({"scopes": ["CrossNamespacePodAffinity"]}, None),
        (priority_scope("In"), None),
        (priority_scope("NotIn"), 0),
    ],
)
def test_a_quota_counts_only_the_pods_in_its_scopes(scope, admitted):
    placement, pod, _ = three_pods({"pods": "3"}, **scope)
    assert headroom(placement, pod) == admitted


def test_a_quota_on_limits_refuses_a_container_without_one():
    placement, pod, victim = three_pods({"limits.memory": "1Ti"})
    assert "sets no limits.memory" in quota_refusal(placement, pod, victim, False).message
