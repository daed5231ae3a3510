"""The states that one move passes through. Whatever simulates a move does it here."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from rebalance.model.pods import Pod
from rebalance.plan.plan import Move
from rebalance.plan.strategy import Strategy
from rebalance.protection.surge import as_detached
from rebalance.scheduler.starting import start_on
from rebalance.simulation.simulation import Simulation


@dataclass(frozen=True)
class InFlight:
    """What a run has in flight when a fix is proven again."""

    leaving: tuple[str, ...] = ()  # earlier victims, which may go at any moment
    keep_clear: frozenset[str] = frozenset()  # cleared for pods that are not bound yet
    begun: bool = False  # some moves of this fix have been made
    # The fix's other moves, in a drain. Only their places are checked until their turn comes.
    unproven: tuple[Move, ...] = ()


NONE_IN_FLIGHT = InFlight()


class Transition:
    """The move of a victim that is on its node, and that `Simulation.refusal` has passed."""

    def __init__(
        self,
        simulation: Simulation,
        victim: Pod,
        in_flight: InFlight = NONE_IN_FLIGHT,
        strategy: Strategy | None = None,
    ) -> None:
        self.simulation, self.victim, self.in_flight = simulation, victim, in_flight
        self.placement = simulation.placement
        self.source = self.placement.index[victim.node]
        self.strategy = strategy or simulation.strategies.chosen_for(victim)
        made = simulation.replacement(victim)
        self.replacement = made.pod
        self.overlaps = made.overlaps and self.strategy is not Strategy.SUSPEND

    def scheduling_states(self) -> Iterator[None]:
        """Puts the placement in each state that the scheduler could see, and then restores it.

        Pods that are leaving can only go, so the state with all of them and the one with none
        are the extremes.
        """
        with self.placement.trial():
            if self.strategy.replaces_first:
                self.placement.add(as_detached(self.victim))
                yield
                if self._leaving():
                    self.finish_earlier_moves()
                    yield
                return
            if self.overlaps:
                self.placement.add(replace(self.victim, terminating=True))
            else:
                self.placement.remove(self.victim)
            if self.overlaps or self._leaving():
                yield
            self.depart()
            yield

    def depart(self) -> None:
        """Removes the victim, and every earlier one."""
        if self.placement.pod(self.victim.key):
            self.placement.remove(self.victim)
        self.finish_earlier_moves()

    def finish_earlier_moves(self) -> None:
        for pod in self._leaving():
            self.placement.remove(pod)

    def complete(self, target: int) -> None:
        self.depart()
        self.land(target)

    def land(self, target: int) -> None:
        start_on(self.placement, self.replacement, target)

    def _leaving(self) -> list[Pod]:
        pods = map(self.placement.pod, self.in_flight.leaving)
        return [pod for pod in pods if pod and (pod.terminating or pod.detached)]
