"""The folder with everything about one run, and the name of a run."""

import secrets
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from rebalance.cli.flags import Flag
from rebalance.execution.clock import SYSTEM_CLOCK, Clock
from rebalance.files.writing import write_atomically
from rebalance.model.errors import InputError
from rebalance.plan.file import write_plan
from rebalance.plan.plan import Plan
from rebalance.policy.writing import encode_value
from rebalance.results.run import Run
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.saving import save


def new_run_id(clock: Clock = SYSTEM_CLOCK) -> str:
    """Run IDs sort by time."""
    return f"{datetime.fromtimestamp(clock.now(), UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class RunFolder:
    """The folder is named after the run, so that a CronJob can give every run the same parent."""

    def __init__(self, parent: Path, run_id: str) -> None:
        self.path = parent / run_id
        self.journal = self.path / "journal.jsonl"
        try:
            self.path.mkdir(parents=True)
        except OSError as error:
            message = f"{Flag.SAVE_TO}: cannot make {self.path}: {error.strerror}"
            raise InputError(message) from error

    def save_before(self, capture: Capture, plan: Plan) -> None:
        save(capture, self.path / "before.json.gz")
        write_plan(self.path / "plan.json", plan)

    def save_after(self, capture: Capture, run: Run) -> None:
        fields = msgspec.to_builtins(run, enc_hook=encode_value)
        document = {"apiVersion": "rebalance/v1", "kind": "Run", **fields}
        write_atomically(self.path / "run.json", msgspec.json.format(msgspec.json.encode(document)))
        save(capture, self.path / "after.json.gz")
