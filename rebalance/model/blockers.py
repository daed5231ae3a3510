"""Why a finding is not fixed. Codes are a public contract; the wording may change."""

from enum import StrEnum

from rebalance.model.base import Frozen


class Code(StrEnum):
    """Each member is a stable code and its usual remedy."""

    remedy: str

    def __new__(cls, code: str, remedy: str) -> "Code":
        member = str.__new__(cls, code)
        member._value_ = code
        member.remedy = remedy
        return member

    # Budgets.
    BUDGET_TOTAL = "budget_total", "raise --max-evictions, or run again"
    BUDGET_NODE = "budget_node", "raise --max-per-node"
    BUDGET_NAMESPACE = "budget_namespace", "raise --max-per-namespace, or run again"
    TIME_LIMIT = "time_limit", "raise --time-limit"
    TOO_COSTLY = "too_costly", "raise maxEvictionsPerSlot in the policy"

    # The proof.
    NO_SPOT = "no_spot", "add room where it is needed, or relax the pod's constraints"
    NOT_ATTRACTED = "not_attracted", "make the rule hard, or weaken what pulls the pod back"
    NOT_BETTER = "not_better", "relax one of the rules that conflict"
    GAP_TAKEN = "gap_taken", "give the pod a higher priority than the pods that would take its room"
    WOULD_PREEMPT = "would_preempt", "let the scheduler preempt, or set preemptionPolicy: Never"
    TOO_MANY_OUTCOMES = "too_many_outcomes", "allow more fences, or free more room"
    MODEL_CHANGE = "model_change", "set gpus.allowModelChange to true"
    STALE = "stale", "make a new plan"
    PARTIAL_SNAPSHOT = "partial_snapshot", "take a full snapshot with `rebalance snapshot`"

    # Waiting pods that no eviction would start.
    SHORT_OF_CAPACITY = "short_of_capacity", "add nodes, or lower the pod's requests"
    HELD_BY_CONSTRAINT = "held_by_constraint", "see `rebalance explain` for the pod"

    # Protections, and replacements that cannot be predicted.


class Blocker(Frozen, frozen=True):
    code: str
    subject: str  # namespace/name of a pod or workload, or a node's name
    message: str
    remedy: str = ""
    goal: str = ""


def blocker(code: Code, subject: str, message: str, remedy: str = "") -> Blocker:
    return Blocker(code.value, subject, message, remedy or code.remedy)
