"""The dry-run report."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import pandas as pd
from msgspec.structs import replace

from rebalance.cli.flags import Flag
from rebalance.explanation.remedies import explain_command, offer, waiting_subjects
from rebalance.goals.goal import Goal
from rebalance.goals.gpu_fragmentation import GpuFragmentation
from rebalance.goals.pending import Pending
from rebalance.goals.registry import goal_types
from rebalance.model.blockers import Blocker, Code
from rebalance.model.gpus.resources import is_gpu
from rebalance.model.values.durations import format_duration
from rebalance.model.values.quantities import format_resources
from rebalance.model.values.wording import counted, listed, sentence
from rebalance.plan.plan import Measure, Move, Outcome, Plan, Step
from rebalance.plan.request import DrainRequest, ReserveRequest
from rebalance.plan.strategy import Strategy
from rebalance.report import prices, sections, tables
from rebalance.report.left_pods import left_pods
from rebalance.report.options import SURGE_CAVEAT, option_notes
from rebalance.report.page import Block, Detail, Note, Page, note, table
from rebalance.results.result import Result

_NAMED = 4  # nodes of a landing set, fences, or victims that change model
_SEARCH_ENDED = {"restricted": " (no better plan found)", "out_of_time": " (out of time)"}
_HELD_AS = {
    "free": "free for",
    "in_use": "in use by",
    "emptying": "left to empty for",
    "reserved": "reserved for",
}


def plan_page(result: Result, plan: Plan, detail: Detail, next_command: str) -> Page:
    request = plan.request
    waiting = 0 if request.subject or not result.gpu_demand else result.gpu_demand.pods
    figures = [
        replace(each, label=tables.label(outcome.goal, each.label, each.before, waiting))
        for outcome in plan.outcomes
        for each in outcome.measures
    ]
    blocks = table("", tables.measures(figures if detail.is_full else (), "now"), None)
    if plan.policy.gpus.hourly_prices:
        blocks += table("GPUs", tables.pool_changes(result.pools, result.predicted_pools), None)
    blocks += fix_tables(plan, detail)
    blocks += note("Impact", _impact(plan, detail))
    blocks += note("Surge", _surges(plan, detail.rows))
    blocks += note("Worse", () if detail.is_full else _worse(figures))
    blocks += note("Holds", _holds(plan, detail.rows))
    blocks += note("Warning", plan.warnings, warns=True)
    if len({move.workload for move in plan.moves if move.lost_gpu_seconds}) > 1:
        blocks += note("Lost work", prices.by_job(plan.moves, detail.rows), warns=True)
    blocks += sections.packing(result.predicted_packing, "would take")
    blocks += note("Model", _model_changes(plan, detail.rows), warns=True)
    blocks += note("Rivals", _rivals(plan, detail.rows), detail.rows, warns=True)
    blocks += note(
        "Bound", [_bound(o) for o in plan.outcomes if _is_worth_telling(plan, o, detail)]
    )
    blockers = _blockers(plan, detail)
    # Where any one blocker is enough to stop it all, each is listed.
    rows = None if request.is_all_or_nothing else detail.rows
    blocks += sections.blocked(blockers, detail._replace(rows=rows))
    blocks += option_notes(
        plan.options, plan.advice, detail, is_brief=not (request.goal or detail.is_full)
    )
    if not request.goal and (subjects := waiting_subjects(result.before, plan)):
        line = f"for every way to start {subjects[0]}, with its pods and its price, run"
        blocks.append(Note("Detail", [line], command=explain_command(subjects[0])))
    blocks += sections.assumed(plan.assumptions, plan.policy, detail, result.before)
    has_work = plan.moves or plan.holds or (request.cordons and not plan.blockers)
    answer = [_answer(plan, len(blockers)), *_costs(plan, detail.rows), *_shortage(result, plan)]
    answer += left_pods(plan.left_pods, detail.rows)
    return Page(
        badge="Dry run",
        facts=[*sections.origin_facts(result.before), f"plan {short_hash(plan)}"],
        answer=sections.qualified(answer, result.before),
        tone="good" if plan.moves else "neutral",
        blocks=blocks,
        next_command=next_command if has_work else "",
    )


def short_hash(plan: Plan) -> str:
    return plan.hash[:8]


def fix_tables(plan: Plan, detail: Detail) -> list[Block]:
    """Fixes in a row that say the same, such as the steps of one spread, share a table."""
    blocks: list[Block] = []
    shown = 0
    alike = groupby(plan.steps(), lambda s: (s.fix.summary or s.fix.subject, s.fix.goal))
    for (summary, goal), group in islice(alike, detail.rows):
        steps = list(group)
        moves = [move for step in steps for move in step.moves]
        first, last = steps[0].fix.number, steps[-1].fix.number
        label = f"Fix {first}" if first == last else f"Fix {first}-{last}"
        gain = sum(step.fix.gain for step in steps)
        title = f"{summary} (improves {goal} by {gain})" if detail.wide else summary
        rows = [_proof(move) if detail.wide else _brief(move, plan) for move in moves]
        frame = tables.without_empty_columns(pd.DataFrame(rows))
        if not detail.wide and _names_the_source(steps):
            frame = frame.drop(columns="From")
        blocks += table(label, frame, detail.long_rows, title, is_fix=True)
        shown += len(steps)
    if rest := {fix.number for fix in plan.fixes[shown:]}:
        evictions = counted(sum(move.fix in rest for move in plan.moves), "eviction")
        fixes = counted(len(rest), "more fix", "more fixes")
        blocks += note("More", [f"{fixes} with {evictions}; {Flag.ALL} lists them"])
    return blocks


def _names_the_source(steps: Sequence[Step]) -> bool:
    """Whether the summary of these fixes says where all their victims are."""
    fix, sources = steps[0].fix, {move.source for step in steps for move in step.moves}
    goal = goal_types().get(fix.goal, Goal)
    return len(sources) == 1 and (goal.names_source or sources in ({fix.subject}, {*fix.clears}))


def _shortage(result: Result, plan: Plan) -> Iterator[str]:
    is_relevant = _words(plan).is_about_waiting and not result.before.partial
    if not is_relevant or (demand := result.gpu_demand) is None or not demand.total:
        return
    need = demand.most if demand.least == demand.most else f"{demand.least} to {demand.most}"
    who, they = ("1 pod waits", "it") if demand.pods == 1 else (f"{demand.pods} pods wait", "they")
    gpus, each = "GPUs" if demand.most > 1 else "GPU", " each" if demand.pods > 1 else ""
    yield (
        f"{who} for {need} {gpus}{each}: {demand.free} of the {demand.total} {they} may use are"
        f" free, at most {demand.most_on_a_node} on a node."
    )
    if idle := sum(pool.idle for pool in result.pools):
        yield f"Half-started gangs hold {counted(idle, 'GPU')} idle meanwhile."
    figures = (each for one in plan.outcomes if one.goal == Pending.name for each in one.measures)
    if (lacking := next(figures, None)) and lacking.before < demand.pods:
        others = demand.pods - lacking.before
        yield f"{others} of them fit now, lack more than room, or are left out by the policy."


class _Words(NamedTuple):
    nothing_to_do: str
    gain: str = ""  # completes "3 evictions would ..."; if empty, each goal's outcome does
    is_about_waiting: bool = False


def _words(plan: Plan) -> _Words:
    match request := plan.request:
        case DrainRequest():
            nodes = listed(request.cordons, _NAMED)
            verb = "move the pods off" if plan.blockers else "empty"
            return _Words(f"No pod has to leave {nodes}.", f"{verb} {nodes}")
        case ReserveRequest():
            fit = f"The pods of {request.subject} fit with no eviction."
            return _Words(fit, f"make room for {request.subject}")
    whom = f" for {request.subject}" if request.subject else ""
    return _Words(f"Nothing to do{whom}: no eviction is needed.", is_about_waiting=True)


def _blockers(plan: Plan, detail: Detail) -> Sequence[Blocker]:
    """While the search finds no room for a waiting pod, that it finds no spare slot is no news."""
    is_waiting = any(each.goal == Pending.name and each.problem for each in plan.blockers)
    if detail.rows is None or not is_waiting:
        return plan.blockers
    return [b for b in plan.blockers if not (b.goal == GpuFragmentation.name and b.problem)]


def _answer(plan: Plan, blocked: int) -> str:
    cut_short = f" The search hit {Flag.TIME_LIMIT}." if plan.timed_out else ""
    if not plan.moves:
        if plan.options:
            best = plan.options[0]
            gain = _words(plan).gain or f"start {best.subject}"
            gain = f"empty {listed(best.nodes, _NAMED)}" if plan.request.cordons else gain
            cheapest = sentence(offer(best.moves, gain, best.flags))
            return f"No eviction is planned. {cheapest}{cut_short}"
        if plan.blockers:
            blockers = counted(blocked, "blocker says", "blockers say")
            return f"No eviction is planned; {blockers} why.{cut_short}"
        return _words(plan).nothing_to_do + cut_short
    gains = [_words(plan).gain or _gain(plan, each) for each in plan.outcomes if each.evictions]
    return f"{counted(len(plan.moves), 'eviction')} would {' and '.join(gains)}.{cut_short}"


def _costs(plan: Plan, most: int | None) -> Iterator[str]:
    if not plan.moves:
        return
    down, lost = sections.outages(plan.moves, most), prices.total(plan.moves)
    gangs = listed(list(dict.fromkeys(move.unit for move in plan.moves if move.is_of_gang)), most)
    costs = [f"Down until a replacement is Ready: {down}." if down else "No service goes down."]
    costs += [f"The jobs that move lose {lost}."] if lost else []
    costs += [f"Restarted as a whole: {gangs}."] if gangs else []
    if plan.expected_seconds:
        costs.append(f"It should take up to {format_duration(plan.expected_seconds)}.")
    yield " ".join(costs)


def _worse(figures: Iterable[Measure]) -> Iterator[str]:
    for each in figures:
        if each.after < each.before if each.higher_is_better else each.after > each.before:
            yield f"{each.label}: {each.before} now, {each.after} after"


def _gain(plan: Plan, outcome: Outcome) -> str:
    fixes = [fix for fix in plan.fixes if fix.goal == outcome.goal]
    if served := sum(len(fix.serves) for fix in fixes):
        return f"start {fixes[0].subject if served == 1 else counted(served, 'waiting pod')}"
    for each in outcome.measures:
        if each.after > each.before if each.higher_is_better else each.after < each.before:
            label = each.label[:1].lower() + each.label[1:]
            return f"take {label} from {each.before} to {each.after}"
    # The fixes of higher goals have used up more than this one gains.
    return f"improve {outcome.goal} by {outcome.gain}"


def _brief(move: Move, plan: Plan) -> dict[str, object]:
    gpus = sum(n for name, n in move.requests.items() if is_gpu(name, plan.policy.gpus.resources))
    others = len(move.landing_set) - 1
    return {
        "Victim": move.pod,
        "GPU": gpus or "-",
        "Ready": f"{move.ready_replicas}/{move.replicas}" if move.replicas else "-",
        "PDB": "-" if move.disruptions_allowed is None else move.disruptions_allowed,
        "How": "-" if move.strategy is Strategy.EVICT else move.strategy.value,
        "Loses": prices.price_of(move),
        "From": move.source or "-",
        "Lands on": (move.target or "-")
        + (f" (or {counted(others, 'other')})" if others > 0 else ""),
    }


def _proof(move: Move) -> dict[str, object]:
    allowed = "not protected"
    if move.replicas:
        allowed += f"; {move.ready_replicas} of {move.replicas} Ready"
    if move.pdb:
        allowed += f"; PDB {move.pdb} allows {move.disruptions_allowed}"
    if move.strategy is not Strategy.EVICT:
        allowed += f"; by {move.strategy}"
    others = [node for node in move.landing_set if node != move.target]
    attracted = f"lands there or on {listed(others, _NAMED)}" if others else "lands there"
    attracted += f"; fence {listed(move.fences, _NAMED)}" if move.fences else "; no fence"
    return {
        "Victim": move.pod,
        "Requests": format_resources(move.requests) or "-",
        "From": move.source or "-",
        "Loses": prices.price_of(move),
        "Fits on": move.target or "-",
        "Allowed": allowed,
        "Attracted": attracted if move.target else "-",
        "GPU model": _model_change(move) if move.other_models else "-",
    }


def _surges(plan: Plan, most: int | None) -> Iterator[str]:
    if surging := list(dict.fromkeys(m.workload for m in plan.moves if m.strategy.replaces_first)):
        yield f"{listed(surging, most)}: {SURGE_CAVEAT}"


def _impact(plan: Plan, detail: Detail) -> Iterator[str]:
    """The tables of a small plan show its namespaces already."""
    most = detail.rows
    if plan.moves and (detail.is_full or len(plan.moves) > (most or 0)):
        yield f"evicts in {listed(tables.namespaces(move.pod for move in plan.moves), most)}"
        if started := tables.namespaces(pod for fix in plan.fixes for pod in fix.serves):
            yield f"starts in {listed(started, most)}"
    if queues := tables.value_counts(move.cluster_queue for move in plan.moves):
        yield f"evicts in ClusterQueue {listed(queues, most)}"
    if queues := tables.value_counts(queue for fix in plan.fixes for queue in fix.serves_queues):
        yield f"serves ClusterQueue {listed(queues, most)}"


def _holds(plan: Plan, most: int | None) -> Iterator[str]:
    for (shape, reason), holds in groupby(plan.holds or (), lambda h: (h.shape, h.reason)):
        yield f"{_HELD_AS[reason]} {shape}: {listed([each.node for each in holds], most)}"
    if plan.holds:
        yield f"for {format_duration(plan.hold_seconds)}; the scheduler prefers other nodes"


def _model_changes(plan: Plan, most: int | None) -> Iterator[str]:
    changing = [move for move in plan.moves if move.other_models]
    if len(changing) > _NAMED and most is not None:
        sources = listed(tables.value_counts(move.source_model for move in changing), most)
        yield f"{len(changing)} victims may land on another GPU model, from {sources}"
    else:
        yield from (f"{move.pod} {_model_change(move)}" for move in changing)
    if changing:
        yield "set gpus.allowModelChange to false to forbid that"


def _model_change(move: Move) -> str:
    return f"may move from {move.source_model} to {' or '.join(move.other_models)}"


def _rivals(plan: Plan, most: int | None) -> Iterator[str]:
    """In a general plan a rival that takes the room is as much of a gain, so it is not news."""
    if plan.request.accepts_rivals:
        return
    for fix in (each for each in plan.fixes if each.rivals):
        rivals = listed(fix.rivals, most)
        yield f"nothing keeps the room of fix {fix.number}: {rivals} could take it"


def _is_worth_telling(plan: Plan, outcome: Outcome, detail: Detail) -> bool:
    """A bound matters where a better plan may exist, or a larger budget would buy more."""
    if detail.rows is None:
        return bool(outcome.gain or outcome.bound)
    codes = {each.code for each in plan.blockers if each.goal == outcome.goal}
    return bool(outcome.gain and (outcome.gap or Code.BUDGET_TOTAL in codes))


def _bound(outcome: Outcome) -> str:
    line = f"{outcome.goal}: gain {outcome.gain}, which is optimal within the budgets"
    if outcome.gap:
        line = f"{outcome.goal}: gain {outcome.gain}, bound {outcome.bound}, gap {outcome.gap}"
        line += _SEARCH_ENDED.get(outcome.search, "")
    return f"{line}; {outcome.limit}" if outcome.limit else line
