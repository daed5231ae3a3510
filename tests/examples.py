"""The clusters in snapshots/. `python -m tests.examples` takes them from a real control plane."""

import json
from pathlib import Path

from tests.harness.live import live_cluster
from tests.harness.objects import Cluster, spread, taint, tolerating, unschedulable
from tests.harness.tool import Tool

FOLDER = Path(__file__).parent.parent / "snapshots"
MODEL = "nvidia.com/gpu.product"
GPU_ONLY = "nvidia.com/gpu"


def zone_skew(cluster=None):
    """Zone c is back after an outage. `checkout` can spread again; `orders-db` has zonal disks."""
    cluster = cluster or Cluster()
    a1, a2, b1, b2, _, _ = (
        cluster.node(f"cpu-{zone}{n}", f"zone-{zone}", 16, 64) for zone in "abc" for n in (1, 2)
    )
    rule = {"topologySpreadConstraints": [spread("checkout")]}
    cluster.app("checkout", [a1, a1, a2, b1, b2, b2], 2, 4, kind="Deployment", **rule)
    cluster.pdb("checkout", 6, 1)
    rule = {"topologySpreadConstraints": [spread("orders-db", hard=False)]}
    zones = ["zone-a", "zone-a", "zone-b"]
    cluster.app("orders-db", [a1, a2, b1], 4, 16, kind="StatefulSet", claim_zones=zones, **rule)
    return cluster


def stranded_gpus(cluster=None, only_replicas=False):
    """Eleven GPUs are free, on four nodes, and a job waits for eight on one."""
    cluster = cluster or Cluster()
    kind = {"labels": {MODEL: "A100"}, "taints": [taint(GPU_ONLY)]}
    g1, g2, g3, g4 = (cluster.node(f"gpu-{n}", "zone-a", 64, 512, 8, **kind) for n in (1, 2, 3, 4))
    admitted = {"tolerations": [tolerating(GPU_ONLY)]}
    serving = {"namespace": "ml", "kind": "Deployment", **admitted}
    chat, speech = {"chat": [g1, g2, g3]}, {"speech": [g2, g4, g4]}
    if only_replicas:  # then each node holds one
        chat = {"chat": [g1], "code": [g2], "vision": [g3]}
        speech = {"speech": [g2, g4], "rerank": [g4]}
    for name, nodes in chat.items():
        cluster.app(name, nodes, 16, 128, 4, **serving)
    for name, nodes in {"embed": [g1, g1, g2, g3, g3, g4], **speech}.items():
        cluster.app(name, nodes, 4, 32, 1, **serving)
    cluster.app("train", [None], 48, 384, 8, "research", "Job", **admitted)
    return cluster


def demo():
    return stranded_gpus(zone_skew(), only_replicas=True)


EXAMPLES = {"demo": demo, "zone-skew": zone_skew, "stranded-gpus": stranded_gpus}


def take_snapshots():
    FOLDER.mkdir(exist_ok=True)
    with live_cluster() as live:
        config = json.loads(live.kubeconfig.read_text())
        config["contexts"][0]["name"] = config["current-context"] = "demo"
        kubeconfig = live.folder / "demo.kubeconfig"
        kubeconfig.write_text(json.dumps(config))
        (work := live.folder / "work").mkdir()
        # Namespaces outlive a reset, so the smaller examples go first.
        for name, build in reversed(EXAMPLES.items()):
            live.reset()
            live.load(build())
            for pod in live.pods("train"):  # it has waited for longer than minWait
                live.patch(pod, {"status": unschedulable()}, "status")
            Tool(work, kubeconfig)("snapshot", "--out", FOLDER / f"{name}.json").expect(0)
            print(f"snapshots/{name}.json")


if __name__ == "__main__":
    take_snapshots()
