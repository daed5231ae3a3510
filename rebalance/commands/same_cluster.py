"""Refuses to compare what is of different clusters.

A context's name and a server's address are no evidence: both change, and both are reused.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from rebalance.cli.flags import Flag
from rebalance.files.reading import display_name
from rebalance.model.errors import InputError
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import timestamp
from rebalance.plan.plan import Plan

log = logging.getLogger(__name__)

_SKEW_SECONDS = 600  # kubectl lists one kind after another, and a node's clock may be ahead
_PSEUDONYM = re.compile("x[0-9a-f]{16}")


def require_one_cluster(paths: Sequence[str], first: Snapshot, second: Snapshot) -> None:
    both = " and ".join(map(display_name, paths))
    ids = first.origin.cluster_id, second.origin.cluster_id
    if all(ids):
        if ids[0] == ids[1]:
            return
        evidence = f"the UID of the namespace kube-system is {ids[0]} in one, {ids[1]} in the other"
        if any(map(_PSEUDONYM.fullmatch, ids)):
            advice = f"give the originals to `rebalance diff {Flag.REDACT}`"
            raise InputError(f"{both} cannot be compared, as they are not redacted alike; {advice}")
    elif _identities(first) & _identities(second):
        return
    elif sign := _other_system(first, second) or _unseen_node(first, second):
        evidence = f"they share no node, pod or workload, and {sign}"
    else:
        log.warning("%s share no node, pod or workload, so they may be of different clusters", both)
        return
    raise InputError(f"{both} are of different clusters: {evidence}. Give two of one cluster.")


def require_plan_of(path: Path, plan: Plan, paths: Sequence[str], both: Sequence[Snapshot]) -> None:
    names = " and ".join(map(display_name, paths))
    cluster_id = max(each.origin.cluster_id for each in both)
    if plan.cluster_id and cluster_id:
        if plan.cluster_id != cluster_id:
            raise InputError(
                f"{path} is a plan for another cluster than that of {names}: the UID of the "
                f"namespace kube-system is {plan.cluster_id} in the plan, and {cluster_id} in them"
            )
        return
    moved = {uid for move in plan.moves for uid in (move.uid, move.workload_id.uid)} - {""}
    if moved and not any(moved & _identities(each) for each in both):
        raise InputError(
            f"{path} is a plan for another cluster or time than that of {names}: "
            "they have none of the pods and workloads that it moves, by UID"
        )


def _identities(snapshot: Snapshot) -> set[object]:
    """What no other cluster has: UIDs, and each node's name with the second of its creation."""
    owners = (pod.owner for pod in snapshot.pods if pod.owner)
    uids = {each.uid for each in snapshot.pods} | {each.uid for each in owners}
    uids |= {each.uid for each in snapshot.workloads.values()}
    return {*(uids - {""}), *((node.name, node.created) for node in snapshot.nodes)}


def _other_system(first: Snapshot, second: Snapshot) -> str:
    """The DaemonSets and Deployments of kube-system outlast every node."""
    ours, theirs = _system_uids(first), _system_uids(second)
    key = min(ours.keys() & theirs.keys(), default=None)
    if key is None:
        return ""
    return f"a {key[0]} of kube-system has the UID {ours[key]} in one, {theirs[key]} in the other"


def _system_uids(snapshot: Snapshot) -> dict[tuple[str, str], str]:
    owners = (snapshot.top_owner(pod) for pod in snapshot.pods if pod.namespace == "kube-system")
    return {
        (each.kind, each.name): each.uid
        for each in owners
        if each and each.uid and each.kind in ("DaemonSet", "Deployment")
    }


def _unseen_node(first: Snapshot, second: Snapshot) -> str:
    """A node that replaced the earlier ones would have been made after they were seen."""
    earlier, later = sorted((first, second), key=lambda each: each.taken_at)
    oldest = min((node.created for node in later.nodes if node.created), default=earlier.taken_at)
    if not earlier.nodes or oldest >= earlier.taken_at - _SKEW_SECONDS:
        return ""
    made, taken = timestamp(oldest), timestamp(earlier.taken_at)
    return f"one has a node since {made} that the other, taken at {taken}, lacks"
