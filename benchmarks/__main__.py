"""Prints each figure with its ratio to a baseline from the same run."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import capacity, gpu_trace, live, manifests, replay, services
from benchmarks.measuring import REBALANCE, json_load, measure, rebalance, show
from benchmarks.mixed import mixed
from benchmarks.training import comparison
from rebalance.model.errors import RebalanceError
from rebalance.policy.reading import load_policy

DEMO = Path(__file__).parent.parent / "snapshots/demo.json"


def start_up():
    python = measure(sys.executable, "-c", "pass")
    show("python, doing nothing", python)
    show("--help", measure(REBALANCE, "--help"), python, "python")
    show("the demo", rebalance("plan", "--snapshot", DEMO), python, "python")


def plan(path, *budgets):
    """The table, which is the dearest view, with the plan saved beside it to count what it does."""
    saved = path.with_name("plan.json")
    measured = rebalance("plan", "--snapshot", path, "--out", saved, *budgets)
    return measured, json.loads(saved.read_text())


def show_gains(made):
    gains = (f"{o['goal']} {o['gain']} of at most {o['bound']}" for o in made["outcomes"])
    print(f"    {len(made['moves'])} moves; gain: {', '.join(gains)}")


def scale(path, nodes, seed):
    def planned(shape):
        services.write(shape, path, seed)
        budget = str(shape.budget)
        return plan(path, "--max-evictions", budget, "--max-per-namespace", budget)

    fifth, made = planned(services.Shape("a fifth", nodes // 5))
    show(f"plan, {nodes // 5:,} nodes", fifth, json_load(path), "json.load")
    show_gains(made)
    plain, made = planned(services.Shape("plain", nodes))
    baseline = json_load(path)
    show(f"json.load, {path.stat().st_size / 1e6:.0f} MB", baseline)
    show(f"plan, {nodes:,} nodes", plain, baseline, "json.load")
    show_gains(made)
    show("  the same", plain._replace(phases=None), fifth, "a fifth the size")
    for shape in services.hard_shapes(nodes):
        measured, made = planned(shape)
        show(shape.name, measured, plain, "the plain one")
        show_gains(made)


def full_and_mixed(path, largest, first_seed):
    """With the default budget. The time is the whole command's, on all cores."""
    times = {nodes: [] for nodes in (50, 200, 500, 2000) if nodes <= largest}
    for nodes, own in times.items():
        for seed in range(first_seed, first_seed + 5):
            measured, made = plan(mixed(nodes, seed, fill=0.95).write(path))
            own.append(measured.cpu_seconds)
            planning = measured.phases["Planning"]
            print(
                f"mixed, {nodes:,} nodes, seed {seed}: {own[-1]:.1f} CPU s; planning {planning} s"
            )
            show_gains(made)
    every = [seconds for own in times.values() for seconds in own]
    for name, own in {**{f"{n:,} nodes": own for n, own in times.items()}, "all": every}.items():
        print(f"mixed, {name}: median {median(own):.1f} CPU s, at most {max(own):.1f}")


def trace(path, folder, seed, also_live):
    cluster = gpu_trace.fragmented(folder, seed)
    measured, made = plan(cluster.write(path), *gpu_trace.BUDGETS)
    show("plan, the GPU trace", measured, json_load(path), "json.load")
    show_gains(made)
    capacity.against_plan("the GPU trace", path)
    small = gpu_trace.fragmented(folder, seed, size=200, jobs=20)
    budgets = (*gpu_trace.BUDGETS, "--max-evictions", "40")
    plain, made = plan(small.write(path), *budgets)
    show("plan, 200 of its nodes", plain)
    show_gains(made)
    with_claims, made = plan(gpu_trace.with_claims(small).write(path), *budgets)
    show("  the same, through DRA", with_claims, plain, "the device plugin")
    show_gains(made)
    if also_live:
        live.run_trace(cluster, measured)


def training(options):
    seeds = range(options.seed, options.seed + options.seeds)
    try:
        policy = load_policy(options.policy).policy
        comparison.compare(options.jobs, policy, seeds, may_skip=not options.every_run)
    except RebalanceError as error:
        raise SystemExit(str(error)) from error


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--nodes", type=int, default=5000, help="of the largest cluster; 0 skips it"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--trace", type=Path, help="the folder of cluster-trace-gpu-v2023's CSV files"
    )
    parser.add_argument(
        "--live",
        action="store_true",
        help="also on a control plane: the trace, and a fifth of --nodes",
    )
    parser.add_argument("--upstream", help="with --live, the upstream descheduler's program")
    jobs = parser.add_argument_group("the replay of training jobs, which is then all that runs")
    jobs.add_argument(
        "--jobs", type=Path, metavar="CSV", help="with submission_time, duration and num_gpu"
    )
    jobs.add_argument("--seeds", type=int, default=5, help="how many, counting from --seed")
    jobs.add_argument("--policy", type=Path, help="of the runs, in place of the default one")
    jobs.add_argument("--every-run", action="store_true", help="plan even if nothing can be gained")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if options.jobs:
        training(options)
        return
    if 0 < options.nodes < 250:
        parser.error("--nodes must be 0 or at least 250")
    start_up()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.json")
        if options.nodes:
            scale(path, options.nodes, options.seed)
            full_and_mixed(path, options.nodes, options.seed)
            manifests.against_limit(path, options.nodes // 5, options.seed)
            capacity.compare(path, options.nodes // 5, options.seed)
        if options.nodes and options.live:
            live.plan_and_run(
                services.Shape("live", options.nodes // 5), options.seed, options.upstream
            )
        if options.trace:
            trace(path, options.trace, options.seed, options.live)
            replay.compare(options.trace, range(options.seed, options.seed + 5))


if __name__ == "__main__":
    main()
