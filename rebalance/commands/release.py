"""`release`: lifts fences and undoes surges, outside any run."""

import time

from rebalance.cluster.client.api import Api
from rebalance.cluster.reads.reading import Reading
from rebalance.cluster.writes import fences
from rebalance.cluster.writes.detaching import detached_pods
from rebalance.execution.installations import Installations
from rebalance.execution.journal import Journal
from rebalance.execution.surge_standing import standing_of
from rebalance.execution.surge_undoing import undo
from rebalance.policy.schema import Guards


def lift_fences(api: Api, others: Installations | None = None) -> list[str]:
    """Returns the nodes whose fence it has lifted. Those that `others` need stay."""
    standing = fences.standing(api).items()
    nodes = sorted(n for n, each in standing if not (others and others.needs(each, time.time())))
    fences.lift(api, nodes)
    return nodes


def undo_surges(
    api: Api, guards: Guards, journal: Journal, others: Installations | None = None
) -> dict[str, str]:
    """Returns what became of each detached pod. Those that `others` are surging stay."""
    pods = [p for p in detached_pods(api) if not (others and others.is_surging(p, time.time()))]
    if not pods:
        return {}
    snapshot = Reading(api).snapshot()
    return {pod.key: undo(api, journal, standing_of(snapshot, pod, guards)) for pod in pods}
