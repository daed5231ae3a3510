"""The exit statuses, which scripts rely on."""

from enum import IntEnum


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    HALTED = 3
    STALE = 4
    INTERRUPTED = 130  # as a shell reports Ctrl-C
