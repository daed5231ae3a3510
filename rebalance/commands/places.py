"""Where a command reads from, and where a run writes its records."""

from dataclasses import dataclass, field
from pathlib import Path

from rebalance.cli.flags import Flag
from rebalance.model.errors import InputError
from rebalance.model.overrides import Overrides


@dataclass
class Reached:
    """What a command has learnt of its cluster, for the commands that it prints."""

    context: str = ""  # empty until it has connected or read, and if a dump or a pod has none


@dataclass(frozen=True)
class Source:
    """Without `snapshots`, it is the live cluster."""

    kubeconfig: Path | None = None
    context: str | None = None
    snapshots: tuple[str, ...] = ()
    redact: bool = False
    add_nodes: tuple[tuple[int, str], ...] = ()  # so many like that node
    remove_nodes: tuple[str, ...] = ()  # names or selectors
    reached: Reached = field(default_factory=Reached, compare=False)

    @property
    def is_edited(self) -> bool:
        return bool(self.add_nodes or self.remove_nodes)

    def __post_init__(self) -> None:
        if self.snapshots and (self.kubeconfig or self.context is not None):
            raise InputError(f"{Flag.SNAPSHOT} cannot go with {Flag.KUBECONFIG} or {Flag.CONTEXT}")
        if self.redact and self.is_edited:
            edits = f"{Flag.ADD_NODES} or {Flag.REMOVE_NODES}"
            raise InputError(f"{Flag.REDACT} cannot go with {edits}, which have real names")


@dataclass(frozen=True)
class PolicySource(Overrides):
    """A policy's file, with the overrides for it."""

    policy: Path | None = None


@dataclass(frozen=True)
class RunFiles:
    journal: Path | None = None
    save_to: Path | None = None
