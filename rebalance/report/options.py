"""The ways that the policy does not allow, each with its price and its command."""

from collections.abc import Iterator, Sequence

from rebalance.cli.flags import Flag
from rebalance.model.values.durations import format_duration
from rebalance.model.values.wording import counted, listed
from rebalance.plan.plan import InTheWay, Option
from rebalance.plan.strategy import Strategy
from rebalance.report import prices
from rebalance.report.page import Block, Detail, Note, note

SURGE_CAVEAT = "a surge loses no request only if the pod handles SIGTERM"

_VERBS = {
    Strategy.EVICT: "goes",
    Strategy.SURGE: "surges",
    Strategy.SUSPEND: "is suspended and goes",
}


def option_notes(
    options: Sequence[Option], advice: Sequence[str], detail: Detail, *, is_brief: bool = False
) -> list[Block]:
    """A brief note gives an option's price and command, and does not list its pods."""
    most = 1 if is_brief else None
    several = len({each.subject for each in options}) > 1
    notes: list[Block] = [
        Note(
            f"Option {number}",
            list(_lines(each, detail, names_subject=several))[:most],
            command=each.command,
        )
        for number, each in enumerate(options, 1)
    ]
    return notes + note("Advice", advice)


def _lines(option: Option, detail: Detail, *, names_subject: bool) -> Iterator[str]:
    down = [
        f"{each.move.workload} is down for up to {format_duration(each.move.expected_seconds)}"
        for each in option.pods
        if each.move.outage
    ]
    lost = prices.total(each.move for each in option.pods)
    where = listed(option.nodes, detail.rows)
    where = f"for {option.subject}, on {where}" if names_subject else where
    yield (
        f"{where}: {counted(len(option.pods), 'eviction')} in up to "
        f"{format_duration(option.expected_seconds)}; {listed(down, None) or 'no service is down'}"
    ) + (f"; it loses {lost}" if lost else "")
    plain = [each for each in option.pods if not each.protections]
    yield from (_line(each) for each in option.pods if each.protections)
    if detail.rows is None or len(plain) <= detail.rows:
        yield from map(_line, plain)
    else:
        yield f"{len(plain)} pods that nothing protects; {Flag.ALL} lists them"
    if any(each.move.strategy.replaces_first for each in option.pods):
        yield SURGE_CAVEAT


def _line(pod: InTheWay) -> str:
    move = pod.move
    how = f"{move.pod} {_VERBS[move.strategy]} to {move.target}"
    how += f" and loses {prices.price_of(move)}" if move.checkpoint else ""
    return f"{how}, though {', and '.join(pod.protections)}" if pod.protections else how
