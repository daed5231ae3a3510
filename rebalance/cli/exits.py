"""The exit statuses, which scripts rely on."""

from enum import IntEnum

from rebalance.model.blockers import Blocker, Code


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    HALTED = 3
    STALE = 4
    HAS_MOVES = 5  # only if `plan` is asked to tell
    INTERRUPTED = 130  # as a shell reports Ctrl-C
    TERMINATED = 143  # and SIGTERM

    @classmethod
    def of(cls, halt: Blocker) -> "Exit":
        return cls.FAILED if halt.code == Code.FAILED else cls.HALTED
