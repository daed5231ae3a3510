"""What a run asks of a strategy. The defaults suit one whose moves cannot be undone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.installations import Installations
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code
from rebalance.plan.plan import Move

# Proves the moves afresh. It is given the victim's UID if a request for it may yet take effect.
LineUp = Callable[[str], Sequence[MoveState] | Blocker]


class MoveStrategy(ABC):
    """One instance serves a whole run. It evicts only through the gate."""

    denial: ClassVar[Code]  # the blocker's code when the API server denies this strategy's request

    def __init__(self, context: RunContext, gate: Gate) -> None:
        self._context, self._gate, self._tracker = context, gate, context.cache.tracker

    def refusal(self, moves: Sequence[Move]) -> Blocker | None:
        """Why a unit's moves could not begin, asked before their fix has cost an eviction."""
        return None

    @abstractmethod
    def begin(self, states: Sequence[MoveState], line_up: LineUp) -> Blocker | None:
        """Begins a unit's moves, which the gate has admitted, and adds them to the tracker."""

    def finish(self, state: MoveState) -> Blocker | None:
        """Takes a move in flight further. Returns why it was undone, if it was. Raises Halted."""
        return None

    def undo(self, state: MoveState, *, may_evict: bool = True) -> None:  # noqa: B027
        """Takes the move back, if that can still be done."""

    def take_over(self, installations: Installations) -> None:  # noqa: B027
        """Adds to the tracker the moves that dead runs have left half done."""

    def await_controllers(self) -> None:  # noqa: B027
        """Waits briefly until the controllers have reacted to the moves that were undone."""

    def unfinished(self) -> list[str]:
        """A sentence for each thing that the ended run should have restored, and could not."""
        return []
