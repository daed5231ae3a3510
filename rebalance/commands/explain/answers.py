"""The parts of an explanation that a name and a manifest have in common."""

from collections.abc import Iterable

from msgspec.structs import replace

from rebalance.demand.room_verdicts import LACKS_ROOM, WaitVerdict
from rebalance.explanation.remedies import cheapest_remedy
from rebalance.plan.plan import Plan
from rebalance.results.explanation import Answer, Explanation


def waiting_answer(
    subject: str, found: WaitVerdict, count: int, pods: Iterable[str] = ()
) -> Answer:
    code, message, remedy = found.code, found.message, found.remedy
    return Answer(subject, "waiting", code, message, remedy, count, tuple(pods), found.funnel)


def with_fix(explanation: Explanation, plan: Plan) -> Explanation:
    """Adds a plan made for the subject alone, or what keeps it empty."""
    fixable = [each for each in explanation.answers if each.verdict in LACKS_ROOM]
    remedy = cheapest_remedy(plan, sum(each.count for each in fixable))
    answers = (replace(a, remedy=remedy) if a in fixable else a for a in explanation.answers)
    return replace(
        explanation,
        answers=tuple(answers),
        fixes=explanation.fixes + plan.fixes,
        moves=explanation.moves + plan.moves,
        blockers=explanation.blockers + plan.blockers,
        options=explanation.options + plan.options,
        advice=explanation.advice + plan.advice,
    )
