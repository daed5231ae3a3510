"""What a pod that a run counts on can do wrong, as seen from one change of its status."""

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.protection.jobs import is_job_pod


def replacement_fault(victim: Pod, pod: Pod, *, was_ready: bool) -> Blocker | None:
    """A pod that someone deletes is not at fault, and nor is a Job's that is ending well."""
    if pod.terminating or pod.phase == "Succeeded":
        return None
    who = f"{pod.key}, which replaces {victim.name},"
    if pod.rejection:
        return rejected(who, pod)
    if pod.restarts or pod.init_restarts:
        return blocker(Code.RESTARTED, pod.key, f"{who} has restarted on {pod.node}{states(pod)}")
    ends_well = is_job_pod(pod) and pod.exit_codes == (0,)
    if pod.finished or (was_ready and not (pod.ready or ends_well)):
        how = "has failed" if pod.finished else "has stopped being Ready"
        message = f"{who} {how} on {pod.node}{states(pod)}"
        return blocker(Code.NOT_READY, pod.key, message, "look at the pod's logs")
    return None


def rejected(who: str, pod: Pod) -> Blocker:
    message = f"{who} was rejected by the kubelet of {pod.node} with {pod.rejection}"
    return blocker(Code.REJECTED, pod.key, message)


def states(pod: Pod) -> str:
    """To end a message with."""
    return f" ({', '.join(pod.states)})" if pod.states else ""
