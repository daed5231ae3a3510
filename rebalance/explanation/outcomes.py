"""What a plan does for each goal, and what keeps it from doing more."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker, Code
from rebalance.plan.plan import Measure, Outcome, Step
from rebalance.solver.planner import Planner

_MORE_EVICTIONS = 20  # the step by which a plan says what a larger budget would buy


def goal_outcome(
    planner: Planner,
    goal: Goal[Any],
    steps: Sequence[Step],
    before: Mapping[str, int],
    left: Sequence[Blocker],
) -> Outcome:
    own = [step for step in steps if step.fix.goal == goal.name]
    gain = sum(step.fix.gain for step in own)
    bound, search = planner.bounds.get(goal.name, 0), planner.searches.get(goal.name)
    optimal = search is not None and gain == bound
    after = goal.figures() if steps else before
    cut_short = search is not None and search.timed_out
    return Outcome(
        goal=goal.name,
        measures=tuple(
            Measure(
                label=label, before=was, after=after[label], higher_is_better=goal.higher_is_better
            )
            for label, was in before.items()
        ),
        evictions=sum(len(step.moves) for step in own),
        gain=gain,
        bound=bound,
        gap=bound - gain,
        optimal=optimal,
        search="proven" if optimal else "out_of_time" if cut_short else "restricted",
        limit=_limit(planner, goal, left) if left else "",
    )


def _limit(planner: Planner, goal: Goal[Any], left: Sequence[Blocker]) -> str:
    codes = Counter(each.code for each in left)
    if Code.BUDGET_TOTAL in codes:
        search = planner.searches[goal.name]
        formulation = search.formulate(search.tiers()[0])
        if more := formulation.bound(planner.budgets.left() + _MORE_EVICTIONS):
            return f"{_MORE_EVICTIONS} more evictions could {goal.gains.format(f'up to {more}')}"
    code, count = codes.most_common(1)[0]
    return f"the rest is {'' if count == len(left) else 'mostly '}blocked by {code}"
