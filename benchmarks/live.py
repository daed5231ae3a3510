"""Plans and runs on a real control plane, against the time that only listing its pods takes."""

import json
import time
from functools import partial
from statistics import median_low

from benchmarks import gpu_trace, services
from benchmarks.measuring import Measured, measure, rebalance, show
from tests.harness.controlplane import free_port
from tests.harness.live import live_cluster

_TURNS = 11  # the API server's garbage collections make single times vary by half


def plan_and_run(shape, seed, upstream=None):
    with live_cluster() as live:
        kubeconfig = _loaded(live, list(services.objects(shape, seed)))
        programs = [partial(_listing, live), partial(rebalance, "plan", *kubeconfig)]
        programs += [partial(_upstream, upstream, live)] if upstream else []
        turns = [[program() for program in programs] for _ in range(_TURNS)]
        listing, plan, *others = (_median(each) for each in zip(*turns, strict=True))
        show(f"listing the pods of {shape.nodes:,} nodes", listing)
        show("plan, live", plan, listing, "the listing")
        for theirs in others:
            show("upstream's dry run", theirs, plan, "the plan")
        budget = ("--max-evictions", str(shape.budget), "--max-per-namespace", str(shape.budget))
        show("run, live", rebalance("run", "--execute", *kubeconfig, *budget), plan, "the plan")
        print(f"    {len(live.kubelet.moves)} evictions")


def run_trace(cluster, offline_plan):
    with live_cluster() as live:
        kubeconfig = _loaded(live, cluster)
        waiting = _waiting(live)
        run = rebalance("run", "--execute", *kubeconfig, *gpu_trace.BUDGETS)
        show("run, the GPU trace", run, offline_plan, "the plan")
        started = waiting - _waiting(live)
        print(f"    {len(live.kubelet.moves)} evictions started {started} of {waiting} jobs")


def _loaded(live, objects):
    """Returns the flags that lead to the cluster, once it is at rest."""
    live.load(objects)
    live.kubelet.settle(10)
    live.kubelet.forget()
    return "--kubeconfig", live.direct_kubeconfig


def _upstream(program, live):
    """With the plugin that does what our spread goal does, and the same budget."""
    plugin = "RemovePodsViolatingTopologySpreadConstraint"
    args = {"constraints": ["DoNotSchedule", "ScheduleAnyway"]}
    profile = {
        "name": "spread",
        "pluginConfig": [{"name": plugin, "args": args}],
        "plugins": {"balance": {"enabled": [plugin]}},
    }
    head = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    policy = live.folder / "upstream.json"
    policy.write_text(json.dumps(head | {"maxNoOfPodsToEvictTotal": 20, "profiles": [profile]}))
    files = f"--kubeconfig={live.direct_kubeconfig}", f"--policy-config-file={policy}"
    loopback = "--bind-address=127.0.0.1", f"--secure-port={free_port()}"
    return measure(program, "--dry-run", *files, *loopback)


def _listing(live):
    began = time.monotonic()
    live.admin.discard("/api/v1/pods")
    return Measured(time.monotonic() - began)


def _median(measured):
    seconds = median_low(each.seconds for each in measured)
    return next(each for each in measured if each.seconds == seconds)


def _waiting(live):
    return sum("nodeName" not in pod["spec"] for pod in live.pods())
