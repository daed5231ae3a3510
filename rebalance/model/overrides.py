"""What one command changes of its policy. `policy/overriding.py` applies it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Overrides:
    surge: Literal["never", "needed", "always"] | None = None
    allow: tuple[str, ...] = ()  # keys of `protect`; an entry may list several, with commas
    namespaces: tuple[str, ...] = ()  # likewise
    selector: str | None = None
    max_evictions: int | None = None
    max_per_node: int | None = None
    max_per_namespace: int | None = None
    ready_timeout: float | None = None
    deadline: float | None = None

    @property
    def allowed_keys(self) -> list[str]:
        return _split(self.allow)

    @property
    def namespace_names(self) -> list[str]:
        return _split(self.namespaces)


def _split(entries: tuple[str, ...]) -> list[str]:
    return [name.strip() for entry in entries for name in entry.split(",")]
