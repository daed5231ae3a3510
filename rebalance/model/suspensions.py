"""What a run suspends, and what it writes there so that any later run can resume it."""

import re
from typing import NamedTuple

from rebalance.model.conventions.job_kinds import JobKind
from rebalance.model.pods import Owner

SUSPENSION_RECORD = "rebalance/suspended"


class SuspensionRecord(NamedTuple):
    installation: int
    expires: int  # by then its run has resumed the job, or is dead

    @staticmethod
    def parse(text: str | None) -> "SuspensionRecord | None":
        """Text that no run has written is no record, so the job is not ours to resume."""
        found = re.fullmatch(r"([0-9]{1,20})-([0-9]{1,12})", text or "")
        return SuspensionRecord(int(found[1]), int(found[2])) if found else None

    def __str__(self) -> str:
        return f"{self.installation}-{self.expires}"


class Suspendable(NamedTuple):
    """The object to patch: a job, or the Workload by which Kueue has admitted it."""

    kind: JobKind
    namespace: str
    name: str
    uid: str
    job: Owner  # whose pods it stops

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.namespace}/{self.name}"
