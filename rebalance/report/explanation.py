"""The report of `explain`."""

import pandas as pd

from rebalance.cli.flags import Flag
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import counted, listed
from rebalance.policy.schema import Policy
from rebalance.report import sections, tables
from rebalance.report.options import option_notes
from rebalance.report.page import Block, Detail, Page, note, table
from rebalance.results.explanation import Answer, Explanation

_CONTENT = ("fits", "admitted", "stays")


def explanation_page(
    snapshot: Snapshot, policy: Policy, explanation: Explanation, detail: Detail, next_command: str
) -> Page:
    first, *others = explanation.answers
    rows = detail.long_rows
    blocks = _details(first, explanation.nodes, detail)
    for answer in others[:rows]:
        blocks += note("Verdict", [_headline(answer)]) + _details(answer, explanation.nodes, detail)
    if rows and len(others) > rows:
        blocks += note("More", [f"{counted(len(others) - rows, 'verdict')}; {Flag.ALL} lists them"])
    for fix in explanation.fixes[: detail.rows]:
        frame = tables.routes(move for move in explanation.moves if move.fix == fix.number)
        blocks += table(f"Fix {fix.number}", frame, rows, fix.summary, is_fix=True)
        if fix.rivals:
            blocks += note("Rivals", [f"{listed(fix.rivals, detail.rows)} could take the room"])
    if detail.rows and len(explanation.fixes) > detail.rows:
        more = counted(len(explanation.fixes) - detail.rows, "fix", "fixes")
        blocks += note("More", [f"{more}; {Flag.ALL} lists them"])
    told = [answer.remedy for answer in explanation.answers]
    advice = [each for each in explanation.advice if not any(each in remedy for remedy in told)]
    blocks += option_notes(explanation.options, advice, detail)
    if not explanation.options or detail.rows is None:
        blocks += sections.blocked(explanation.blockers, detail)
    blocks += sections.assumed(explanation.assumptions, policy, detail, snapshot)
    content = all(each.verdict in _CONTENT or each.state == "running" for each in [first, *others])
    content &= first.verdict != "blocked"
    return Page(
        badge="Explain",
        facts=[explanation.subject, *sections.origin_facts(snapshot)],
        answer=sections.qualified([_headline(first)], snapshot),
        tone="good" if content and not snapshot.partial else "neutral",
        blocks=blocks,
        next_command=next_command,
    )


def _headline(answer: Answer) -> str:
    subject = f"{answer.subject}, " if answer.state == "proposed" else ""
    pods = counted(answer.count, "pod")
    return f"{subject}{pods} {answer.state} ({answer.verdict}): {answer.message}"


def _details(answer: Answer, nodes: int, detail: Detail) -> list[Block]:
    blocks: list[Block] = []
    if answer.pods and answer.pods != (answer.subject,):
        blocks += note("Pods", [listed(answer.pods, detail.rows)])
    if answer.nodes:
        blocks += note("Lands on", [listed(answer.nodes, detail.rows)])
    blocks += note("Remedy", filter(None, [answer.remedy]))
    rows = [(row.nodes, row.reason) for row in answer.funnel]
    if rows and (rest := nodes - sum(count for count, _ in rows)):
        rows.append((rest, "nothing: a pod fits there"))
    funnel = pd.DataFrame(rows, columns=["Nodes", "Ruled out by"])
    return blocks + table("Funnel", funnel, None, f"of {counted(nodes, 'node')}")
