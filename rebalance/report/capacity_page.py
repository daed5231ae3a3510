"""The report of `capacity`."""

from collections.abc import Iterator, Sequence

import pandas as pd

from rebalance.cli.flags import Flag
from rebalance.explanation.failures import harm_of
from rebalance.explanation.purchases import in_words
from rebalance.model.values.wording import counted, listed, sentence
from rebalance.report import prices, sections, tables
from rebalance.report.page import Block, Detail, Note, Page, note, table
from rebalance.results.capacity import Capacity, Failure, GiveBack, PoolCapacity, Range, Weakening
from rebalance.results.result import Result

_NAMED = 3
_LOST_AS = {
    "dead": "lost nodes stay in the cluster, dead, so hard spread rules still count them",
    "deleted": "lost nodes are deleted, so hard spread rules no longer count them",
}


def capacity_page(result: Result, capacity: Capacity, detail: Detail) -> Page:
    pools = pd.DataFrame(_pool(each) for each in capacity.pools)
    shown = [each for each in capacity.failures if _is_shown(capacity, each, detail)]
    failures = pd.DataFrame(_failure(each, capacity, detail) for each in shown)
    blocks = table(
        "Failures", tables.without_empty_columns(failures), detail.rows and 3 * detail.rows
    )
    blocks += table("Pools", tables.without_empty_columns(pools), detail.long_rows)
    whole = sorted((f for f in capacity.failures if f.kind == "node" or not f.pool), key=harm_of)[
        ::-1
    ]
    blocks += note("No place", _reasons(whole, detail), detail.rows, warns=True)
    lost = {each.pod: each.message for failure in whole for each in failure.lost_pods}
    blocks += note("Lost", (f"{pod}: {why}" for pod, why in lost.items()), detail.rows, warns=True)
    blocks += _give_back(capacity.give_back, detail)
    if capacity.purchase_command:
        blocks.append(
            Note("Buy", ["for the plan that starts them, run"], command=capacity.purchase_command)
        )
    if beyond := listed(capacity.beyond_nodes, detail.rows):
        blocks += note(
            "Waiting", [f"no new node would start {beyond}; `rebalance status` says why"]
        )
    assumptions = (_LOST_AS[capacity.lost_as], *capacity.assumptions)
    blocks += sections.assumed(assumptions, result.policy, detail, result.before)
    answers = (_of_waiting, _of_failures, _of_giving_back, _of_buying)
    answer = [line for lines in answers for line in lines(capacity)]
    size = f"{counted(len(result.before.nodes), 'node')}, {counted(len(capacity.pools), 'pool')}"
    is_harmless = not any(
        each.no_place.most or each.down or each.lost_pods for each in capacity.failures
    )
    return Page(
        badge="Capacity",
        facts=[*sections.origin_facts(result.before), size],
        answer=sections.qualified(answer, result.before),
        tone="good" if is_harmless and not capacity.partial else "neutral",
        blocks=blocks,
    )


def _of_waiting(capacity: Capacity) -> Iterator[str]:
    if capacity.what_if and capacity.waiting.most:
        yield f"These nodes leave {_no_place(capacity.waiting, capacity.waiting_with_preemption)}."
    elif capacity.what_if:
        yield "These nodes leave no waiting pod without a place."


def _no_place(pods: Range, with_preemption: Range | None) -> str:
    unless = " unless they preempt others" if with_preemption else ""
    return f"{pods} {'pod' if pods.most == 1 else 'pods'} with no place{unless}"


def _of_failures(capacity: Capacity) -> Iterator[str]:
    zones = [each for each in capacity.failures if each.kind == "zone" and not each.pool]
    nodes = [each for each in capacity.failures if each.kind == "node"]
    if not zones:
        yield "The nodes are not in several zones, so only the loss of a node is judged."
    if not (zones or nodes):
        return
    worst = max(zones + nodes, key=harm_of)
    harms = []
    if worst.no_place.most:
        harms.append(_no_place(worst.no_place, worst.with_preemption))
    if worst.down:
        harms.append(f"{listed(worst.down, _NAMED)} with no Ready pod")
    if worst.lost_pods:
        harms.append(f"{counted(len(worst.lost_pods), 'pod')} that may never return")
    if not harms:
        # In a large pool, only some nodes have been judged.
        lost = "Whichever zone is lost" if zones else "Without the worst node found"
        yield f"{lost}, every pod that is made again has a place."
        return
    harm = (", and " if worst.with_preemption or len(harms) > 2 else " and ").join(harms)
    yield f"Losing {_named(worst.kind, worst.name)}, the worst, would leave {harm}."


