from concurrent.futures import ThreadPoolExecutor

from tests.execution.clusters import QUICK
from tests.execution.running import EVICTION
from tests.harness.devices import API, NUMA, DeviceCluster, claim_for, wanting
from tests.harness.objects import container
from tests.harness.waiting import wait_until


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
    live.catch_up()
    wait_until(lambda: any(pod["status"].get("conditions") for pod in live.pods("train")))

    def release_late(victim, claim):
        path = f"/api/v1/namespaces/shop/pods/{victim}"
        wait_until(lambda: not live.admin.call_if_present("GET", path), what="the victim's end")
        live.wait_ready("serve", 5)
        live.kubelet.settle(0.5)
        ended_early = runner.journal("settled")
        live.patch(claim, {"status": {"reservedFor": claim["status"]["reservedFor"]}}, "status")
        return ended_early

    def keep_allocated(eviction):
        """The claim controller leaves a claim alone that has a consumer of an unknown kind."""
        claims = live.items(f"/apis/{API}/resourceclaims")
        (claim,) = [c for c in claims if c["metadata"]["name"].startswith(eviction.name)]
        other = {"resource": "configmaps", "name": "other", "uid": "other"}
        consumers = [*claim["status"]["reservedFor"], other]
        live.patch(claim, {"status": {"reservedFor": consumers}}, "status")
        releases.append(background.submit(release_late, eviction.name, claim))

    releases = []
    live.proxy.on(*EVICTION).before(keep_allocated)
    with ThreadPoolExecutor() as background:
        run = runner(goals={"pending": {}})
    assert [each.result() for each in releases] == [[]]
    assert (run.halt, [each.landed_on for each in run.evictions]) == (None, ["small"])
    assert len(runner.journal("settled")) == 1
    assert live.nodes_of("train") == ["big"]
