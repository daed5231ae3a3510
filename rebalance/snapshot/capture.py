"""A cluster's objects with where and when they were read: what is saved, and what is redacted."""

from dataclasses import dataclass, replace

from rebalance.model.snapshot import Origin, Snapshot
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.completeness import assessed


@dataclass(frozen=True)
class Capture:
    builder: SnapshotBuilder
    origin: Origin
    taken_at: float
    from_dump: bool = False  # somebody else listed the objects, and may have left some out
    gap: str = ""  # what the dump's files show to be missing; it has no names
    notes: tuple[str, ...] = ()  # assumptions made in reading them; they have no names

    def snapshot(self) -> Snapshot:
        snapshot = self.builder.build(self.origin, self.taken_at)
        if self.from_dump:
            snapshot = assessed(snapshot, self.builder, self.gap)
        return replace(snapshot, assumptions=self.notes + snapshot.assumptions)
