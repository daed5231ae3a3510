"""Our sums of quota against those of Kueue's own controller, on random trees of cohorts."""

import random
import time

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads.reading import Reading
from rebalance.demand.quota_tree import QuotaTree
from tests.harness.objects import GPU, Cluster, container
from tests.harness.waiting import wait_until
from tests.kueue.test_beside_kueue import API

TREES = range(12)


def forest(rng):
    """In each tree, the queues a and b share a cohort, and c is in another below the same root."""

    def quota(*, is_root=False):
        amounts = {"name": GPU, "nominalQuota": rng.randint(0, 6)}
        if not is_root and rng.random() < 0.5:
            amounts["borrowingLimit"] = rng.randint(0, 6)
        if not is_root and rng.random() < 0.5:
            amounts["lendingLimit"] = rng.randint(0, amounts["nominalQuota"])
        flavors = [{"name": "gpu", "resources": [amounts]}]
        return {"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}

    cluster = Cluster()
    cluster.namespace("shop")
    cluster.add(API, "ResourceFlavor", "gpu")
    for tree in TREES:
        cluster.add(API, "Cohort", f"root{tree}", spec=quota(is_root=True))
        for side, queues in (("left", "ab"), ("right", "c")):
            cluster.add(
                API, "Cohort", f"{side}{tree}", spec=quota() | {"parentName": f"root{tree}"}
            )
            for name in (f"{queue}{tree}" for queue in queues):
                spec = quota() | {"cohortName": f"{side}{tree}", "namespaceSelector": {}}
                cluster.add(API, "ClusterQueue", name, spec=spec)
                cluster.add(API, "LocalQueue", name, "shop", spec={"clusterQueue": name})
    return cluster


def test_kueue_admits_exactly_as_much_as_we_find_available(live):
    def known():
        return Reading(connect(live.kubeconfig)).snapshot().kueue

    def submit(queue, name, gpus):
        resources = {"limits": {GPU: "1"}, "requests": {GPU: "1"}}
        template = {"spec": {"containers": [container() | {"resources": resources}]}}
        spec = {"queueName": queue, "podSets": [{"count": gpus, "template": template}]}
        made = Cluster().add(API, "Workload", f"{queue}-{name}", "shop", spec=spec)
        live.call("POST", f"/apis/{API}/namespaces/shop/workloads", made)

    def settled():
        now = known()
        queues, every = now.cluster_queues.values(), now.workloads.values()
        reserved = sum(each.resource_groups[0][0].reserved.get(GPU, 0) for each in queues)
        judged = all(each.admitted or "quota" in each.quota_message for each in every)
        return judged and reserved == sum(each.size for each in every if each.admitted) and now

    rng = random.Random(1)
    live.load(forest(rng))
    time.sleep(3)  # Kueue shows nowhere that it has taken in a Cohort
    for letter in "abc":
        tree = QuotaTree(wait_until(settled), "gpu", GPU)
        for queue in (f"{letter}{index}" for index in TREES):
            free = tree.available(queue, {})
            submit(queue, "over", free + 1)
            if free:
                submit(queue, "within", rng.choice([free, rng.randint(1, free)]))
    admitted = {each.name: each.admitted for each in wait_until(settled).workloads.values()}
    assert admitted == {name: name.endswith("within") for name in admitted}
    assert sum(admitted.values()) > len(TREES)
