"""Prints results on stdout, in the format asked for, and publishes their metrics."""

import io
import logging
import os
import shutil
import sys
from typing import TYPE_CHECKING, TextIO

import click

from rebalance.cli.command_lines import CommandLines
from rebalance.cli.exits import Exit
from rebalance.cli.logs import is_terminal, progress
from rebalance.cli.options import Output
from rebalance.model.errors import RebalanceError

if TYPE_CHECKING:
    from rebalance.commands.running import Executed
    from rebalance.results.result import Result

log = logging.getLogger(__name__)

_NARROWEST, _USUAL_WIDTH = 40, 80


def show_executed(output: Output, executed: "Executed") -> None:
    """Exits, once it has reported, if the run halted or failed."""
    result, run = executed.result, executed.result.run
    if run is None:
        show(output, result)
        return
    for deliver in (_print_result, _publish):
        try:
            deliver(output, result)
        except RebalanceError as error:
            # The exit status must say how the run went, above all that it halted.
            log.error("%s", error)
    if run.halt:
        raise SystemExit(Exit.of(run.halt))
    if not executed.is_saved:
        raise SystemExit(Exit.FAILED)


def show(output: Output, result: "Result", next_command: str = "") -> None:
    _print_result(output, result, next_command)
    _publish(output, result)


def plan_preview(result: "Result") -> None:
    """Prints the plan on stderr, for a person who is about to be asked."""
    from rebalance.report.views import render

    text = render(result, "table", everything=True, width=width_of(sys.stderr), completed=completed)
    click.echo(text, err=True, color=_wants_colour(sys.stderr))


def completed(text: str) -> str:
    """The text, with this command's cluster named in each command that it suggests."""
    lines: CommandLines = click.get_current_context().obj
    return lines.completed(text)


def print_data(document: object, form: str) -> None:
    """`form` is "json" or "yaml"."""
    from rebalance.report.data import as_json, as_yaml

    print_text(as_json(document) if form == "json" else as_yaml(document))


def print_text(text: str) -> None:
    """Ends the last line. Colour codes are dropped unless a terminal wants them."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a report is UTF-8, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        click.echo(text.removesuffix("\n"), sys.stdout, color=_wants_colour(sys.stdout))
    except OSError as error:
        # Otherwise Python tries again as it exits, and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has had enough
            raise RebalanceError(f"cannot write to stdout: {error.strerror}") from error


def width_of(stream: TextIO) -> int:
    if not (is_terminal(stream) or "COLUMNS" in os.environ):
        return _USUAL_WIDTH
    return max(shutil.get_terminal_size().columns, _NARROWEST)


def _wants_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def _print_result(output: Output, result: "Result", next_command: str = "") -> None:
    if output.format in ("json", "yaml"):
        with progress("Measuring"):
            document = result.document
        print_data(document, output.format)
        return
    with progress("Writing the report"):
        from rebalance.report.views import render

        text = render(
            result,
            output.format,
            everything=output.everything,
            width=width_of(sys.stdout),
            next_command=next_command,
            completed=completed,
        )
    print_text(text)


def _publish(output: Output, result: "Result") -> None:
    if output.metrics_file or output.pushgateway:
        from rebalance.report.metrics import gauges_of
        from rebalance.report.publishing import publish

        command = click.get_current_context().command.name or ""
        group = {"command": command, "cluster_id": result.before.origin.cluster_id}
        publish(gauges_of(result), group, output.metrics_file, output.pushgateway)
