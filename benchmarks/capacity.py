"""Times `capacity` against `plan`, in alternating turns."""

from statistics import median

from benchmarks import services
from benchmarks.measuring import rebalance
from benchmarks.mixed import mixed

_TURNS = 3


def compare(path, nodes, seed):
    services.write(services.Shape("uniform", nodes), path, seed)
    against_plan(f"{nodes:,} uniform nodes", path)
    for fill in (0.6, 0.95):
        against_plan(
            f"{nodes:,} mixed nodes, {fill:.0%} full", mixed(nodes, seed, fill).write(path)
        )


def against_plan(name, path):
    turns = [
        [rebalance(command, "--snapshot", path).seconds for command in ("plan", "capacity")]
        for _ in range(_TURNS)
    ]
    plan, capacity = map(median, zip(*turns, strict=True))
    print(f"capacity, {name}: {capacity:.1f} s, x{capacity / plan:.1f} of plan's {plan:.1f} s")
