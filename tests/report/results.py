"""Two snapshots of a small cluster, and a run between them, for the tests of the diff."""

import copy

from msgspec.structs import replace

from rebalance.explanation.plans import make_plan
from rebalance.model.blockers import Blocker
from rebalance.policy.schema import Policy
from rebalance.results.result import Result
from rebalance.results.run import Eviction, Run
from tests.harness.objects import Cluster, running, spread, unschedulable
from tests.inputs import from_objects

CREATED = "2026-01-01T00:00:00Z"
HALT = Blocker("not_ready", "shop/web-x", "shop/web-x was not Ready after 5m")


def skewed(kind="ReplicaSet"):
    cluster = Cluster()
    crowded, _ = cluster.node("a-0", "a"), cluster.node("b-0", "b")
    cluster.app("web", [crowded] * 4, kind=kind, topologySpreadConstraints=[spread("web")])
    cluster.app("cache", [crowded], namespace="data")
    return cluster


def replaced(cluster, *moves):
    """Each move is the victim's name, the new pod's name, its node, and its seconds to Ready."""
    cluster = copy.deepcopy(cluster)
    for victim, name, node, seconds in moves:
        pod = cluster.find("Pod", victim)
        pod["metadata"] |= {"name": name, "uid": f"new-{name}", "creationTimestamp": CREATED}
        since = f"2026-01-01T00:00:{seconds or 0:02}Z"
        pod["status"] = running(seconds is not None, since) if node else unschedulable()
        pod["status"]["conditions"][0]["lastTransitionTime"] = "2026-01-01T00:00:01Z"
        del pod["spec"]["nodeName"]
        pod["spec"] |= {"nodeName": node} if node else {}
    return cluster


def eviction(pod, **fields):
    move = {"workload": "shop/web", "goal": "spread", "source": "a-0", "target": "b-0"}
    return Eviction(**{"pod": pod, "uid": "", "result": "evicted", "at": 0} | move | fields)


def run(*evictions, **fields):
    return Run(id="r1", started=0, ended=9, evictions=evictions, **fields)


def result_of(record, *moves):
    before, after = (from_objects(each.objects) for each in (skewed(), replaced(skewed(), *moves)))
    plan = make_plan(before, Policy())
    return Result(before, plan.policy, plan, record, after)


def succeeded(health="in budget"):
    first = eviction("shop/web-0", replacement="shop/web-x", landed_on="b-0", seconds_to_ready=1.5)
    second = eviction("shop/web-1", replacement="shop/web-y", landed_on="b-0", seconds_to_ready=3.5)
    moves = ("web-0", "web-x", "b-0", 2), ("web-1", "web-y", "b-0", 4)
    return result_of(
        run(*(replace(each, settled=True) for each in (first, second)), health=health), *moves
    )


def halted(halt=HALT):
    missed = eviction("shop/web-0", replacement="shop/web-x", landed_on="a-0", missed=True)
    refused = eviction("shop/web-1", result="blocked_by_pdb")
    record = run(missed, refused, halt=halt, in_flight=("shop/web-0",), fences_left=("a-0",))
    return result_of(record, ("web-0", "web-x", "a-0", None))
