"""Why a gang may not be restarted, whatever holds for each of its members."""

from collections import Counter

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

_CONSENT = f'annotate {{}} with {EVICT}: "true"'


def gang_refusal(
    placement: Placement, policy: Policy, pod: Pod, strategy: Strategy, *, may_restart: bool
) -> Blocker | None:
    """`may_restart` says that the goal is worth the restart of a gang."""
    if strategy is not Strategy.SUSPEND and (refused := _role_refusal(pod)):
        return refused
    if (gang := placement.shared(Units).gang_of(pod)) is None:
        return None
    code, lead = Code.GANG_MEMBER, f"it is a member of the gang of {gang.name}"
    if gang.marked:
        lead = f"it is a member of the {gang.marked.system} gang {gang.marked.name}"
    elif gang.queued and gang.size > 1:
        code = Code.MULTI_POD_WORKLOAD
        lead = f"it is one of {gang.size} pods that Kueue admitted together"
    elif gang.is_pinned:
        code, lead = Code.TOPOLOGY_PINNED, f"Kueue has placed its {gang.name}"
    if is_linked(pod) or (gang.queued and gang.queued.is_owned_by_pods):
        return blocker(code, pod.key, lead)
    why, remedy = _obstacle(placement, policy, gang, may_restart=may_restart)
    if why:
        return blocker(code, pod.key, f"{lead}, which {why}", remedy)
    return _pdb_refusal(placement, gang, pod)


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
        if (other := units.of(each)) is None or other.name != gang.name:
            return f"cannot be restarted together with {each.key}", ""
    return "", ""


def _pdb_refusal(placement: Placement, gang: Unit, pod: Pod) -> Blocker | None:
    """A PDB that allows only some of the evictions would split the gang."""
    index = placement.shared(PdbIndex)
    covered = Counter(pdb for each in gang.members if each.ready for pdb in index.covering(each))
    for pdb, count in covered.items():
        if 0 < pdb.disruptions_allowed < count:  # each member is refused by one that allows none
            allows = f"PDB {pdb.name} allows {pdb.disruptions_allowed} of them"
            message = f"{count} members of {gang.name} would have to stop together, and {allows}"
            return blocker(Code.PDB_EXHAUSTED, pod.key, message, "loosen the PDB")
    return None
