"""The parts of an explanation that a name and a manifest have in common."""

from collections.abc import Iterable

from msgspec.structs import replace

from rebalance.demand.room_verdicts import LACKS_ROOM, VerdictCode, WaitVerdict
from rebalance.plan.plan import Plan
from rebalance.results.explanation import Answer, Explanation


def waiting_answer(
    subject: str, found: WaitVerdict, count: int, pods: Iterable[str] = ()
) -> Answer:
    code, message, remedy = found.code, found.message, found.remedy
    return Answer(subject, "waiting", code, message, remedy, count, tuple(pods), found.funnel)


def with_fix(explanation: Explanation, plan: Plan) -> Explanation:
    """Adds a plan made for the subject alone, or what keeps it empty."""
    if plan.moves:
        remedy = "make the moves below"
    elif plan.options:
        remedy = "the policy allows no moves that would start it; choose an option below"
    else:
        remedy = "no moves that can be proven would start it; see what blocks them"

    def advised(answer: Answer) -> Answer:
        fixable = answer.verdict in (VerdictCode.FRAGMENTED, VerdictCode.TOPOLOGY) or (
            plan.moves and answer.verdict in LACKS_ROOM
        )
        return replace(answer, remedy=remedy) if fixable else answer

    return replace(
        explanation,
        answers=tuple(map(advised, explanation.answers)),
        fixes=explanation.fixes + plan.fixes,
        moves=explanation.moves + plan.moves,
        blockers=explanation.blockers + plan.blockers,
        options=explanation.options + plan.options,
        advice=explanation.advice + plan.advice,
    )
