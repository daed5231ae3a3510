"""Where a command reads from, and where a run writes its records."""

from dataclasses import dataclass
from pathlib import Path

from rebalance.model.overrides import Overrides


@dataclass(frozen=True)
class Source:
    """Without `snapshots`, it is the live cluster."""

    kubeconfig: Path | None = None
    context: str | None = None
    snapshots: tuple[str, ...] = ()
    redact: bool = False


@dataclass(frozen=True)
class PolicySource(Overrides):
    """A policy's file, with the overrides for it."""

    policy: Path | None = None


@dataclass(frozen=True)
class RunFiles:
    journal: Path | None = None
    save_to: Path | None = None
