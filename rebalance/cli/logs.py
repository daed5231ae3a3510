"""Logs and progress, always on stderr."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TextIO

from rebalance.model.values.wording import timestamp
from rebalance.report.text import printable

log = logging.getLogger("rebalance")

_LONG_WORK_SECONDS = 2


class _Handler(logging.Handler):
    def __init__(self, as_json: bool, completed: Callable[[str], str]) -> None:
        super().__init__()
        self.as_json, self._completed = as_json, completed

    def emit(self, record: logging.LogRecord) -> None:
        message = self._completed(record.getMessage())
        line = _json_line(record, message) if self.as_json else _text_line(record, message)
        # A closed stderr must not end a run whose fences are up.
        with suppress(OSError):
            # Looked up each time, as the spinner swaps sys.stderr to keep below the logs.
            sys.stderr.write(line + "\n")
            sys.stderr.flush()


def _json_line(record: logging.LogRecord, message: str) -> str:
    line = {
        "time": timestamp(record.created),
        "level": record.levelname.lower(),
        "message": message,
    }
    return json.dumps(line | getattr(record, "fields", {}) | line, default=str)


def _text_line(record: logging.LogRecord, message: str) -> str:
    level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
    # Further lines are indented, so that text from the cluster cannot pass for a log line.
    return level + "\n  ".join(map(printable, message.split("\n")))


def configure_logging(
    level: int = logging.INFO, *, as_json: bool = False, completed: Callable[[str], str] = str
) -> None:
    """`completed` adds the cluster's flags to each command that a message names."""
    log.handlers = [_Handler(as_json, completed)]
    log.setLevel(level)
    log.propagate = False
    # Libraries log what we report ourselves, such as each retry.
    logging.getLogger().addHandler(logging.NullHandler())


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def shows_progress() -> bool:
    as_json = any(isinstance(each, _Handler) and each.as_json for each in log.handlers)
    return is_terminal(sys.stderr) and not as_json and log.isEnabledFor(logging.INFO)


@contextmanager
def progress(work: str) -> Iterator[None]:
    """Shows a spinner on a terminal, and elsewhere logs one line if the work is long."""
    started = time.monotonic()
    with _spinner(work) if shows_progress() else _line_if_long(work):
        yield
    seconds = round(time.monotonic() - started, 2)
    log.debug("%s took %s s", work, seconds, extra={"fields": {"work": work, "seconds": seconds}})


def _spinner(work: str) -> AbstractContextManager[object]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    spinner = Progress(
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    spinner.add_task(printable(work), total=None)
    return spinner


@contextmanager
def _line_if_long(work: str) -> Iterator[None]:
    timer = threading.Timer(_LONG_WORK_SECONDS, log.info, ("%s ...", work))
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
