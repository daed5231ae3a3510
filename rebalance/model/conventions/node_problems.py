"""The words in which a node's conditions and its kubelet's rejections say that it is sick."""

import re
from functools import lru_cache

# Anyone may add a condition, and many that are true are harmless, such as GKE's SysctlChanged.
# These words cover those of the kubelet, of node-problem-detector and of the clouds' agents.
_TRUE_IF_SICK = re.compile(
    r"Pressure|Unavailable|Problem|Unhealthy|Deadlock|Read[Oo]nly|Corrupt|Frequent|Error|Fail|Fault"
    r"|Missing|Shutdown|Inactive|Flapping|Throttling|Exhausted|Offline|Oops|Xid|XID|Ecc|ECC"
    r"|^Gpu.*Watch$|^(?:VMEvent|Reboot|Redeploy|Terminate|Preempt)Scheduled$"
)
_FALSE_IF_SICK = re.compile(r"(?<!Not)(?<!^)(?:Ready|Healthy)$")  # such as EKS's KernelReady

OUT_OF = "OutOf"  # with the name of a resource, as in OutOfcpu
REJECTIONS = frozenset(
    {
        *("UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError"),
        *("NodeAffinity", "NodePorts", "TaintToleration", "NodeShutdown", "InvalidNodeInfo"),
        *("AppArmor", "SysctlForbidden", "PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch"),
        *("SupplementalGroupsPolicyNotSupported", "InitContainerRestartPolicyForbidden"),
        *("PodLevelResourcesNotSupported", "PodFeatureUnsupported"),
        *("VolumeAttachmentLimitExceeded", "UnexpectedPredicateFailureType", "UnknownReason"),
    }
)
"""The reasons of a Failed pod that its kubelet never admitted."""


@lru_cache(1024)
def sick_status(condition: str) -> str:
    """The status with which a condition of this type reports a problem; empty if none does."""
    if _FALSE_IF_SICK.search(condition):
        return "False"
    return "True" if _TRUE_IF_SICK.search(condition) else ""


def is_rejection(reason: str, *, has_containers: bool) -> bool:
    """Whether the kubelet refused the pod. Under pressure it says Evicted of those too."""
    refused = reason == "Evicted" and not has_containers
    return refused or reason in REJECTIONS or reason.startswith(OUT_OF)