def _of_giving_back(capacity: Capacity) -> Iterator[str]:
    if (spare := capacity.give_back) is None:
        yield from () if capacity.partial else ["No node can be given back under the policy."]
        return
    moves, nodes = spare.plan.moves, counted(len(spare.nodes), "node")
    price = counted(len(moves), "eviction") if moves else "no eviction"
    price += (
        f" and {lost}"
        if any(m.lost_gpu_seconds for m in moves) and (lost := prices.total(moves))
        else ""
    )
    text = f"{'At least ' * spare.is_capped}{nodes} could be given back, for {price}."
    if down := sections.outages(moves, _NAMED):
        text += f" Down meanwhile: {down}."
    if spare.weakens:
        text += f" {_survival(spare.weakens)}"
    in_one_zone = [each for each in spare.in_one_zone if each not in spare.on_one_node]
    for workloads, where in ((spare.on_one_node, "on one node"), (in_one_zone, "in one zone")):
        if workloads:
            text += f" Every pod of {listed(workloads, _NAMED)} would then be {where}."
    yield text


def _survival(weakens: Sequence[Weakening]) -> str:
    """A failure is survived if every pod is sure of a place."""
    survived = [each for each in weakens if not each.before.most]
    kind = (survived or weakens)[0].kind
    told = [each for each in survived or weakens if each.kind == kind]
    names = listed([_named(kind, each.name) for each in told], _NAMED)
    if not survived:
        return f"The loss of a {kind} could then do more harm ({names})."
    verb = "would" if any(each.after.least for each in told) else "could"
    return f"That {verb} cost the cluster its survival of a {kind} ({names})."


def _of_buying(capacity: Capacity) -> Iterator[str]:
    by_pool = {each.pool: each.purchase for each in capacity.pools if each.purchase}
    pods = counted(sum(each.pods for each in by_pool.values()), "waiting pod")
    yield from map(sentence, in_words(by_pool, pods))


def _is_shown(capacity: Capacity, failure: Failure, detail: Detail) -> bool:
    """A zone's row for a pool repeats the zone's own if there is one pool, or nothing to tell."""
    if failure.kind == "node" or not failure.pool:
        return True
    has_harm = failure.no_place.most or failure.down or failure.lost_pods
    return len(capacity.pools) > 1 and bool(has_harm or detail.rows is None)


def _failure(failure: Failure, capacity: Capacity, detail: Detail) -> dict[str, object]:
    is_named = detail.is_full or len(capacity.pools) == 1
    down = listed(failure.down, detail.rows and (_NAMED if detail.wide else 1))
    return {
        "Failure": _named(failure.kind, failure.name),
        "Pool": failure.pool or "all" if len(capacity.pools) > 1 else "-",
        "Pods": failure.pods if is_named else "-",
        "No place": str(failure.no_place),
        "Lost": len(failure.lost_pods) or "-",
        "Down": (down if is_named else len(failure.down)) or "-",
    }


def _named(kind: str, name: str) -> str:
    return name if name.startswith(kind) else f"{kind} {name}"


def _pool(pool: PoolCapacity) -> dict[str, object]:
    bought = pool.purchase
    return {
        "Pool": pool.pool,
        "Nodes": pool.nodes,
        "Spare": len(pool.spare_nodes),
        "Evictions": pool.evictions or "-",
        "To buy": bought.without_moves if bought else "-",
        "With moves": bought.with_moves if bought else "-",
    }


def _reasons(failures: Sequence[Failure], detail: Detail) -> Iterator[str]:
    """Each workload's reason is told once, for the failure that does the most harm."""
    told = set[tuple[str, object]]()
    for failure in failures:
        without = f"without {_named(failure.kind, failure.name)}"
        if failure.with_preemption and not told:
            yield (
                f"{without}, some may preempt pods of a lower priority, and then "
                f"{failure.with_preemption} would have no place, their victims included"
            )
        for each in failure.unplaced:
            if (key := (each.workload, detail.rows or failure.name)) not in told:
                told.add(key)
                yield f"{each.workload}, {each.pods} {without}: {each.reason}"


def _give_back(spare: GiveBack | None, detail: Detail) -> list[Block]:
    if spare is None:
        return []
    lines = [f"a checked drain empties {listed(spare.nodes, detail.rows)}"]
    lines += [
        f"without {_named(w.kind, w.name)}, {w.after} would then have no place, not {w.before}"
        for w in spare.weakens
    ]
    lines += [f"more nodes could go with a higher {Flag.MAX_EVICTIONS}"] * spare.is_capped
    moves = table("Moves", tables.routes(spare.plan.moves), detail.rows) if detail.is_full else []
    return [Note("Give back", lines, warns=bool(spare.weakens), command=spare.command), *moves]
