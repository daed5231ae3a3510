"""The full differential test: python -m tests.conformance"""

import argparse
import signal
import sys
from collections import Counter

from tests.conformance.comparing import compare
from tests.conformance.devices import compare_devices, device_recorder
from tests.conformance.random_clusters import scenario
from tests.conformance.recording import recorder
from tests.conformance.what_if import play
from tests.harness.live import live_cluster
from tests.harness.programs import KUBERNETES_VERSION


def run(version, seeds, pods_each):
    totals = Counter(disagreements=0)
    with recorder(version) as record:
        for seed in seeds:
            counts, disagreements = compare(record(scenario(seed, pods_each)))
            totals.update(counts, clusters=1, disagreements=len(disagreements))
            for disagreement in disagreements:
                print(f"{version}, seed {seed}: {disagreement}", flush=True)
            print(f"{version}: {totals['pods']} pods", file=sys.stderr, flush=True)
    print(f"{version}: {', '.join(f'{n} {name}' for name, n in totals.items())}", flush=True)
    return totals["disagreements"]


def run_devices(version, pods, first_seed):
    totals = Counter(disagreements=0)
    seeds = range(first_seed, first_seed + -(-pods // 100))
    for sharing in (False, True):
        with device_recorder(version, sharing=sharing) as record:
            for seed in seeds[sharing::2]:
                counts, disagreements = compare_devices(record(seed, 100))
                totals.update(counts, clusters=1, disagreements=len(disagreements))
                for disagreement in disagreements:
                    print(f"{version}, DRA, seed {seed}: {disagreement}", flush=True)
    print(f"{version}, DRA: {', '.join(f'{n} {name}' for name, n in totals.items())}", flush=True)
    return totals["disagreements"]


def run_scenes(seeds):
    totals = Counter(disagreements=0)
    with live_cluster() as live, live.running_controllers("daemonset"):
        for seed in seeds:
            predicted, real, disagreements = play(live, seed)
            width = predicted["most"] - predicted["least"]
            totals.update(scenes=1, stranding=real > 0, exact=not width, width=width)
            totals.update(disagreements=len(disagreements))
            print(f"scene {seed}: {real} in {predicted}", file=sys.stderr, flush=True)
            for disagreement in disagreements:
                print(disagreement, flush=True)
    print(f"what if: {', '.join(f'{name} {n}' for name, n in totals.items())}", flush=True)
    return totals["disagreements"]


def main():
    parser = argparse.ArgumentParser(description="Compare our model with the real kube-scheduler.")
    parser.add_argument("--kubernetes", nargs="+", default=["1.34.3", "1.31.4"], metavar="VERSION")
    parser.add_argument("--pods", type=int, default=10_000, help="for each version")
    parser.add_argument("--device-pods", type=int, default=5000, help="with DRA, on 1.34")
    parser.add_argument("--scenes", type=int, default=200, help="in which nodes go or come")
    parser.add_argument("--pods-per-cluster", type=int, default=250)
    parser.add_argument("--seed", type=int, default=1, help="of the first cluster")
    options = parser.parse_args()
    if min(options.pods + 1, options.pods_per_cluster) < 1:
        parser.error("--pods must be at least 0, and --pods-per-cluster at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the control plane is stopped
    clusters = -(-options.pods // options.pods_per_cluster)
    seeds = range(options.seed, options.seed + clusters)
    versions = options.kubernetes if options.pods else ()
    faults = [run(version, seeds, options.pods_per_cluster) for version in versions]
    if options.scenes:
        faults.append(run_scenes(range(options.seed, options.seed + options.scenes)))
    if options.device_pods:
        faults.append(run_devices(KUBERNETES_VERSION, options.device_pods, options.seed))
    return 1 if any(faults) else 0


if __name__ == "__main__":
    sys.exit(main())
