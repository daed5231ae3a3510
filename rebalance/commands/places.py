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
    reached: Reached = field(default_factory=Reached, compare=False)

    def __post_init__(self) -> None:
        if self.snapshots and (self.kubeconfig or self.context is not None):
            raise InputError(f"{Flag.SNAPSHOT} cannot go with {Flag.KUBECONFIG} or {Flag.CONTEXT}")


@dataclass(frozen=True)
class PolicySource(Overrides):
    """A policy's file, with the overrides for it."""

    policy: Path | None = None


@dataclass(frozen=True)
class RunFiles:
    journal: Path | None = None
    save_to: Path | None = None
