"""Predicts replacements for a described cluster."""

from rebalance.controllers.replacement import Replacements
from rebalance.policy.schema import Policy
from tests.inputs import from_objects


def find(snapshot, name):
    return next(pod for pod in snapshot.pods if pod.name == name)


def predicted(cluster, name="web-0", **policy):
    snapshot = from_objects(cluster.objects)
    return Replacements(snapshot, Policy(**policy)).of(find(snapshot, name))


def template_of(cluster, kind="ReplicaSet", name="web"):
    return cluster.find(kind, name)["spec"]["template"]["spec"]


def limit_range(cluster, kind="Container", **limits):
    spec = {"limits": [{"type": kind, **limits}]}
    return cluster.add("v1", "LimitRange", "bounds", "shop", spec=spec)


def quota(cluster, hard, used=None, **spec):
    status = {"hard": hard, "used": used or {}}
    cluster.add("v1", "ResourceQuota", "q", "shop", spec={"hard": hard, **spec}, status=status)
