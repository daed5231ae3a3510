"""What a command tells the person who waits for it. The default tells nothing."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rebalance.results.run import Display


@dataclass(frozen=True)
class Console:
    progress: Callable[[str], AbstractContextManager[object]] = nullcontext
    live_moves: Callable[[], AbstractContextManager["Display | None"]] = nullcontext
    # These two say what is worth importing while a cluster is read.
    will_solve: bool = False
    will_tabulate: bool = False


SILENT = Console()
