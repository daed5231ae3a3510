"""Ends a simulation whose time has run out, wherever it is.

The search stops by itself at its deadline. But a manifest may have 150,000 pods, and so any one
step that goes through them may take minutes. So what those steps have in common calls
`check_cutoff`: building a pod, changing a placement, counting room, running the scheduler's filters
and adding a row to a model.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_GRACE_SECONDS = 1.0  # after the deadline, to finish a proof and to word the answer
_cutoff = ContextVar("cutoff", default=math.inf)


class OutOfTime(Exception):
    """A simulation that was in use may be left in mid-change, so it must not be used again."""


@contextmanager
def cut_off_after(deadline: float) -> Iterator[None]:
    """Simulations inside raise OutOfTime soon after the deadline, or after an enclosing one."""
    token = _cutoff.set(min(_cutoff.get(), deadline + _GRACE_SECONDS))
    try:
        yield
    finally:
        _cutoff.reset(token)


def check_cutoff() -> None:
    if (cutoff := _cutoff.get()) < math.inf and time.monotonic() > cutoff:
        raise OutOfTime
