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
    # An init container may need another try. If it never succeeds, the time-out halts the run.
    if pod.restarts or (pod.has_restarted and (was_ready or pod.ready)):
        return blocker(Code.RESTARTED, pod.key, f"{who} has restarted on {pod.node}{states(pod)}")
    ends_well = is_job_pod(pod) and pod.exit_codes == (0,)
    where = f"on {pod.node}{states(pod)}"
    # A kubelet reports that a container has ended a second before it counts the restart.
    if was_ready and pod.exit_codes and not (pod.ready or pod.finished or is_job_pod(pod)):
        message = f"{who} has exited with status {max(pod.exit_codes)} {where}, and is restarting"
        return blocker(Code.RESTARTED, pod.key, message)
    if was_ready and not (pod.ready or ends_well):
        return blocker(Code.TURNED_UNREADY, pod.key, f"{who} has stopped being Ready {where}")
    if pod.finished:
        return blocker(Code.NOT_READY, pod.key, f"{who} has failed {where}", "look at its logs")
    return None


def rejected(who: str, pod: Pod) -> Blocker:
    message = f"{who} was rejected by the kubelet of {pod.node} with {pod.rejection}"
    return blocker(Code.REJECTED, pod.key, message)


def states(pod: Pod) -> str:
    """The states of the pod's containers, in brackets, for the end of a message."""
    return f" ({', '.join(pod.states)})" if pod.states else ""
