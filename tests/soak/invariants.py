"""What must be true after every run, judged from the proxy's and the kubelet's records."""

from collections import Counter

from tests.execution.running import EVICTION, LEASE, detached, fenced, is_surge_patch
from tests.soak.clusters import GPU_ONLY, SPARED
from tests.soak.troubles import KILLS, ORDINARY, PASSING, THEIRS

_MAY_WRITE = {"pods/eviction", "nodes", "leases", "configmaps", "events"}


def victims(live):
    """The pods whose eviction the server accepted, as the kubelet saw them leave."""
    left = {(pod.namespace, pod.name): pod for pod in live.kubelet.left}
    accepted = [request for request in live.proxy.seen(*EVICTION) if request.status == 201]
    return [left[request.namespace, request.name] for request in accepted]


def returned(live, troubles):
    """Replacements on their victim's node, where no one else made pods of that app."""
    moves = [move for move in live.kubelet.moves if move.app not in troubles.churned]
    return [move for move in moves if move.source == move.target]


def broken(live, case, policy, troubles, happened, run, journal):
    """The names of the invariants that are broken. `run` is None if it failed before starting."""
    gone, budgets = victims(live), policy.budgets
    ours = Counter(pod.app for pod in gone)
    calm = {app for app in ours if app not in troubles.churned}
    replacements = {move.replacement for move in live.kubelet.moves if move.app in calm}
    reported = Counter(each.result for each in run.evictions) if run else Counter()
    stays = {entry["pod"] for entry in journal if entry["action"] == "detached"}
    blind = not set(KILLS).isdisjoint(happened)
    kept = {
        "no pod is evicted twice": len(set(gone)) == len(gone),
        "no replacement is evicted": not replacements & {pod.name for pod in gone},
        "no protected pod is evicted": SPARED not in ours and "namesake" not in ours,
        "the total budget": len(gone) <= budgets.total,
        "the budget of a node": _most(pod.node for pod in gone) <= budgets.per_node,
        "that of a namespace": _most(pod.namespace for pod in gone) <= budgets.per_namespace,
        "one pod down, or what the PDB allows": all(
            live.kubelet.most_down[app] <= case.may_be_down.get(app, 1) for app in calm
        ),
        "pods are only evicted or surged": all(
            r.resource in _MAY_WRITE or is_surge_patch(r) for r in live.proxy.writes()
        ),
        "a pod stays detached only after a kill, or is named": blind
        or all(f"shop/{n}" in stays or f"team/{n}" in stays for n in detached(live)),
        "the report has every eviction": 0
        <= len(gone) - reported["evicted"]
        <= reported["unknown"],
        "a stop lets at most the eviction under way through": troubles.stopped_after is None
        or len(gone) <= troubles.stopped_after + 1,
        "fences are lifted, or named": set(fenced(live))
        <= set(run.fences_left if blind and run else ()),
        "the Lease is given back": blind or not run or run.id not in _holder(live),
    }
    kept["no halt for nodes that it did not use"] = not (
        run and run.halt and run.halt.code == "nodes_unready"
    )
    if set(happened) <= {*PASSING, *ORDINARY}:
        kept["passing faults and unrelated events do not end a run"] = (
            run is not None and run.halt is None
        )
        kept["undisturbed, each pod lands as proven"] = not returned(live, troubles) and not (
            run and any(each.missed for each in run.evictions)
        )
    return [name for name, true in kept.items() if not true]


def broken_drain(live, nodes, run, *, must_finish):
    """`must_finish` says that it had a plan, and met nothing but a kill or passing faults."""
    left = [p for p in live.items("/api/v1/pods") if p["spec"].get("nodeName") in nodes]
    says_done = run is not None and not (run.halt or run.skipped)
    kept = {
        "a drain that reports nothing has emptied its node": not (says_done and left),
        "the same drain carries on": not (must_finish and left),
    }
    return [name for name, true in kept.items() if not true]


def broken_after_release(live, troubles, journal):
    named = {e["pod"] for e in journal if e["action"] == "evict"}
    named |= {pod for e in journal if e["action"] == "undo" for pod in e["surplus"]}
    ended = [pod for pod in live.kubelet.left_ready if pod.app not in troubles.churned]
    taints = live.taints()
    theirs = [(name, THEIRS) for name in troubles.tainted]
    nodes = (node["metadata"]["name"] for node in live.items("/api/v1/nodes"))
    theirs += [(name, GPU_ONLY) for name in nodes if name.startswith("gpu")]
    kept = {
        "no fence outlasts release": not fenced(live),
        "no pod stays detached": not detached(live),
        "every Ready pod that ended is named in the journal": all(
            f"{pod.namespace}/{pod.name}" in named for pod in ended
        ),
        "no pod ends once it has opted out": troubles.opted_out.isdisjoint(p.name for p in ended),
        "no outage": set(live.kubelet.outages) <= troubles.churned,
        "other writers' taints survive": all(t in taints.get(name, ()) for name, t in theirs),
    }
    return [name for name, true in kept.items() if not true]


def _most(keys):
    return max(Counter(keys).values(), default=0)


def _holder(live):
    lease = live.admin.call_if_present("GET", LEASE) or {}
    return lease.get("spec", {}).get("holderIdentity", "")
