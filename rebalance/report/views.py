"""Turns a result into the text of each format that is made of tables."""

from collections.abc import Callable, Sequence
from typing import cast

from rebalance.report import export, markdown, terminal
from rebalance.report.capacity_page import capacity_page
from rebalance.report.diff_page import diff_page
from rebalance.report.page import Detail, Page
from rebalance.report.plan_page import plan_page
from rebalance.report.status_page import status_page
from rebalance.results.layout import Layout
from rebalance.results.result import Result
from rebalance.results.status import Status

# Markdown must fit a pull request's comment, and HTML must stay quick to open.
_ROWS = {"table": 5, "markdown": 15, "html": 500}


def _page(result: Result, detail: Detail, next_command: str = "") -> Page:
    if result.diff and result.after:
        return diff_page(result, result.diff, result.after, detail)
    if result.plan:
        return plan_page(result, result.plan, detail, next_command)
    if result.capacity:
        return capacity_page(result, result.capacity, detail)
    return status_page(result, cast(Status, result.status), detail)


def render(
    result: Result,
    form: str,
    *,
    everything: bool,
    width: int,
    next_command: str = "",
    completed: Callable[[str], str] = str,
) -> str:
    """The table view has colour codes, which the caller strips where they are not wanted."""
    if form == "csv":
        return export.as_csv(result)
    detail = detail_for(form, everything=everything)
    page = _page(result, detail, next_command).with_commands(completed)
    return lay_out(page, form, detail, width, result.layouts if form == "html" else ())


def detail_for(form: str, *, everything: bool) -> Detail:
    return Detail(rows=None if everything else _ROWS[form], wide=form != "table")


def lay_out(
    page: Page, form: str, detail: Detail, width: int, layouts: Sequence[Layout] = ()
) -> str:
    if form == "html":
        from rebalance.report import html

        return html.render(page, layouts, detail)
    return markdown.render(page) if form == "markdown" else terminal.render(page, width)
