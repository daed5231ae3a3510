"""Prints a JSON line for each run, and then the totals. Exit status 1 if an invariant broke.

A seed fixes a cluster, its policies and its troubles. Timing and the scheduler's ties stay free.
"""

import argparse
import itertools
import json
import logging
import random
import signal
import sys
import time
from collections import Counter

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.reads.reading import Reading
from rebalance.commands.release import lift_fences, undo_surges
from rebalance.execution.journal import Journal
from rebalance.execution.runner import execute
from rebalance.execution.state.state_store import StateStore
from rebalance.explanation.plans import make_plan
from rebalance.model.errors import ClusterError
from rebalance.plan.request import POLICY_GOALS, DrainRequest
from tests.execution.running import LEASE, policy_of, shorten_lease
from tests.harness.live import live_cluster
from tests.harness.objects import is_ready
from tests.harness.waiting import wait_until
from tests.soak import invariants
from tests.soak.clusters import random_case, random_drain, random_policy
from tests.soak.troubles import KILLS, PASSING, Troubles, random_troubles

RUNS_A_CLUSTER = 4  # each finds what the runs and the churn before it have left
PATIENCE = 120  # for an API server to restart on a busy machine


def soak_cluster(live, seed):
    rng = random.Random(seed)
    case = random_case(rng)
    live.reset()
    live.load(case.cluster)
    api, direct = connect(live.kubeconfig), connect(live.direct_kubeconfig)
    api.patience = PATIENCE
    with Informer(Reading(api)) as informer:
        for _ in range(RUNS_A_CLUSTER):
            began = time.monotonic()
            row = soak_once(live, case, rng, api, direct, informer)
            yield {"seed": seed, **row, "seconds": round(time.monotonic() - began, 1)}


def soak_once(live, case, rng, api, direct, informer):
    nodes = random_drain(rng, live)
    request = DrainRequest(nodes) if nodes else POLICY_GOALS
    policy = policy_of(**random_policy(rng, nodes))
    memory = StateStore(direct, policy.guards)
    troubles = Troubles(live, case, rng, memory, api)
    live.kubelet.start_seconds, live.kubelet.stop_seconds = rng.uniform(0, 0.2), rng.uniform(0, 0.3)
    live.kubelet.forget()
    live.proxy.requests = []
    (path := live.folder / "journal.jsonl").write_text("")
    journal, plans = Journal((path,)), []

    def entries():
        return [json.loads(line) for line in path.read_text().splitlines()]

    def run_once(**options):
        try:
            informer.drain()
            plans.append(make_plan(informer.snapshot(), policy, request))
            return execute(api, informer, plans[-1], journal=journal, **options)
        except ClusterError:
            return None

    for name in random_troubles(rng):
        troubles.arm(name)
    replan_within = 10 if nodes else rng.choice([10, 10, None])
    run = run_once(interrupted=troubles.interrupted, replan_within=replan_within)
    happened = troubles.happened()
    live.proxy.heal()
    api.patience = PATIENCE
    live.catch_up()
    broken = invariants.broken(live, case, policy, troubles, happened, run, entries())
    evictions, returned = len(invariants.victims(live)), len(invariants.returned(live, troubles))
    last = run
    if not set(KILLS).isdisjoint(happened) and (nodes or rng.random() < 0.6):
        await_watches(informer)
        shorten_lease(live)
        last = run_once(replan_within=10)
    if nodes:
        is_calm = bool(plans and plans[0].moves) and set(happened) <= {*PASSING, *KILLS}
        broken += invariants.broken_drain(live, nodes, last, must_finish=is_calm)
    lift_fences(direct)
    undone = undo_surges(direct, policy.guards, journal)
    live.kubelet.settle(0.3 if undone else 0)
    row = {
        "troubles": happened,
        "end": "not started" if run is None else run.halt.code if run.halt else "done",
        "drains": len(nodes),
        "evictions": evictions,
        "surges": [e.result for e in run.evictions if e.strategy == "surge"] if run else [],
        "next_run": [e.result for e in last.evictions if e.strategy == "surge"]
        if last and last is not run
        else [],
        "released": list(undone.values()),
        "missed": sum(each.missed for each in run.evictions) if run else 0,
        "returned": returned,
        "skipped": [each.code for each in run.skipped] if run else [],
        "broken": broken + invariants.broken_after_release(live, troubles, entries()),
    }
    for name in nodes:
        live.patch(live.node(name), {"spec": {"unschedulable": None}})
    if not set(happened) <= set(PASSING) or row["end"] != "done":
        recover(live, memory)
    await_watches(informer)
    return row


def await_watches(informer):
    """A request that was under way at a cut keeps its patience, so the cut may outlast theirs."""
    wait_until(lambda: is_current(informer), PATIENCE)


def is_current(informer):
    try:
        informer.drain()
    except ClusterError:
        return False
    return informer.connected


def recover(live, memory):
    """Does what an operator would before the next run, and lets the churn play out."""
    memory.resume()
    live.admin.call_if_present("DELETE", LEASE)
    live.kubelet.start_seconds = 0

    def at_rest():
        pods = live.items("/api/v1/pods")
        leaving = [pod for pod in pods if "deletionTimestamp" in pod["metadata"]]
        starting = [pod for pod in pods if "nodeName" in pod["spec"] and not is_ready(pod)]
        for pod in starting:
            if pod not in leaving:
                live.kubelet.make_ready(pod)
        return not (leaving or starting)

    wait_until(lambda: at_rest() and (live.kubelet.settle(0.3) or at_rest()), PATIENCE)


def totals(rows):
    summed = ("drains", "evictions", "missed", "returned", "seconds")
    listed = ("troubles", "surges", "next_run", "released", "skipped", "broken")
    return {
        "runs": len(rows),
        **{key: round(sum(row[key] for row in rows)) for key in summed},
        "ends": Counter(row["end"] for row in rows),
        **{key: Counter(each for row in rows for each in row[key]) for key in listed},
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument(
        "--seed", type=int, default=1, help="of the first cluster; the rest count up"
    )
    parser.add_argument("--verbose", action="store_true", help="show what each run logs")
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO if given.verbose else logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the control plane is stopped
    rows = []
    with live_cluster() as live:
        clusters = (soak_cluster(live, seed) for seed in itertools.count(given.seed))
        for row in itertools.islice(itertools.chain.from_iterable(clusters), given.runs):
            rows.append(row)
            print(json.dumps(row), flush=True)
    print(json.dumps(totals(rows), indent=2))
    return int(any(row["broken"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
