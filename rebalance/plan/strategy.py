"""The ways to move a pod. Other layers read a strategy's traits where those are enough."""

from enum import StrEnum


class Strategy(StrEnum):
    EVICT = "evict"
    SURGE = "surge"
    SUSPEND = "suspend"

    @property
    def replaces_first(self) -> bool:
        """Whether the victim runs until its replacement has settled, so the move can be undone."""
        return self is Strategy.SURGE
