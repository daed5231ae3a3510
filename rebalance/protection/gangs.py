"""Why a gang may not be restarted, whatever holds for each of its members."""

from collections import defaultdict
from functools import lru_cache, partial

from rebalance.controllers.owners import controller_of
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.conventions.gangs import RAY_REPLICA, RAY_WORKER, is_linked
from rebalance.model.conventions.well_known import COORDINATORS
from rebalance.model.pods import Pod
from rebalance.placement.placement import Placement
from rebalance.plan.strategy import Strategy
from rebalance.policy.schema import Policy
from rebalance.protection import lost_work
from rebalance.protection.markers import EVICT, opts_in
from rebalance.protection.pdbs import PdbIndex
from rebalance.protection.units import Unit, Units, is_lone_ray_worker

_REMEMBERED = 256  # gangs
_CONSENT = f'annotate {{}} with {EVICT}: "true"'


class GangRules:
    """One policy's rules for gangs, judged on the placement as it is at each call."""

    def __init__(self, placement: Placement, policy: Policy) -> None:
        self._placement, self._units = placement, placement.shared(Units)
        # Each member asks the same, and a unit is made anew whenever the placement changes.
        self._obstacle = lru_cache(_REMEMBERED)(partial(_obstacle, placement, policy))
        self._covered = lru_cache(_REMEMBERED)(partial(_covered, placement))

    def refusal(self, pod: Pod, strategy: Strategy, *, may_restart: bool) -> Blocker | None:
        """`may_restart` says that the goal is worth the restart of a gang."""
        if strategy is not Strategy.SUSPEND and (refused := _role_refusal(pod)):
            return refused
        if (gang := self._units.gang_of(pod)) is None:
            return None
        code, lead = _membership(gang)
        if pod.finished or is_linked(pod) or (gang.queued and gang.queued.is_owned_by_pods):
            return blocker(code, pod.key, lead)
        why, remedy = self._obstacle(gang, may_restart=may_restart)
        if why:
            return blocker(code, pod.key, f"{lead}, which {why}", remedy)
        return self._pdb_refusal(gang, pod)

    def _pdb_refusal(self, gang: Unit, pod: Pod) -> Blocker | None:
        """A PDB that allows only some of the evictions would split the gang."""
        for example, count in self._covered(gang):
            pdb = self._placement.shared(PdbIndex).covering(example)[0]  # with its present status
            if 0 < pdb.disruptions_allowed < count:  # one that allows none refuses each member
                together = f"{count} members of {gang.name} would have to stop together"
                message = f"{together}, and PDB {pdb.name} allows {pdb.disruptions_allowed}"
                return blocker(Code.PDB_EXHAUSTED, pod.key, message, "loosen the PDB")
        return None


def _membership(gang: Unit) -> tuple[Code, str]:
    if marked := gang.marked:
        return Code.GANG_MEMBER, f"it is a member of the {marked.system} gang {marked.name}"
    if gang.queued and gang.size > 1:
        return (
            Code.MULTI_POD_WORKLOAD,
            f"it is one of {gang.size} pods that Kueue admitted together",
        )
    if gang.is_pinned:
        return Code.TOPOLOGY_PINNED, f"Kueue has placed its {gang.name}"
    return Code.GANG_MEMBER, f"it is a member of the gang of {gang.name}"


def _role_refusal(pod: Pod) -> Blocker | None:
    if pod.finished:
        return None
    for (key, value), role in COORDINATORS.items():
        if pod.labels.get(key) == value:
            return blocker(Code.GANG_MEMBER, pod.key, f"it is {role}, which would end with it")
    if RAY_REPLICA in pod.labels:
        message = "it is one host of a Ray replica, and KubeRay would delete the others"
        return blocker(Code.GANG_MEMBER, pod.key, message)
    if RAY_WORKER in pod.labels.items() and not is_lone_ray_worker(pod):
        remedy = f"if its tasks and actors can be run again, {_CONSENT.format('the pod')}"
        return blocker(Code.GANG_MEMBER, pod.key, "it is a worker of a Ray cluster", remedy)
    return None


def _obstacle(
    placement: Placement, policy: Policy, gang: Unit, *, may_restart: bool
) -> tuple[str, str]:
    """What completes "the gang ...", and its remedy. Both are empty if it may restart."""
    units = placement.shared(Units)
    if not may_restart:
        return "is restarted only for a waiting pod or a drain", "wait for the gang to finish"
    silent = [each for each in gang.members if not opts_in(each)]
    if not all(map(units.job_of, silent)):
        remedy = f"if it may be restarted as a whole, {_CONSENT.format('all its pods')}"
        return "is not a job, and has not consented to a restart", remedy
    prices = [lost_work.price(placement, policy, each) for each in silent]
    if why := lost_work.objection(policy, prices):
        return why, lost_work.remedy(policy, prices)
    running = sum(each.node in placement.index and not each.terminating for each in gang.members)
    if running < (size := max(gang.size, len(gang.members))):
        return f"has only {running} of its {size} members on a node", "wait until it is whole"
    for each in gang.members:
        controller = controller_of(placement.snapshot, each)
        if controller and (terms := controller.job) and terms.is_ring and terms.succeeded:
            return "has a member that has finished, and would not return", "wait for it to end"
        if (other := units.of(each)) is None or other.name != gang.name:
            return f"cannot be restarted together with {each.key}", ""
    return "", ""


def _covered(placement: Placement, gang: Unit) -> list[tuple[Pod, int]]:
    """For each PDB, one of the Ready members that it covers, and their number."""
    index, found = placement.shared(PdbIndex), defaultdict[str, list[Pod]](list)
    for each in (member for member in gang.members if member.ready):
        for pdb in index.covering(each)[:1]:
            found[pdb.key].append(each)
    return [(pods[0], len(pods)) for pods in found.values()]
