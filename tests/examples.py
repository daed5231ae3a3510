"""The clusters in snapshots/. `python -m tests.examples` takes them from a real control plane."""

import json
from pathlib import Path

from tests.harness.live import live_cluster
from tests.harness.objects import Cluster, spread, taint, tolerating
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


def stranded_gpus(cluster=None):
    """Eleven GPUs are free, on four nodes, and a job waits for eight on one."""
    cluster = cluster or Cluster()
    kind = {"labels": {MODEL: "A100"}, "taints": [taint(GPU_ONLY)]}
    g1, g2, g3, g4 = (cluster.node(f"gpu-{n}", "zone-a", 64, 512, 8, **kind) for n in (1, 2, 3, 4))
    admitted = {"tolerations": [tolerating(GPU_ONLY)]}
    serving = {"namespace": "ml", "kind": "Deployment", **admitted}
    cluster.app("chat", [g1, g2, g3], 16, 128, 4, **serving)
    cluster.app("embed", [g1, g1, g2, g3, g3, g4], 4, 32, 1, **serving)
    cluster.app("speech", [g2, g4, g4], 4, 32, 1, **serving)
    cluster.app("train", [None], 48, 384, 8, "research", "Job", **admitted)
    return cluster


def demo():
    return stranded_gpus(zone_skew())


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
            Tool(work, kubeconfig)("snapshot", "--out", FOLDER / f"{name}.json").expect(0)
            print(f"snapshots/{name}.json")


if __name__ == "__main__":
    take_snapshots()
