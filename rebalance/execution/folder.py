"""The folder that holds everything about one run."""

from pathlib import Path

import msgspec

from rebalance.files.writing import write_atomically
from rebalance.model.errors import InputError
from rebalance.plan.file import encode_plan
from rebalance.plan.plan import Plan
from rebalance.results.run import Run
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.saving import save


class RunFolder:
    """Named after the run, so that a CronJob can give every run the same parent."""

    def __init__(self, parent: Path, run_id: str) -> None:
        self.path = parent / run_id
        self.journal = self.path / "journal.jsonl"
        try:
            self.path.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"--save-to: cannot make {self.path}: {error.strerror}") from error

    def save_before(self, capture: Capture, plan: Plan) -> None:
        save(capture, self.path / "before.json.gz")
        write_atomically(self.path / "plan.json", encode_plan(plan))

    def save_after(self, capture: Capture, run: Run) -> None:
        document = {"apiVersion": "rebalance/v1", "kind": "Run", **msgspec.to_builtins(run)}
        write_atomically(self.path / "run.json", msgspec.json.format(msgspec.json.encode(document)))
        save(capture, self.path / "after.json.gz")
