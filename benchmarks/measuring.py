"""Runs one program and takes its time, its peak memory and the phases that it logs."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

REBALANCE = str(Path(sys.executable).with_name("rebalance"))
# A child's peak includes its parent's size at the fork, so a small process starts the program.
_LAUNCHER = """
import json, resource, subprocess, sys, time
began = time.monotonic()
status = subprocess.run(sys.argv[2:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
figures = [time.monotonic() - began, used.ru_maxrss, used.ru_utime + used.ru_stime]
json.dump(figures, open(sys.argv[1], "w"))
sys.exit(status)
"""
# An installed package has its bytecode, so a checkout must be allowed to keep its own.
_UNWANTED = ("KUBECONFIG", "KUBERNETES_", "PYTHONDONTWRITEBYTECODE")
_PEAK_UNITS_A_MIB = 1024**2 if sys.platform == "darwin" else 1024


class Measured(NamedTuple):
    seconds: float
    mib: float | None = None
    phases: dict | None = None
    cpu_seconds: float = 0


def measure(*command):
    with tempfile.TemporaryDirectory() as home:
        env = {k: v for k, v in os.environ.items() if not k.startswith(_UNWANTED)}
        report = Path(home, "report.json")
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, report, *command],
            env=env | {"HOME": home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
        seconds, peak, cpu_seconds = json.loads(report.read_text())
    logged = [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]
    phases = {line["work"]: line["seconds"] for line in logged if "work" in line}
    return Measured(seconds, peak / _PEAK_UNITS_A_MIB, phases, cpu_seconds)


def rebalance(*arguments):
    return measure(REBALANCE, *arguments, "-v", "--log-format", "json")


def json_load(path):
    return measure(sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", path)


def show(name, measured, baseline=None, against=""):
    line = f"{name:<34}{measured.seconds:7.2f} s"
    line += f" {measured.mib:6.0f} MiB" if measured.mib else ""
    if baseline:
        line += f"   time x{measured.seconds / baseline.seconds:.2f}"
        line += f", memory x{measured.mib / baseline.mib:.2f}" if baseline.mib else ""
        line += f" of {against}"
    print(line, flush=True)
    if measured.phases:
        print("    " + "; ".join(f"{work} {took} s" for work, took in measured.phases.items()))
