"""The full differential test: python -m tests.conformance"""

import argparse
import signal
import sys
from collections import Counter

from tests.conformance.comparing import compare
from tests.conformance.random_clusters import scenario
from tests.conformance.recording import recorder

_PODS_PER_CLUSTER = 100


def run(version, seeds):
    totals = Counter(disagreements=0)
    with recorder(version) as record:
        for seed in seeds:
            counts, disagreements = compare(record(scenario(seed, _PODS_PER_CLUSTER)))
            totals.update(counts, clusters=1, disagreements=len(disagreements))
            for disagreement in disagreements:
                print(f"{version}, seed {seed}: {disagreement}", flush=True)
            print(f"{version}: {totals['pods']} pods", file=sys.stderr, flush=True)
    print(f"{version}: {', '.join(f'{n} {name}' for name, n in totals.items())}", flush=True)
    return totals["disagreements"]


def main():
    parser = argparse.ArgumentParser(description="Compare our model with the real kube-scheduler.")
    parser.add_argument("--kubernetes", nargs="+", default=["1.34.3", "1.31.4"], metavar="VERSION")
    parser.add_argument("--pods", type=int, default=10_000, help="for each version")
    parser.add_argument("--seed", type=int, default=1, help="of the first cluster")
    options = parser.parse_args()
    if options.pods < 1:
        parser.error("--pods must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the control plane is stopped
    clusters = -(-options.pods // _PODS_PER_CLUSTER)
    seeds = range(options.seed, options.seed + clusters)
    return 1 if sum(run(version, seeds) for version in options.kubernetes) else 0


if __name__ == "__main__":
    sys.exit(main())
