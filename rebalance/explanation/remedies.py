"""The cheapest thing that would start what waits, in the one sentence that every command uses."""

import shlex
from collections.abc import Sequence

from rebalance.cli.flags import Flag
from rebalance.goals.pending import Pending
from rebalance.model.blockers import Blocker, Code
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted, gpu_time, listed
from rebalance.plan.plan import Move, Plan

_NAMED = 3
_LACKS_NODES = (Code.SHORT_OF_CAPACITY, Code.NO_SPOT, Code.NOT_FOUND)


def lacks_room(blocked: Blocker) -> bool:
    """Whether the blocker is of a waiting pod for which the solver looked for room."""
    is_searched = blocked.goal == Pending.name and bool(blocked.problem)
    return is_searched and blocked.code != Code.HELD_BY_CONSTRAINT


def waiting_subjects(snapshot: Snapshot, plan: Plan) -> list[str]:
    """What the plan leaves without room, in the order of the queue, with a pod as its workload."""
    subjects = [each.subject for each in plan.blockers if lacks_room(each)]
    pods = {pod.key: pod for pod in snapshot.pods if pod.waiting} if subjects else {}
    return list(dict.fromkeys(snapshot.workload_key(pods[s]) if s in pods else s for s in subjects))


def cheapest_remedy(plan: Plan, pods: int) -> str:
    """The plan was made for one subject with so many waiting pods, and has its options."""
    if plan.moves:
        starts = sum(len(fix.serves) for fix in plan.fixes)
        return offer(plan.moves, _which(starts, pods)) + _unless_rivals(plan)
    if plan.options:
        best = plan.options[0]
        return offer(best.moves, _which(best.starts, pods), best.flags)
    if not plan.blockers:
        return "it needs no eviction"
    first = plan.blockers[0]
    is_bought = plan.advice and first.code in _LACKS_NODES  # the advice then says how many
    ways = [*([] if is_bought else [first.remedy]), *plan.advice[:1]]
    return f"no moves are found for it: {first.reason}; {'; or '.join(ways)}"


def explain_command(subject: str) -> str:
    return shlex.join(["rebalance", "explain", subject])


def next_step(subject: str, plan: Plan | None) -> str:
    """The command that shows more, given the plan that was made for the subject, if one was."""
    if plan is None:
        return f"`{explain_command(subject)}` looks for the cheapest way to start it"
    if plan.moves:
        return f"see `{shlex.join(['rebalance', 'plan', Flag.FOR, subject])}`"
    return f"see `{explain_command(subject)}`"


def _unless_rivals(plan: Plan) -> str:
    """The subject's own pods, which the plan serves or is blocked for, are no rivals to it."""
    own = {name for fix in plan.fixes for name in fix.serves}
    own |= {each.subject for each in plan.blockers}
    named = (name for fix in plan.fixes for name in fix.rivals if name not in own)
    if not (rivals := list(dict.fromkeys(named))):
        return ""
    who = f"one of {listed(rivals, _NAMED)}" if len(rivals) > 1 else rivals[0]
    return f", unless {who} takes the room first"


def _which(starts: int, pods: int) -> str:
    return "start it" if starts >= pods else f"start {starts} of its pods"


def offer(moves: Sequence[Move], gain: str, flags: Sequence[str] = ()) -> str:
    """What the moves would gain and cost. `gain` completes "3 evictions would ..."."""
    text = f"{counted(len(moves), 'eviction')} would {gain}"
    if flags:
        text = f"with {shlex.join(flags)}, {text}"
    if down := list(dict.fromkeys(move.workload for move in moves if move.outage)):
        text += f" and take {listed(down, _NAMED)} down meanwhile"
    if lost := sum(move.lost_gpu_seconds for move in moves):
        text += f" and lose {gpu_time(lost)} of work"
    return text
