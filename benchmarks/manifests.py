"""Times `plan -f` on very large manifests, against its time limit."""

import json

from benchmarks.measuring import rebalance
from benchmarks.mixed import mixed
from tests.harness.objects import Cluster

_LIMIT_SECONDS = 5


def against_limit(path, nodes, seed):
    """The manifests grow with the cluster, which is 60% full."""
    mixed(nodes, seed, 0.6).write(path)
    manifest, saved = path.with_name("manifest.json"), path.with_name("plan.json")
    for name, jobs in _manifests(nodes).items():
        manifest.write_text(json.dumps(jobs))
        flags = "-f", manifest, "--out", saved, "--time-limit", f"{_LIMIT_SECONDS}s"
        measured = rebalance("plan", "--snapshot", path, *flags)
        searched = measured.phases["Planning"] + measured.phases.get("Looking for options", 0)
        answer = next((each["code"] for each in json.loads(saved.read_text())["blockers"]), "room")
        print(
            f"plan -f, {nodes:,} nodes, {name}: searched for {searched:.1f} s,"
            f" x{searched / _LIMIT_SECONDS:.1f} of the limit; in all {measured.seconds:.1f} s"
            f" and {measured.cpu_seconds:.1f} CPU s; {answer}",
            flush=True,
        )


def _manifests(nodes):
    few, many = 2 * nodes, 15 * nodes
    return {
        f"a Job of {few:,} small pods": [_job("few", few, 10)],
        f"a Job of {many:,} small pods": [_job("many", many, 10)],
        f"a Job of {many:,} pods of 2 cores": [_job("large", many, 2000)],
        f"{many // 2:,} Jobs of 2 pods": [_job(f"j{n}", 2, 10 + n % 50) for n in range(many // 2)],
    }


def _job(name, pods, millicores):
    return Cluster().controller("Job", name, pods, cpu=millicores / 1000, memory=1 / 128)
