"""The journal: a JSON line for each action, on disk before the action is taken."""

import errno
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from rebalance.execution.clock import SYSTEM_CLOCK, Clock
from rebalance.model.errors import RebalanceError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Journal:
    """Each entry is appended to every one of `paths`, and is logged with its fields."""

    paths: tuple[Path, ...] = ()
    common: Mapping[str, object] = field(default_factory=dict)
    clock: Clock = SYSTEM_CLOCK

    def write(
        self, action: str, message: str, level: int = logging.INFO, /, **fields: object
    ) -> None:
        """Records what is about to be done. Raises RebalanceError, so that it is then not done."""
        fields = {"action": action, **self.common, **fields}
        at = datetime.fromtimestamp(self.clock.now(), UTC)
        now = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        entry = {"apiVersion": "rebalance/v1", "time": now, **fields, "message": message}
        for path in self.paths:
            try:
                _append(path, msgspec.json.encode(entry) + b"\n")
            except OSError as error:
                cause = error.strerror or error
                raise RebalanceError(f"{path}: the journal cannot be written: {cause}") from error
        log.log(level, "%s", message, extra={"fields": fields})

    def note(
        self, action: str, message: str, level: int = logging.INFO, /, **fields: object
    ) -> None:
        """Records what has happened, or a clearing up, which a full disk must not prevent."""
        try:
            self.write(action, message, level, **fields)
        except RebalanceError as error:
            log.warning("%s; this is not in it: %s", error, message)


def _append(path: Path, line: bytes) -> None:
    with path.open("ab") as file:
        file.write(line)
        file.flush()
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno != errno.EINVAL:  # a pipe or a terminal has nothing to sync
                raise
