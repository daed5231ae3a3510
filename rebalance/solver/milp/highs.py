"""Calls HiGHS so that it neither holds up a signal nor writes into a report."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_STDOUT = 1


def call_highs(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Python handles a signal only on the main thread, and not while that is inside HiGHS."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(function(*arguments, **keywords))
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    with _stdout_discarded():
        # An executor would be waited for at exit.
        threading.Thread(target=work, daemon=True).start()
        return future.result()


@contextmanager
def _stdout_discarded() -> Iterator[None]:
    """On some models HiGHS prints a line of debugging from C, whatever its options say."""
    with ExitStack() as undoing:
        with suppress(OSError):  # the command was started with no stdout
            real = os.dup(_STDOUT)
            undoing.callback(os.close, real)
            undoing.callback(os.dup2, real, _STDOUT)
            undoing.callback(ctypes.CDLL(None).fflush, None)
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), _STDOUT)
        yield
