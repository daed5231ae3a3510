from tests.execution.clusters import QUICK
from tests.harness.devices import API, NUMA, DeviceCluster, claim_for, wanting
from tests.harness.objects import container


def deploy(live, name, replicas, devices):
    cluster, main = DeviceCluster(), container()
    cluster.objects.clear()
    cluster.add(API, "ResourceClaimTemplate", name, "shop", spec={"spec": {"devices": devices}})
    main["resources"]["claims"] = [{"name": "gpu"}]
    entries = [{"name": "gpu", "resourceClaimTemplateName": name}]
    cluster.controller(
        "Deployment", name, replicas, containers=[main], resourceClaims=entries, **QUICK
    )
    live.load(cluster)


def test_a_numa_node_is_freed_and_the_run_waits_for_the_deallocation(live, runner):
    cluster = DeviceCluster()
    cluster.gpu_node("big", 8)
    live.load(cluster)
    deploy(live, "serve", 5, claim_for(wanting()))
    live.wait_ready("serve", 5)
    cluster.objects.clear()
    cluster.gpu_node("small", 2)
    live.load(cluster)
    deploy(live, "train", 1, claim_for(wanting(4), aligned=NUMA))
    live.kubelet.settle(0.5)
    run = runner(goals={"pending": {}})
    assert (run.halt, [each.landed_on for each in run.evictions]) == (None, ["small"])
    assert live.nodes_of("train") == ["big"]
    claims = live.items(f"/apis/{API}/resourceclaims")
    victims = [c for c in claims if c["metadata"]["ownerReferences"][0]["name"] in live.evicted()]
    assert [c["status"].get("allocation") for c in victims] == [None]
