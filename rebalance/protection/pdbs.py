"""Which PDBs cover a pod, and what the eviction API would answer for it."""

from collections.abc import Mapping

from rebalance.model.base import Labels
from rebalance.model.pods import Pod
from rebalance.model.values.wording import counted
from rebalance.model.workloads import Pdb
from rebalance.placement.membership import Query, QueryIndex
from rebalance.placement.placement import Placement
from rebalance.plan.strategy import Strategy


class PdbIndex:
    """The PDBs of one placement. Get it with `placement.shared(PdbIndex)`."""

    def __init__(self, placement: Placement) -> None:
        self._index: QueryIndex[Pdb] = QueryIndex()
        self._statuses: Mapping[str, Pdb] = {}  # by key, those that are newer than the snapshot
        self._found: dict[tuple[str, Labels], list[Pdb]] = {}
        for namespace, pdbs in placement.snapshot.pdbs.items():
            for pdb in pdbs:
                if pdb.selector is not None:
                    self._index.add(Query.within(namespace, pdb.selector), pdb)

    def follow(self, statuses: Mapping[str, Pdb]) -> None:
        self._statuses = statuses

    def covering(self, pod: Pod) -> list[Pdb]:
        key = pod.namespace, pod.labels
        if key not in self._found:
            self._found[key] = sorted(self._index.matching(pod), key=lambda pdb: pdb.name)
        return [self._statuses.get(pdb.key, pdb) for pdb in self._found[key]]


def denial(pdb: Pdb, pod: Pod, strategy: Strategy = Strategy.EVICT) -> str:
    """Why the PDB would make the API refuse to evict the pod; empty if it would not."""
    if pod.phase == "Pending" or pod.finished:
        return ""
    healthy = pdb.current_healthy >= pdb.desired_healthy > 0
    if not pod.ready and (pdb.always_allow_unhealthy or healthy):
        return ""
    if pdb.unobserved:
        return f"PDB {pdb.name} has a change that its controller has not seen"
    if strategy.replaces_first and pdb.current_healthy >= pdb.desired_healthy:
        return ""  # it has one more healthy pod by the time of the eviction
    if pdb.disruptions_allowed <= 0:
        return (
            f"PDB {pdb.name} allows no disruption: "
            f"it needs {counted(pdb.desired_healthy, 'healthy pod')} and has {pdb.current_healthy}"
        )
    return ""
